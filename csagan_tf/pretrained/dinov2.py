"""DINOv2-small (Oquab et al., 2024) in Keras: a vision transformer, up to its class token."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from csagan_tf.pretrained import IMAGENET_MEAN, IMAGENET_STD, hub
from csagan_tf.pretrained.layers import Tensor, apply_conv, apply_with_weights

WEIGHTS = hub.Weights(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
IMAGE_SIZE = 112  # A quarter of the work of the usual 224, for images that are seldom larger.
BLOCK_COUNT, HEAD_WIDTH = 12, 64


def _resize_maps(maps: tf.Tensor, size: int) -> tf.Tensor:
    """Antialias, as timm does. transformers doesn't, so its features differ at this size."""
    return tf.image.resize(maps, [size, size], "bicubic", antialias=True)


def preprocess_images(images: tf.Tensor) -> tf.Tensor:
    """Turn uint8 images into the network's input. A grey channel broadcasts to three."""
    resized = _resize_maps(tf.cast(images, tf.float32) / 255, IMAGE_SIZE)
    return (resized - IMAGENET_MEAN) / IMAGENET_STD


class _Builder:
    """Each layer takes its shape from its weights."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = weights

    def _get_weight_and_bias(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def apply_dense(self, x: Tensor, name: str, scale: np.ndarray | float = 1.0) -> Tensor:
        kernel, bias = self._get_weight_and_bias(name)
        layer = keras.layers.Dense(len(bias), kernel_initializer="zeros")
        return apply_with_weights(layer, x, kernel.T * scale, bias * scale)

    def apply_layer_norm(self, x: Tensor, name: str) -> Tensor:
        layer = keras.layers.LayerNormalization(epsilon=1e-6)
        return apply_with_weights(layer, x, *self._get_weight_and_bias(name))

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the class token and the patch tokens, plus their position embeddings."""
        kernel, bias = self._get_weight_and_bias("embeddings.patch_embeddings.projection")
        width, _, patch, _ = kernel.shape
        patches = apply_conv(images, kernel.transpose(2, 3, 1, 0), bias, strides=patch)
        positions = self.weights["embeddings.position_embeddings"][0]
        grid_size = round(np.sqrt(len(positions) - 1))
        grid = positions[1:].reshape(grid_size, grid_size, width)
        resized = _resize_maps(grid, IMAGE_SIZE // patch).numpy()
        class_token = self.weights["embeddings.cls_token"][0] + positions[:1]
        embeddings = np.concatenate([class_token, resized.reshape(-1, width)])
        sequence = keras.layers.Reshape((-1, width))(patches)
        return keras.layers.ZeroPadding1D((1, 0))(sequence) + embeddings[None]

    def apply_block(self, x: Tensor, index: int, token_count: int) -> Tensor:
        """Return the first `token_count` tokens after attention and the MLP."""
        name = f"encoder.layer.{index}"

        def project_heads(tokens: Tensor, role: str, scale: float = 1.0) -> Tensor:
            projected = self.apply_dense(tokens, f"{name}.attention.attention.{role}", scale)
            split = keras.layers.Reshape((tokens.shape[1], -1, HEAD_WIDTH))(projected)
            return ops.transpose(split, (0, 2, 1, 3))

        normalized = self.apply_layer_norm(x, f"{name}.norm1")
        queries = project_heads(normalized[:, :token_count], "query", HEAD_WIDTH**-0.5)
        logits = ops.matmul(queries, ops.transpose(project_heads(normalized, "key"), (0, 1, 3, 2)))
        heads = ops.matmul(ops.softmax(logits), project_heads(normalized, "value"))
        merged = keras.layers.Reshape((token_count, -1))(ops.transpose(heads, (0, 2, 1, 3)))
        scales = [self.weights[f"{name}.layer_scale{half}.lambda1"] for half in (1, 2)]
        attended = self.apply_dense(merged, f"{name}.attention.output.dense", scales[0])
        x = x[:, :token_count] + attended
        hidden = self.apply_dense(self.apply_layer_norm(x, f"{name}.norm2"), f"{name}.mlp.fc1")
        return x + self.apply_dense(ops.gelu(hidden, False), f"{name}.mlp.fc2", scales[1])


def build_model(weights: Mapping[str, np.ndarray]) -> keras.Model:
    """Return the model from preprocessed images to features `[N,384]`."""
    builder, images = _Builder(weights), keras.Input((IMAGE_SIZE, IMAGE_SIZE, 3))
    x = builder.embed_patches(images)
    for index in range(BLOCK_COUNT):
        x = builder.apply_block(x, index, 1 if index == BLOCK_COUNT - 1 else x.shape[1])
    return keras.Model(images, builder.apply_layer_norm(x, "layernorm")[:, 0])
