// Runs the embedded ONNX generator in ONNX Runtime Web.
import { getElement } from "./elements.js";
import * as ort from "./ort.js";

// The RGBA channels of a pixel, as indices into its 1 to 4 stored channels.
const RGBA_INDICES = { 1: [0, 0, 0], 2: [0, 0, 0, 1], 3: [0, 1, 2], 4: [0, 1, 2, 3] };
let sessionPromise = null;
let lastRun = Promise.resolve();

// `id` is a script element that holds a gzipped file in base64.
export async function readPayload(id) {
  const { body } = await fetch(`data:;base64,${getElement(id).textContent}`);
  return new Response(body.pipeThrough(new DecompressionStream("gzip")));
}

async function createSession() {
  ort.env.wasm.numThreads = 1; // Threads need HTTP headers, which a local file can't have.
  ort.env.wasm.wasmBinary = await (await readPayload("runtime-payload")).arrayBuffer();
  return ort.InferenceSession.create(await (await readPayload("model-payload")).arrayBuffer());
}

function encodeImage(pixels, [height, width, channelCount]) {
  const imageData = new ImageData(width, height);
  imageData.data.fill(255);
  for (const [channel, source] of RGBA_INDICES[channelCount].entries()) {
    for (let index = 0; index < height * width; index++) {
      imageData.data[4 * index + channel] = pixels[channelCount * index + source];
    }
  }
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(imageData, 0, 0);
  return canvas.toDataURL();
}

async function runSession(inputs) {
  const session = await (sessionPromise ??= createSession());
  await new Promise((resolve) => setTimeout(resolve)); // A run blocks, so handle events first.
  const createTensor = (type, rows) =>
    new ort.Tensor(type, rows.flat(), [rows.length, rows[0].length]);
  const outputs = await session.run({
    z: createTensor(
      "float32",
      inputs.map(({ z }) => z),
    ),
    condition: createTensor(
      "float32",
      inputs.map(({ condition }) => condition),
    ),
    quantiles: createTensor(
      "float64",
      inputs.map(({ quantile = 0 }) => [quantile]),
    ),
  });
  return inputs.map(({ z }, index) => {
    const getRow = ({ data }) => {
      const size = data.length / inputs.length;
      return data.subarray(index * size, (index + 1) * size);
    };
    const [labels, nearest] = [[...getRow(outputs.labels)], getRow(outputs.nearest)];
    const image = encodeImage(getRow(outputs.images), outputs.images.dims.slice(1));
    return { z, image, labels, isSeen: labels.every((value, label) => value === nearest[label]) };
  });
}

// Each input is `{z, condition, quantile}`, where `quantile` selects the training row that fills
// each -1 of `condition`. Each result is `{z, image, labels, isSeen}`. Runs must not overlap.
export function generateImages(inputs) {
  const run = lastRun.then(() => runSession(inputs));
  lastRun = run.catch(() => {});
  return run;
}
