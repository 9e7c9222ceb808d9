"""The classifier that `evaluate --downstream` trains on each training set, with one schedule."""

from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.config import Geometry
from csagan_tf.data.shuffling import get_shuffled_indices
from csagan_tf.evaluation.classifier import build_model

BATCH_SIZE, INFERENCE_BATCH_SIZE = 32, 256
MAX_DEGREES, MAX_ZOOM, MAX_SHIFT = 15, 0.1, 0.1  # The last two are fractions of the image size.


def transform_images(images: np.ndarray, random: np.random.RandomState, mirror: bool) -> tf.Tensor:
    """Randomly rotate, zoom, shift and, with `mirror`, flip each image about its center."""
    count, height, width = images.shape[:3]
    angles, zooms, x_shifts, y_shifts = random.uniform(-1, 1, (4, count))
    rotations = np.exp(MAX_ZOOM * zooms + 1j * np.radians(MAX_DEGREES * angles))
    cos, sin, signs = (
        rotations.real,
        rotations.imag,
        random.choice([1, -1] if mirror else [1], count),
    )
    matrices = np.zeros((count, 8), np.float32)  # Rows from output to input coordinates.
    for start, (a, b, side, shift) in {
        0: (signs * cos, -sin, width, x_shifts),
        3: (signs * sin, cos, height, y_shifts),
    }.items():
        offsets = (side - 1 - a * (width - 1) - b * (height - 1)) / 2 + MAX_SHIFT * side * shift
        matrices[:, start : start + 3] = np.c_[a, b, offsets]
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images.astype(np.float32),
        transforms=matrices,
        output_shape=[height, width],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )


class DownstreamClassifier:
    """Traces its step once. `iterate_batches` resets it for each training set and seed."""

    def __init__(
        self, geometry: Geometry, is_multiclass: bool, step_count: int, mirror: bool
    ) -> None:
        self._geometry, self._step_count, self._mirror = geometry, step_count, mirror
        model = self._model = build_model(geometry, geometry.num_labels)
        schedule = keras.optimizers.schedules.CosineDecay(3e-3, step_count)
        optimizer = keras.optimizers.AdamW(schedule, 0.05)
        optimizer.build(model.trainable_weights)
        self._optimizer_state = [(variable, variable.numpy()) for variable in optimizer.variables]
        self._initial_weights = {0: model.get_weights()}  # By seed.
        compute_loss = tf.nn.sigmoid_cross_entropy_with_logits
        if is_multiclass:
            compute_loss = tf.nn.softmax_cross_entropy_with_logits

        def train_step(images: tf.Tensor, labels: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(compute_loss(labels, model(images, training=True)[1]))
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

        self._train_step = tf.function(train_step, autograph=False)
        self._apply = tf.function(
            model, [tf.TensorSpec(model.input_shape, tf.uint8)], autograph=False
        )

    def iterate_batches(self, indices: np.ndarray, seed: int) -> Iterator[np.ndarray]:
        """Reset the classifier to the state that `seed` gives, and yield each step's `indices`."""
        if seed not in self._initial_weights:
            model = build_model(self._geometry, self._geometry.num_labels, seed)
            self._initial_weights[seed] = model.get_weights()
        self._model.set_weights(self._initial_weights[seed])
        for variable, value in self._optimizer_state:
            variable.assign(value)
        self._random = np.random.RandomState(seed)
        for step in range(self._step_count):
            yield indices[get_shuffled_indices(seed, step * BATCH_SIZE, BATCH_SIZE, len(indices))]

    def train_batch(self, images: np.ndarray, labels: np.ndarray, is_transformed: bool) -> None:
        if is_transformed:
            images = transform_images(images, self._random, self._mirror)
        self._train_step(tf.cast(images, tf.float32), labels)

    def compute_logits(self, images: np.ndarray) -> np.ndarray:
        starts = range(INFERENCE_BATCH_SIZE, len(images), INFERENCE_BATCH_SIZE)
        return np.concatenate([self._apply(batch)[1] for batch in np.split(images, starts)])
