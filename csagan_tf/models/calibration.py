"""Calibration: measuring the spectral norms and batch-norm statistics of EMA weights.

Those of the trained generator belong to other weights, and would saturate the images.
"""

import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM
from csagan_tf.layers import ConditionalBatchNorm
from csagan_tf.layers.spectral import SpectralNorm
from csagan_tf.models.generators import Generator
from csagan_tf.models.randomness import Stream, sample_normal

CALIBRATION_EXAMPLES = 512


class Calibrator:
    """Calibrates `generator` in place."""

    def __init__(self, generator: Generator, batch_size: int) -> None:
        self._batch_size = min(batch_size, 128)
        self._generator, self._norms = generator, generator.get_layers_by_type(ConditionalBatchNorm)
        for norm in self._norms:
            norm.momentum = 0.0  # Its moving statistics are now those of the last batch.
        self._measure_batch = tf.function(self._compute_statistics, autograph=False)

    def update_statistics(self, conditions: np.ndarray, eager: bool = False) -> None:
        """Measure the statistics for `conditions` `[N,K]`, a sample of the data's labels."""
        for layer in self._generator.get_layers_by_type(SpectralNorm):
            converge_power_iteration(layer)
        if self._generator.config.freeze_norm:
            return
        size = self._batch_size
        indices = np.random.default_rng(0).permutation(CALIBRATION_EXAMPLES + size)
        rows = conditions[indices % len(conditions)].astype(np.float32)
        measure = self._compute_statistics if eager else self._measure_batch
        measured = [
            measure(tf.constant(rows[first : first + size]), tf.constant(first))
            for first in range(0, CALIBRATION_EXAMPLES, size)
        ]
        for norm, batches in zip(self._norms, zip(*measured, strict=True), strict=True):
            means, variances = np.array(batches).swapaxes(0, 1)
            norm.moving_mean.assign(means.mean(0))
            norm.moving_variance.assign(variances.mean(0) + means.var(0))

    def _compute_statistics(self, condition: tf.Tensor, first: tf.Tensor) -> list[tf.Tensor]:
        z = sample_normal(0, Stream.NOISE, first, condition.shape[0], LATENT_DIM)
        self._generator(z, condition, training=True)
        return [tf.stack([n.moving_mean.value, n.moving_variance.value]) for n in self._norms]


def converge_power_iteration(layer: SpectralNorm) -> None:
    """Set `u` to the top singular vector, so that sigma is constant between the batches."""
    matrix = np.moveaxis(layer.kernel.numpy(), layer.output_axis, -1).reshape(-1, layer.filters)
    if np.isfinite(matrix).all():
        layer.u.assign(np.linalg.eigh(matrix.T @ matrix).eigenvectors[:, -1:])
