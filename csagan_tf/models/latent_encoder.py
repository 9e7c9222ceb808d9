"""The latent encoder, which gives z a fixed meaning: the features of the image to generate.

In training, z is a real image's encoding plus noise, as in Instance-Conditioned GAN (Casanova et
al., 2021). Encodings are whitened, so sampling still draws z from a standard normal. Since any two
encoders read the same features, a generator transfers to other data by a linear map of z.
"""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM, Geometry
from csagan_tf.models.batch import get_colors
from csagan_tf.models.whitening import fit_whitening, get_covariates, make_thumbnails
from csagan_tf.pretrained.efficientnet import FEATURE_LEVELS

FIRST_MAP = 1  # Of the backbone's maps. The one before it holds little but colour.
POOLED_WIDTH = sum(channels for _, channels in list(FEATURE_LEVELS.values())[FIRST_MAP:])
THUMBNAIL_SIZE = 8
THUMBNAIL_VARIANCE = 200.0  # In total, where each pooled channel has 1.


class Examples(NamedTuple):
    """Real images, as the latent encoder reads them."""

    features: np.ndarray  # [N,D]
    labels: np.ndarray  # [N,K]


def pool_maps(maps: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reduce_mean(tf.cast(x, tf.float32), [1, 2]) for x in maps[FIRST_MAP:]], 1)


def extract_features(images: tf.Tensor, maps: Sequence[tf.Tensor]) -> tf.Tensor:
    """Return `[N,D]`: the channel means of the backbone's `maps`, and an RGB thumbnail."""
    thumbnails = make_thumbnails(get_colors(images), THUMBNAIL_SIZE) * tf.ones(3)
    return tf.concat([pool_maps(maps), tf.reshape(thumbnails, [-1, 3 * THUMBNAIL_SIZE**2])], 1)


class LatentEncoder(keras.layers.Layer):
    """Maps `extract_features` to the whitened components that the labels don't explain."""

    def __init__(self, geometry: Geometry, conditional: bool) -> None:
        super().__init__(dtype="float32", name="encoder")
        width = POOLED_WIDTH + 3 * THUMBNAIL_SIZE**2 + geometry.num_labels * conditional + 1
        self.kernel = self.add_weight((width, LATENT_DIM), "zeros", name="kernel", trainable=False)
        self.stds = self.add_weight((LATENT_DIM,), "zeros", name="stds", trainable=False)
        self.conditional, self.built = conditional, True

    def adapt(self, features: np.ndarray, labels: tf.Tensor) -> None:
        """Fit the components to the `features` of real images."""
        stds = features.std(0)
        stds[:POOLED_WIDTH] += 0.1 * stds[:POOLED_WIDTH].mean()
        stds[POOLED_WIDTH:] = np.linalg.norm(stds[POOLED_WIDTH:]) / THUMBNAIL_VARIANCE**0.5
        stds = np.maximum(stds, 1e-3)
        covariates = get_covariates(labels, self.conditional).numpy()
        kernel, component_stds = fit_whitening(features / stds, covariates)
        kernel[: len(stds)] /= stds[:, None]
        self.kernel.assign(kernel)
        self.stds.assign(component_stds)

    def project_features(self, features: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return (
            tf.concat([features, get_covariates(labels, self.conditional)], 1) @ self.kernel.value
        )

    def encode_features(self, features: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Return encodings `[N,128]`, each scaled to the typical length of normal noise."""
        rank = tf.reduce_sum(tf.sign(self.stds.value))
        return tf.math.l2_normalize(self.project_features(features, labels), 1) * tf.sqrt(rank)

    def compute_latents(
        self, features: tf.Tensor, labels: tf.Tensor, noise: tf.Tensor, noise_std: float
    ) -> tf.Tensor:
        """Mix encodings with `noise`, which alone fills the components that a small set lacks."""
        fraction = tf.where(self.stds.value > 0, noise_std, 1.0)
        return tf.sqrt(1 - fraction**2) * self.encode_features(features, labels) + fraction * noise

    def compute_error(self, features: tf.Tensor, labels: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
        """Return the mean squared error of generated images' components against their `z`.

        Each component is weighted by its standard deviation, since the last ones are mostly noise.
        """
        errors = tf.reduce_mean(tf.square(self.project_features(features, labels) - z), 0)
        weights = tf.math.divide_no_nan(self.stds.value, tf.reduce_sum(self.stds.value))
        return tf.reduce_sum(errors * weights)
