"""The EMA generator: an exponential moving average of the weights, with its own statistics."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.labels import Labels
from csagan_tf.models.calibration import CALIBRATION_EXAMPLES, Calibrator
from csagan_tf.models.generators import Generator

MAX_HALF_LIFE = 5000.0  # Steps.


def compute_decay(step: tf.Tensor, rampup: float) -> tf.Tensor:
    """Return the decay whose half-life is the fraction `rampup` of the steps so far."""
    half_life = tf.clip_by_value(rampup * tf.cast(step, tf.float32), 1e-6, MAX_HALF_LIFE)
    return 0.5 ** (1 / half_life)


def update_averages(pairs: list[tuple[keras.Variable, keras.Variable]], decay: tf.Tensor) -> None:
    for average, weight in pairs:
        average.assign_sub((1 - decay) * (average.value - weight.value))


class GeneratorEMA:
    """Keeps `averaged` the moving average of `trained`, and calibrates it when it is read."""

    def __init__(
        self, averaged: Generator, trained: Generator, rampup: float, batch_size: int
    ) -> None:
        self._averaged, self._rampup, self.calibrated_step = averaged, rampup, 0
        pairs = list(zip(averaged.weights, trained.weights, strict=True))
        self._trainable_pairs = [pair for pair in pairs if pair[1].trainable]
        self._sources = {
            name: weight if weight.trainable else trained.get_named_weights()[name]
            for name, weight in averaged.get_named_weights().items()
        }
        self._calibrator = Calibrator(averaged, batch_size)
        self._label_sample: np.ndarray | None = None
        # A user's own loop over `train_step` shows its labels in no other way.
        rows = tf.zeros([CALIBRATION_EXAMPLES, averaged.geometry.num_labels])
        self._recent = tf.Variable(rows, trainable=False)
        self._recent_count = tf.Variable(0, trainable=False, dtype=tf.int64)

    def set_label_distribution(self, labels: Labels) -> None:
        """Calibrate for data with these labels from now on."""
        self._label_sample = labels.sample_stratified(CALIBRATION_EXAMPLES)

    def update_weights(self, step: tf.Tensor, labels: tf.Tensor) -> None:
        update_averages(self._trainable_pairs, compute_decay(step, self._rampup))
        if self._label_sample is None:
            self._recent.assign(tf.concat([labels, self._recent], 0)[:CALIBRATION_EXAMPLES])
            self._recent_count.assign_add(tf.shape(labels, tf.int64)[0])

    def get_calibration_labels(self) -> np.ndarray:
        if self._label_sample is None:
            return self._recent.numpy()[: max(self._recent_count.numpy(), 1)]
        return self._label_sample

    def get_uncalibrated_weights(self) -> dict[str, keras.Variable]:
        """Return what calibration starts from: the averages, and the trained generator's state."""
        return self._sources

    def update_statistics(self, step: int, conditions: Any = None, eager: bool = False) -> None:
        """The result depends only on the two generators' weights and on the labels."""
        if conditions is None and step == self.calibrated_step:
            return
        conditions = self.get_calibration_labels() if conditions is None else np.asarray(conditions)
        for name, weight in self._averaged.get_named_weights().items():
            if weight is not self._sources[name]:
                weight.assign(self._sources[name].numpy())
        self._calibrator.update_statistics(conditions, eager)
        self.calibrated_step = step
