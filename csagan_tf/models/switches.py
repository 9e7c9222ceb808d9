"""Switches: generated examples with one label changed, in which that label must show.

Real labels are correlated: a smile comes with high cheekbones. A generator that only receives real
label vectors reads the smile from any of them, so changing one alone has little effect. Where two
such labels disagree, only one can show. The more separable label is switched more often, and wins.
"""

import dataclasses

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.labels import Labels
from csagan_tf.models.batch import Batch
from csagan_tf.models.randomness import Stream

THUMBNAIL_SIZE = 16  # At which separability is measured.
EXAMPLES_PER_COMPONENT = 8
SAMPLING_EXPONENT = 2  # A label that is twice as separable is switched 2**2 times as often.


def estimate_separability(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, from 0 to 1, how visible each label is in `images`, apart from the other labels.

    That is the fraction of its variance that a linear fit to the pixels explains, beyond chance,
    times the fraction that the labels with a better fit don't explain.
    """
    pixels = images.reshape(len(images), -1).astype(np.float64)
    axes = np.linalg.svd(pixels - pixels.mean(0), full_matrices=False).U
    axes = axes[:, : len(images) // EXAMPLES_PER_COMPONENT]
    centred = rows - rows.mean(0, dtype=np.float64)
    units = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    chance = axes.shape[1] / len(images)
    explained = ((np.square(axes.T @ units).sum(0) - chance) / (1 - chance)).clip(0)
    order = np.argsort(-explained, kind="stable")[: len(images)]
    unexplained = np.zeros_like(explained)
    unexplained[order] = np.diag(np.linalg.qr(units[:, order]).R) ** 2
    return explained * unexplained


class Switches(keras.layers.Layer):  # Keras's files are keyed by this class's name.
    """Changes at most one label in every other example."""

    def __init__(self, num_labels: int) -> None:
        super().__init__(dtype="float32", name="switches")
        fixed = dict(shape=(num_labels,), initializer="zeros", trainable=False)
        self.probabilities = self.add_weight(name="chances", **fixed)
        # The values of a category have one group number, and each attribute has its own.
        self.groups = self.add_weight(name="groups", **fixed)
        self.frequencies = self.add_weight(name="frequencies", **fixed)
        self.built = True

    def adapt(self, labels: Labels, images: tf.Tensor, rows: np.ndarray, encodes: bool) -> None:
        """Fit to all the data's `labels`, and to some real `images` with their `rows`.

        If z `encodes` a real image, a small class only ever receives a few values of z. Examples
        are then switched to it, with the probability by which it falls short of an equal class.
        """
        if labels.is_multiclass:
            probabilities = np.maximum(1 / len(labels.names) - labels.frequencies, 0) * encodes
        else:
            thumbnails = tf.image.resize(images, (THUMBNAIL_SIZE,) * 2, "area").numpy()
            odds = estimate_separability(thumbnails, rows) ** SAMPLING_EXPONENT
            probabilities = odds / (odds.sum() or 1)
            indices = range(len(labels.names))
            self.groups.assign([min([k, *labels.get_exclusive_indices(k)]) for k in indices])
        self.probabilities.assign(probabilities)
        self.frequencies.assign(labels.frequencies)

    def switch_labels(self, batch: Batch) -> Batch:
        """Toggle an attribute, or set a category's value and clear its other values."""
        thresholds = tf.cumsum(self.probabilities.value)
        below = tf.cast(batch.sample_uniform(Stream.SWITCH, 1) < thresholds, tf.float32)
        selected = below - tf.pad(below[:, :-1], [(0, 0), (1, 0)])
        selected *= tf.cast(batch.global_indices % 2, tf.float32)[:, None]
        group = tf.reduce_sum(selected * (self.groups.value + 1), 1, keepdims=True) - 1
        in_group = self.groups.value == group
        is_attribute = tf.reduce_sum(tf.cast(in_group, tf.int32), 1, keepdims=True) == 1
        switched = tf.where(is_attribute, 1 - batch.labels, selected)
        g_labels = tf.where(in_group, switched, batch.labels)
        # No real image may have these labels, and a discriminator would reject them for that.
        is_changed = tf.reduce_any(g_labels != batch.labels, 1, keepdims=True)
        d_labels = tf.where(is_changed, self.frequencies.value, batch.labels)
        return dataclasses.replace(batch, g_labels=g_labels, d_labels=d_labels)
