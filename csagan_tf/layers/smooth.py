"""Upsampling that starts without a checkerboard, and is slow to learn a fine one."""

from typing import Any, override

import keras
import numpy as np
import tensorflow as tf

CORRELATION, EXPONENT = 0.9, 0.15  # Between neighbouring pixels or colours; its exponent.


class ICNRInitializer(keras.initializers.GlorotUniform):
    """Starts a stride-2 transposed convolution as nearest upsampling (Aitken et al., 2017)."""

    def __call__(self, shape: tuple[int, ...], dtype: str | None = None) -> tf.Tensor:
        return tf.repeat(tf.repeat(super().__call__(shape, dtype)[::2, ::2], 2, 0), 2, 1)


def _make_preconditioner(distances: np.ndarray) -> np.ndarray:
    """Return a matrix that keeps the dominant patterns of photos, and attenuates the rest."""
    values, vectors = np.linalg.eigh(CORRELATION**distances)
    return vectors * (values / values.max()) ** EXPONENT @ vectors.T


class SmoothConv2DTranspose(keras.layers.Conv2DTranspose):
    """The last convolution, with a kernel that learns fine and coloured patterns more slowly.

    It can still generate them. Adam would otherwise fill them with as much noise as the rest.
    """

    def get_preconditioner(self) -> np.ndarray:
        """Return the matrix that multiplies the kernel, flattened over its taps and colours."""
        taps = np.arange(self.kernel_size[0])
        spatial = _make_preconditioner(abs(taps - taps[:, None]))
        return np.kron(np.kron(spatial, spatial), _make_preconditioner(1 - np.eye(self.filters)))

    @override
    def call(self, inputs: tf.Tensor, **_: Any) -> tf.Tensor:
        preconditioner = self.get_preconditioner()
        kernel = tf.cast(self.kernel, inputs.dtype)
        rows = tf.constant(preconditioner, kernel.dtype) @ tf.reshape(
            kernel, [len(preconditioner), -1]
        )
        kernel = tf.reshape(rows, kernel.shape)
        outputs = keras.ops.conv_transpose(inputs, kernel, self.strides, self.padding)
        return tf.nn.bias_add(outputs, tf.cast(self.bias, outputs.dtype))
