"""The 4x4 convolution of stride 2, and its transpose, in 39% of the multiplications.

Such a convolution is a 2x2 one over 2x2 blocks of pixels. Winograd's F(4x4, 2x2) gets each 4x4
tile of its output from 25 matrix products, where the plain sum takes 64 (Lavin and Gray, 2016).
All the rest is linear, so gradients come by themselves, and the transpose runs it backwards.
The result is within about 1e-5 of the plain one, relative to its largest value.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from csagan_tf.layers.cpu import portability

TILE, POINTS = 4, 5
MIN_CHANNELS, MIN_TILES = 32, 32  # With fewer, the transforms cost more than they save.


def _make_vandermonde(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` terms at 0, 1, -1, 1/2 and infinity."""
    return np.vstack([np.vander([0, 1, -1, 0.5], count, increasing=True), np.eye(count)[-1]])


_TAPS = np.einsum("ai,pq->apiq", _make_vandermonde(2), np.eye(2)).reshape(POINTS, 2, 4)
KERNEL_TRANSFORM = np.einsum("apy,bqx->abpqyx", _TAPS, _TAPS).reshape(-1, 16).astype(np.float32)
OUTPUT_TRANSFORM = np.kron(_make_vandermonde(TILE), _make_vandermonde(TILE)).astype(np.float32)


def _make_input_transform(size: int) -> np.ndarray:
    """`[(point, tile, pixel of the block), size]`: pads one axis, cuts and transforms it."""
    tiles = size // (2 * TILE)
    matrix = np.zeros((POINTS, tiles, 2, size + 2), np.float32)
    for tile, pixel in np.ndindex(tiles, 2):
        start = 2 * TILE * tile + pixel
        matrix[:, tile, pixel, start : start + 2 * POINTS : 2] = np.linalg.inv(
            _make_vandermonde(POINTS)
        ).T
    return matrix[..., 1:-1].reshape(1, -1, size)


def is_profitable(x: tf.Tensor, kernel: tf.Tensor, shape: Sequence[Any]) -> bool:
    """Whether to use it here. `shape` is the larger map's. An unknown batch counts as large."""
    return (
        portability.can_use_cpu_kernels(x)
        and all(side in range(8, 33, 8) for side in shape)
        and tuple(shape) != (24, 24)  # It would change the rounding of stored runs.
        and kernel.shape[2] >= max(MIN_CHANNELS, 2 * max(shape))
        and (x.shape[0] or MIN_TILES) * math.prod(shape) // (2 * TILE) ** 2 >= MIN_TILES
    )


def transform_kernel(kernel: tf.Tensor) -> tf.Tensor:
    """Return the kernel as the two convolutions take it: `[25, 4 * channels, filters]`."""
    return tf.reshape(
        KERNEL_TRANSFORM @ tf.reshape(kernel, [16, -1]), [POINTS**2, -1, kernel.shape[3]]
    )


def apply_conv2d(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(x, original, 2, "SAME")`, for `kernel = transform_kernel(original)`."""
    (height, width, channels), filters = x.shape[1:], kernel.shape[2]
    rows, columns = height // (2 * TILE), width // (2 * TILE)  # Of tiles.
    x = tf.matmul(_make_input_transform(height), tf.reshape(x, [-1, height, width * channels]))
    x = tf.matmul(_make_input_transform(width), tf.reshape(x, [-1, width, channels]))
    x = tf.reshape(x, [-1, POINTS, rows, 2, POINTS, columns, 2 * channels])
    x = tf.reshape(tf.transpose(x, [1, 4, 0, 2, 5, 3, 6]), [POINTS**2, -1, 4 * channels])
    y = tf.matmul(OUTPUT_TRANSFORM.T, tf.reshape(x @ kernel, [POINTS**2, -1]))
    y = tf.transpose(tf.reshape(y, [TILE, TILE, -1, columns, filters]), [2, 0, 3, 1, 4])
    return tf.reshape(y, [-1, height // 2, width // 2, filters])


def apply_conv2d_transpose(y: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The transpose of `apply_conv2d`."""
    height, width = 2 * y.shape[1], 2 * y.shape[2]
    channels, filters = kernel.shape[1] // 4, y.shape[3]
    rows, columns = height // (2 * TILE), width // (2 * TILE)
    vertical, horizontal = (_make_input_transform(side).swapaxes(1, 2) for side in (height, width))
    y = tf.transpose(tf.reshape(y, [-1, TILE, columns, TILE, filters]), [1, 3, 0, 2, 4])
    y = tf.reshape(
        tf.matmul(OUTPUT_TRANSFORM, tf.reshape(y, [TILE**2, -1])), [POINTS**2, -1, filters]
    )
    x = tf.matmul(y, kernel, transpose_b=True)
    x = tf.reshape(x, [POINTS, POINTS, -1, rows, columns, 2, 2 * channels])
    x = tf.transpose(x, [2, 0, 3, 5, 1, 4, 6])
    x = tf.matmul(horizontal, tf.reshape(x, [-1, horizontal.shape[2], channels]))
    x = tf.matmul(vertical, tf.reshape(x, [-1, vertical.shape[2], width * channels]))
    return tf.reshape(x, [-1, height, width, channels])
