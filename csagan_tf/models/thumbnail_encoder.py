"""Anchors: examples whose z encodes a real thumbnail, which the generator must reconstruct.

They give the paper's pixel L1 a meaningful target. Every training image must then be reachable,
so a small class can't collapse to one image.
"""

import keras
import tensorflow as tf

from csagan_tf.config import LATENT_DIM, Geometry
from csagan_tf.models import losses, whitening
from csagan_tf.models.batch import Batch

THUMBNAIL_SIZE = 16  # Small, so that neither z nor the loss holds an image's detail.
ANCHOR_INTERVAL = 4  # One example in this many is an anchor. The others take noise.


def _make_thumbnails(images: tf.Tensor) -> tf.Tensor:
    thumbnails = whitening.make_thumbnails(images, THUMBNAIL_SIZE)
    return tf.reshape(thumbnails, [-1, THUMBNAIL_SIZE**2 * images.shape[3]])


def _get_anchor_mask(batch: Batch) -> tf.Tensor:
    return (batch.global_indices % ANCHOR_INTERVAL == 0)[:, None]


class ThumbnailEncoder(keras.layers.Layer):
    """Maps a thumbnail to the whitened principal components that its labels don't explain."""

    def __init__(self, geometry: Geometry, conditional: bool) -> None:
        super().__init__(dtype="float32", name="anchors")
        width = THUMBNAIL_SIZE**2 * geometry.channels + geometry.num_labels * conditional + 1
        self.kernel = self.add_weight((width, LATENT_DIM), "zeros", name="encoder", trainable=False)
        self.conditional, self.built = conditional, True

    def adapt(self, images: tf.Tensor, labels: tf.Tensor) -> None:
        """Fit the components to real `images`, floats from -1 to 1."""
        inputs = _make_thumbnails(images), whitening.get_covariates(labels, self.conditional)
        self.kernel.assign(whitening.fit_whitening(*(x.numpy() for x in inputs))[0])

    def substitute_latents(self, z: tf.Tensor, batch: Batch) -> tf.Tensor:
        """Return `z` with the anchors' encodings, each scaled to the typical norm of noise."""
        covariates = whitening.get_covariates(batch.labels, self.conditional)
        inputs = tf.concat([_make_thumbnails(batch.images), covariates], 1)
        # A tiny set has fewer components than z has values. Noise fills the rest.
        is_fitted = tf.reduce_any(self.kernel.value != 0, 0)
        encodings = tf.math.l2_normalize(tf.where(is_fitted, inputs @ self.kernel.value, z), 1)
        return tf.where(_get_anchor_mask(batch), encodings * LATENT_DIM**0.5, z)

    def compute_error(self, fake: tf.Tensor, batch: Batch) -> tf.Tensor:
        """Return the mean L1 distance between the anchors' generated and real thumbnails."""
        mask = tf.cast(_get_anchor_mask(batch), tf.float32)
        thumbnails = (mask * _make_thumbnails(images) for images in (fake, batch.images))
        return ANCHOR_INTERVAL * losses.compute_pixel_l1(*thumbnails)
