"""Keras layers that take their weights from arrays."""

from typing import Any

import keras
import numpy as np

type Tensor = keras.KerasTensor


def apply_with_weights(layer: keras.Layer, x: Tensor, *weights: np.ndarray) -> Tensor:
    y = layer(x)
    layer.set_weights(weights)
    return y


def apply_conv(x: Tensor, kernel: np.ndarray, bias: np.ndarray, **options: Any) -> Tensor:
    layer = keras.layers.Conv2D(len(bias), kernel.shape[:2], kernel_initializer="zeros", **options)
    return apply_with_weights(layer, x, kernel, bias)
