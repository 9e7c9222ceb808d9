// The random numbers of `models/randomness.py`, so that a seed gives the same image as in Python.
const MULTIPLIERS = [0xd2511f53n, 0xcd9e8d57n];
const KEY_INCREMENTS = [0x9e3779b9, 0xbb67ae85];
const [LATENT_STREAM, LABEL_STREAM] = [4, 5];

const splitWords = (value) => [Number(value & 0xffffffffn), Number(value >> 32n)];

// Philox4x32-10 (Salmon et al., 2011): four 32-bit words from a counter and a key.
function computePhilox(counter, key) {
  for (let round = 0; round < 10; round++) {
    const [low0, high0] = splitWords(MULTIPLIERS[0] * BigInt(counter[0]));
    const [low1, high1] = splitWords(MULTIPLIERS[1] * BigInt(counter[2]));
    counter = [
      (high1 ^ counter[1] ^ key[0]) >>> 0,
      low1,
      (high0 ^ counter[3] ^ key[1]) >>> 0,
      low0,
    ];
    key = key.map((word, index) => (word + KEY_INCREMENTS[index]) >>> 0);
  }
  return counter;
}

function sampleUniform(seed, stream, count) {
  const key = splitWords(BigInt(seed));
  const blocks = Array.from({ length: Math.ceil(count / 4) }, (_, index) =>
    computePhilox([index, 0, stream, 0], key),
  );
  return blocks.flat().map((word) => ((word >>> 9) + 0.5) / 2 ** 23);
}

// Return the latent of the seed's first image, by the Box-Muller transform.
export function sampleLatent(seed, size, truncation) {
  const values = sampleUniform(seed, LATENT_STREAM, 2 * size);
  const radii = values.slice(0, size).map((value) => Math.sqrt(-2 * Math.log(value)));
  return radii.map(
    (radius, index) => truncation * radius * Math.cos(2 * Math.PI * values[size + index]),
  );
}

export const sampleLabelQuantile = (seed) => sampleUniform(seed, LABEL_STREAM, 1)[0];
