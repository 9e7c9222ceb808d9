"""Generates images from a trained generator, by condition and seed."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM
from csagan_tf.errors import UserError
from csagan_tf.inference.label_completion import complete_from_uniform
from csagan_tf.labels import ANY, Labels
from csagan_tf.layers import dot_product
from csagan_tf.layers.cpu import portability
from csagan_tf.layers.spectral import SpectralNorm
from csagan_tf.models import Generator
from csagan_tf.models.generators import create_generator
from csagan_tf.models.randomness import Stream, sample_normal, sample_uniform
from csagan_tf.snapshot import Snapshot, restore_weights

BATCH_SIZE = 64


class UnseenConditionWarning(UserWarning):
    """No training image has all the labels that a condition specifies."""


def load_generator(snapshot: Snapshot) -> Generator:
    """Build the float32 generator of `snapshot`, with spectral norms folded into its kernels."""
    generator = create_generator(snapshot.config, snapshot.geometry)
    restore_weights(generator.get_named_weights(), snapshot.weights)
    for layer in generator.get_layers_by_type(SpectralNorm):
        layer.fold_spectral_norm()
    return generator


def iterate_batches(total: int, max_size: int, min_size: int = 1) -> Iterator[tuple[int, int]]:
    """Yield `(start, size)` until `total` is covered. The last batch may extend beyond it.

    Kernels round differently at different batch sizes. The sizes don't depend on `total`, so
    neither does any bit of image i.
    """
    start = 0
    while start < total:
        size = min(max(3 * start, min_size), max_size)
        yield start, size
        start += size


def sample_latents(seed: tf.Tensor, start: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return sample_normal(seed, Stream.SAMPLE_NOISE, start, count, LATENT_DIM)


def sample_label_quantiles(seed: tf.Tensor, start: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return sample_uniform(seed, Stream.SAMPLE_LABELS, start, count, 1)[:, 0]


class Sampler:
    """Generates uint8 images. A `condition` is `[K]` of 1, 0 and `ANY`, for the K `labels`."""

    def __init__(self, generator: Generator, labels: Labels) -> None:
        self.generator, self.labels, self.label_names = generator, labels, labels.names
        self.batch_size = BATCH_SIZE if max(generator.geometry.shape) <= 128 else BATCH_SIZE // 4
        range_specs = [tf.TensorSpec([], dtype) for dtype in (tf.int64, tf.int64, tf.int32)]
        condition_spec = tf.TensorSpec([len(labels.names)], tf.int32)
        input_specs = [tf.TensorSpec([None, size]) for size in (LATENT_DIM, len(labels.names))]
        self._sample_latents = tf.function(sample_latents, range_specs, autograph=False)
        self._sample_inputs = tf.function(
            self.sample_inputs, [*range_specs, condition_spec], autograph=False
        )
        self._sample_per_seed = tf.function(
            self._map_seeds, [tf.TensorSpec([None], tf.int64), condition_spec], autograph=False
        )
        self._render_partial = tf.function(self._render_portably, input_specs, autograph=False)
        self._render_full = tf.function(self.render_images, autograph=False)

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot) -> Sampler:
        return cls(load_generator(snapshot), snapshot.labels)

    def parse_condition(self, text: str | None) -> np.ndarray:
        """Like `Labels.parse_condition`, with a warning if no training image matches."""
        condition = self.labels.parse_condition(text)
        if not self.labels.has_match(condition):
            message = f"No training image is {text}. The other labels come from the nearest ones."
            warnings.warn(message, UnseenConditionWarning, stacklevel=2)
        return condition

    def iterate_inputs(
        self, condition: np.ndarray, num: int, seed: int, truncation: float = 1.0, min_size: int = 1
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the latents and labels of `num` images, by default in `iterate_images` batches."""
        for start, size in iterate_batches(num, self.batch_size, min_size):
            count = min(size, num - start)
            if ANY in condition:
                z, labels = self._sample_inputs(seed, start, count, condition)
            else:  # Skips label completion, which dominates the time when there are many labels.
                z, labels = self._sample_latents(seed, start, count), np.tile(condition, (count, 1))
            yield np.float32(truncation) * z.numpy(), np.array(labels, np.float32)

    def iterate_images(
        self, condition: np.ndarray, num: int, seed: int, truncation: float = 1.0
    ) -> Iterator[np.ndarray]:
        for start, size in iterate_batches(num, self.batch_size):
            z, labels = self._sample_inputs(seed, start, size, condition)
            yield self._render_batch(np.float32(truncation) * z.numpy(), labels)[: num - start]

    def sample_inputs_per_seed(
        self, condition: np.ndarray, seeds: Sequence[int], truncation: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the latent and the labels of each seed's first image."""
        z, labels = self._sample_per_seed(np.array(seeds, np.int64), condition)
        return np.float32(truncation) * z.numpy(), labels.numpy()

    def generate_images(self, z: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return uint8 images for latents `[N,128]` and complete labels `[N,K]`."""
        if np.asarray(labels).dtype.kind in "US":
            raise UserError(
                f"`condition` must be rows of 0 and 1. Received: {labels!r:.80}. For labels by "
                "name, use `sample`."
            )
        z, labels = np.asarray(z, np.float32), np.asarray(labels, np.float32)
        if z.shape[1:] != (LATENT_DIM,) or labels.shape != (len(z), len(self.label_names)):
            raise UserError(
                f"`z` must be [N,{LATENT_DIM}] and `condition` [N,{len(self.label_names)}]. "
                f"Received: {list(z.shape)} and {list(labels.shape)}."
            )
        batches = [slice(i, i + self.batch_size) for i in range(0, len(z), self.batch_size)]
        return np.concatenate([self._render_batch(z[batch], labels[batch]) for batch in batches])

    def _render_batch(self, z: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if len(z) == 1:  # oneDNN's kernel for a batch of one is over 100 times slower.
            return self._render_batch(np.repeat(z, 2, 0), np.repeat(labels, 2, 0))[:1]
        render = self._render_full if len(z) == self.batch_size else self._render_partial
        return render(z, labels).numpy()

    def _render_portably(self, z: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        # Winograd convolution is faster only on a full batch.
        with portability.use_portable_ops(dot_product.attend_per_example):
            return self.render_images(z, labels)

    def sample_inputs(
        self, seed: tf.Tensor, start: tf.Tensor, count: tf.Tensor, condition: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the latents and labels of `count` images from index `start`. Traceable."""
        quantiles = sample_label_quantiles(seed, start, count)
        labels = complete_from_uniform(self.labels, condition, quantiles)
        return sample_latents(seed, start, count), labels

    def _map_seeds(self, seeds: tf.Tensor, condition: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        z, quantiles = tf.map_fn(
            lambda seed: (sample_latents(seed, 0, 1)[0], sample_label_quantiles(seed, 0, 1)[0]),
            seeds,
            fn_output_signature=(tf.float32, tf.float32),
        )
        return z, complete_from_uniform(self.labels, condition, quantiles)

    def render_images(self, z: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Run the generator, and convert its output to uint8. Traceable."""
        images = self.generator(z, labels, training=False)
        pixels = tf.clip_by_value(images * 127.5 + 128, 0, 255)
        if self.generator.geometry.has_alpha:  # This removes haze, and the invisible colours.
            margin, alpha = 256 * self.generator.config.alpha_margin, pixels[..., 3:]
            pixels = tf.concat([pixels[..., :3], tf.where(alpha >= 256 - margin, 255.0, alpha)], 3)
            pixels *= tf.cast(alpha >= max(margin, 1), tf.float32)
        return tf.cast(pixels, tf.uint8)
