"""The evaluation classifier (`features="judge"`): trained once on the real data, and cached."""

import hashlib
import itertools

import keras
import numpy as np
import tensorflow as tf

from csagan_tf import snapshot
from csagan_tf.config import Geometry
from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.shuffling import get_shuffled_indices
from csagan_tf.evaluation import cached
from csagan_tf.models.batch import normalize_images
from csagan_tf.utils.progress_bars import TransientProgressBar

VERSION = 1  # In the cache file's name. Increment it when the network or its training changes.
MAX_IMAGE_SIZE, BATCH_SIZE, MAX_STEPS, ROTATION_COUNT = 64, 128, 1500, 4


def _get_input_shape(geometry: Geometry) -> tuple[int, int]:
    """Return the square to which the model resizes its input."""
    side = min(max(geometry.shape[:2]), MAX_IMAGE_SIZE)
    return side, side


def build_model(geometry: Geometry, output_count: int, seed: int = 0) -> keras.Model:
    """Return an untrained model from uint8 images to `(features [N,128], logits)`."""
    layers, initializers = (
        keras.layers,
        map(keras.initializers.HeNormal, itertools.count(10 * seed)),
    )
    is_resized = geometry.shape[:2] != _get_input_shape(geometry)
    images = keras.Input((None, None, geometry.channels) if is_resized else geometry.shape)
    x = layers.Rescaling(1 / 127.5, -1)(images)
    if geometry.has_alpha:
        x = layers.Lambda(normalize_images, output_shape=x.shape[1:])(x)
    if is_resized:
        x = layers.Resizing(*_get_input_shape(geometry), antialias=True)(x)
    for width in (32, 64, 128, 128)[: geometry.stage_count]:
        x = layers.Conv2D(
            width, 3, 2, "same", use_bias=False, kernel_initializer=next(initializers)
        )(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    features = layers.Dense(128, "relu", kernel_initializer=next(initializers))(layers.Flatten()(x))
    logits = layers.Dense(output_count, kernel_initializer="zeros")(features)
    return keras.Model(images, (features, logits))


class EvaluationClassifier:
    """Predicts the labels of `data` or, if it has none, the rotation of an image."""

    def __init__(self, data: CachedDataset) -> None:
        self.data, count = data, len(data.images)
        self.validation_indices, self._train_indices = np.split(
            get_shuffled_indices(0, 0, count, count), [np.clip(count // 10, 1, 5000)]
        )
        model = self._model = build_model(data.geometry, data.geometry.num_labels or ROTATION_COUNT)
        self._weights = {f"w{index}": weight for index, weight in enumerate(model.weights)}
        shapes = {name: tuple(weight.shape) for name, weight in self._weights.items()}
        state = cached.load_or_compute(
            data.directory / f"judge-{VERSION}.npz", shapes, self._train_model
        )
        snapshot.restore_weights(self._weights, state)
        # Training on another machine gives other weights, and so other features.
        self.checksum = hashlib.sha256(b"".join(x.tobytes() for x in state.values())).hexdigest()
        signature = [tf.TensorSpec(model.input_shape, tf.uint8)]
        self.apply = tf.function(model, signature, autograph=False)

    def compute_logits(self, images: np.ndarray) -> np.ndarray:
        """Return `[N,K]` for uint8 images."""
        batches = np.split(images, range(BATCH_SIZE, len(images), BATCH_SIZE))
        return np.concatenate([self.apply(batch)[1] for batch in batches])

    def _compute_loss(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = self.data.labels
        if labels.is_multiclass or not labels.names:
            return tf.nn.softmax_cross_entropy_with_logits(targets, logits)
        # Positives and negatives have equal total weight, as in balanced accuracy.
        frequencies = labels.frequencies.clip(0.01, 0.99).astype(np.float32)
        weights = targets / frequencies + (1 - targets) / (1 - frequencies)
        return weights * tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)

    def _train_model(self) -> cached.Arrays:
        model, count, geometry = self._model, len(self._train_indices), self.data.geometry
        height, width, _ = geometry.shape
        step_count = int(np.clip(30 * count // BATCH_SIZE, 60, MAX_STEPS))
        schedule = keras.optimizers.schedules.CosineDecay(3e-3, step_count)
        optimizer = keras.optimizers.AdamW(schedule, 0.05)

        @tf.function(autograph=False)
        def train_step(images: tf.Tensor, labels: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(self._compute_loss(labels, model(images, training=True)[1]))
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

        random, max_shift = np.random.RandomState(0), geometry.shorter_side // 14
        for step in TransientProgressBar(range(step_count), "Training the classifier"):
            indices = get_shuffled_indices(1, step * BATCH_SIZE, BATCH_SIZE, count)
            images, labels = self.data.get_examples(self._train_indices[indices])
            y, x = random.randint(0, 2 * max_shift + 1, 2)
            images = np.pad(images, [(0, 0), *[(max_shift, max_shift)] * 2, (0, 0)], "edge")
            images = images[:, y : y + height, x : x + width]
            if not labels.shape[1]:
                if height != width:  # The shape would give the rotation away.
                    images = tf.image.resize(images, _get_input_shape(geometry), antialias=True)
                parts = enumerate(np.split(images, ROTATION_COUNT))
                images = np.concatenate([np.rot90(part, k, (1, 2)) for k, part in parts])
                labels = np.eye(ROTATION_COUNT, dtype="f4").repeat(BATCH_SIZE // ROTATION_COUNT, 0)
            train_step(images, labels)
        return {name: weight.numpy() for name, weight in self._weights.items()}
