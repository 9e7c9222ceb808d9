"""InceptionV3 (Szegedy et al., 2016) in Keras, with torchvision's weights, up to its pooling."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.pretrained import hub
from csagan_tf.pretrained.layers import Tensor, apply_conv, apply_with_weights

WEIGHTS = hub.Weights(
    "timm/inception_v3.tv_in1k",
    "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
)
IMAGE_SIZE = 299
BRANCH_LENGTHS = {  # By block or by stage. A branch of length 0 is one unnumbered convolution.
    "5": {"5x5": 2, "3x3dbl": 3},
    "6a": {"3x3": 0, "3x3dbl": 3},
    "6": {"7x7": 3, "7x7dbl": 5},
    "7a": {"3x3": 2, "7x7x3": 4},
    "7": {"3x3": 1, "3x3dbl": 2},
}


def convert_to_rgb(images: tf.Tensor) -> tf.Tensor:
    images = tf.cast(images, tf.float32)
    return tf.tile(images, [1, 1, 1, 3 // images.shape[3]])


def preprocess_images(images: tf.Tensor) -> tf.Tensor:
    """Turn uint8 images into the network's input."""
    return tf.image.resize(convert_to_rgb(images) / 127.5 - 1, [IMAGE_SIZE, IMAGE_SIZE])


class _Builder:
    """Each convolution takes its shape from its weights, with its batch norm folded in."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights, self.block = weights, ""

    def _fold_batch_norm(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        parts = ("conv.weight", "bn.weight", "bn.bias", "bn.running_mean", "bn.running_var")
        kernel, scale, offset, mean, variance = (
            self.weights[f"{self.block}{name}.{part}"] for part in parts
        )
        scale = scale / np.sqrt(variance + 1e-3)
        return kernel.transpose(2, 3, 1, 0) * scale, offset - mean * scale

    def apply_convs(self, x: Tensor, *names: str, padding: str = "same", stride: int = 1) -> Tensor:
        for name in names:
            kernel, bias = self._fold_batch_norm(name)
            x = apply_conv(x, kernel, bias, strides=stride, padding=padding, activation="relu")
        return x

    def apply_branch(self, x: Tensor, branch: str, length: int, stride: int = 1) -> Tensor:
        """Apply `length` convolutions. The last has `stride`, and no padding if that is 2."""
        *names, last = [f"{branch}_{index + 1}" for index in range(length)] or [branch]
        padding = "same" if stride == 1 else "valid"
        return self.apply_convs(self.apply_convs(x, *names), last, padding=padding, stride=stride)

    def apply_pool_branch(self, x: Tensor) -> Tensor:
        """A 3x3 mean that counts padding, then a 1x1 convolution: cheaper in the other order."""
        kernel, bias = self._fold_batch_norm("branch_pool")
        mean = keras.layers.DepthwiseConv2D(3, padding="same", activation="relu")
        mean_kernel = np.full((3, 3, len(bias), 1), 1 / 9)
        return apply_with_weights(mean, apply_conv(x, kernel, 0 * bias), mean_kernel, bias)

    def apply_mixed_block(self, x: Tensor, block: str) -> Tensor:
        self.block, lengths = (
            f"Mixed_{block}.",
            BRANCH_LENGTHS.get(block) or BRANCH_LENGTHS[block[0]],
        )
        stride = 2 if block.endswith("a") else 1
        branches = [self.apply_branch(x, f"branch{name}", n, stride) for name, n in lengths.items()]
        if stride == 2:
            return keras.layers.concatenate([*branches, keras.layers.MaxPool2D(3, 2)(x)])
        if block[0] == "7":  # Each branch ends in two parallel convolutions.
            ends = zip(branches, ("branch3x3_2", "branch3x3dbl_3"), strict=True)
            branches = [self.apply_convs(y, name + half) for y, name in ends for half in "ab"]
        branches = [self.apply_convs(x, "branch1x1"), *branches, self.apply_pool_branch(x)]
        return keras.layers.concatenate(branches)


def build_model(weights: Mapping[str, np.ndarray]) -> keras.Model:
    """Return the model from `[N,299,299,3]`, between -1 and 1, to features `[N,2048]`."""
    builder, images = _Builder(weights), keras.Input((IMAGE_SIZE, IMAGE_SIZE, 3))
    x = builder.apply_convs(images, "Conv2d_1a_3x3", padding="valid", stride=2)
    x = builder.apply_convs(x, "Conv2d_2a_3x3", padding="valid")
    x = keras.layers.MaxPool2D(3, 2)(builder.apply_convs(x, "Conv2d_2b_3x3"))
    x = builder.apply_convs(x, "Conv2d_3b_1x1", "Conv2d_4a_3x3", padding="valid")
    x = keras.layers.MaxPool2D(3, 2)(x)
    for block in ("5b", "5c", "5d", "6a", "6b", "6c", "6d", "6e", "7a", "7b", "7c"):
        x = builder.apply_mixed_block(x, block)
    return keras.Model(images, keras.layers.GlobalAveragePooling2D()(x))
