"""EfficientNet-Lite0 (Tan and Le, 2019), frozen: the maps at the end of four of its stages."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from csagan_tf.pretrained import IMAGENET_MEAN, IMAGENET_STD

GROUPS = ((2, 2), (2, 2), (3, 2), (3, 1), (4, 2), (1, 1))  # Blocks, and the first one's stride.
# The groups whose output is returned, each with its total stride and its channels.
FEATURE_LEVELS = {1: (4, 24), 2: (8, 40), 4: (16, 112), 6: (32, 320)}


class EfficientNet:
    """Plain ops over constants, so that no model that uses it saves or trains its weights."""

    def __init__(self, weights: Mapping[str, np.ndarray], symmetric: bool = True) -> None:
        """`symmetric=False` pads as TensorFlow's `SAME`, which the weights weren't trained with."""
        self._weights, self._symmetric = weights, symmetric

    def _apply_conv(self, x: tf.Tensor, conv: str, norm: str, stride: int = 1) -> tf.Tensor:
        """A convolution with its batch norm folded in."""
        parts = ("weight", "bias", "running_mean", "running_var")
        scale, offset, mean, variance = (self._weights[f"{norm}.{part}"] for part in parts)
        scale = scale / np.sqrt(variance + 1e-5)
        kernel = tf.constant(self._weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale, x.dtype)
        padding = "SAME"
        if self._symmetric and stride > 1:
            # Explicit padding of a depthwise convolution crashes TensorFlow's graph optimizer.
            x, padding = tf.pad(x, [(0, 0), *[(kernel.shape[0] // 2,) * 2] * 2, (0, 0)]), "VALID"
        if conv.endswith("_dw"):
            kernel = tf.reshape(kernel, [*kernel.shape[:2], -1, 1])
            y = tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding)
        else:
            y = tf.nn.conv2d(x, kernel, stride, padding)
        return tf.nn.bias_add(y, tf.constant(offset - mean * scale, x.dtype))

    def _apply_block(self, x: tf.Tensor, name: str, stride: int) -> tf.Tensor:
        x = tf.nn.relu6(self._apply_conv(x, f"{name}.conv_pw", f"{name}.bn1"))
        x = tf.nn.relu6(self._apply_conv(x, f"{name}.conv_dw", f"{name}.bn2", stride))
        return self._apply_conv(x, f"{name}.conv_pwl", f"{name}.bn3")

    def __call__(self, images: tf.Tensor, size: int, dtype: str = "float32") -> list[tf.Tensor]:
        """Return `FEATURE_LEVELS`, for floats from -1 to 1 resized to a shorter side of `size`."""
        x = tf.cast(_resize_images(((images + 1) / 2 - IMAGENET_MEAN) / IMAGENET_STD, size), dtype)
        x = tf.nn.relu6(self._apply_conv(x, "conv_stem", "bn1", 2))
        x = tf.nn.relu6(self._apply_conv(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
        x, maps = self._apply_conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2"), []
        for group, (count, stride) in enumerate(GROUPS, 1):
            x = self._apply_block(x, f"blocks.{group}.0", stride)
            for index in range(1, count):
                x += self._apply_block(x, f"blocks.{group}.{index}", 1)
            maps += [x] * (group in FEATURE_LEVELS)
        return maps


def scale_shape(shape: Sequence[int], size: int) -> list[int]:
    """Return the height and the width in `shape`, scaled so that the shorter is `size`."""
    return [round(side * size / min(shape)) for side in shape]


def _resize_images(images: tf.Tensor, size: int) -> tf.Tensor:
    """Antialiased and bilinear, as two matrix products, whose gradients every device has."""
    input_height, input_width = images.shape[1:3]
    if min(input_height, input_width) == size:
        return images
    height, width = scale_shape((input_height, input_width), size)
    with tf.init_scope():
        rows, columns = (
            tf.image.resize(tf.eye(old)[..., None], (new, old), antialias=True).numpy()[..., 0]
            for old, new in ((input_height, height), (input_width, width))
        )
    columns = np.kron(columns.T, np.eye(3, dtype=np.float32))
    wide = tf.reshape(
        tf.reshape(images, [-1, 3 * input_width]) @ columns, [-1, input_height, 3 * width]
    )
    return tf.reshape(tf.matmul(rows, wide), [-1, height, width, 3])
