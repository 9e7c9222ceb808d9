"""An MNIST classifier that is independent of the package's evaluation classifier."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from csagan_tf.data.readers.mnist import read_idx


def read_mnist(directory: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    return (
        read_idx(directory / f"{split}-images-idx3-ubyte.gz", 3)[..., None],
        read_idx(directory / f"{split}-labels-idx1-ubyte.gz", 1),
    )


def train_classifier(
    x: np.ndarray, y: np.ndarray, seed: int = 0
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from uint8 images to the digits that they show."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(seed)
    stages = [
        layer
        for width in (16, 32)
        for layer in (layers.Conv2D(width, 5, activation="relu"), layers.MaxPool2D())
    ]
    head = [layers.Flatten(), layers.Dropout(0.3), layers.Dense(10)]
    model = keras.Sequential([layers.Rescaling(1 / 255), *stages, *head])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(x, y, 128, epochs=3, verbose=0)
    return lambda images: model.predict(images, 500, verbose=0).argmax(1)
