"""Differentiable augmentation of all that the discriminator sees (Zhao et al., 2020).

Each change is skipped for some images. That keeps the whole invertible as a map between
distributions, so the generator gains nothing by imitating it (Karras et al., 2020).
"""

import numpy as np
import tensorflow as tf

from csagan_tf.config import AugmentationConfig
from csagan_tf.models.batch import Batch
from csagan_tf.models.randomness import Stream
from csagan_tf.utils.transparency import has_alpha

RANDOM_VALUE_COUNT = 10  # Uniform numbers that one image needs.
MIN_COLOR_STRENGTH = 0.4  # Of each colour change, at `gentle=1`.


def augment_batch(
    images: tf.Tensor, batch: Batch, stream: Stream, config: AugmentationConfig
) -> tf.Tensor:
    if not config.augment:
        return images
    uniform = batch.sample_uniform(stream, RANDOM_VALUE_COUNT)
    return augment_images(images, uniform, config.augment, config.gentle)


def augment_images(
    images: tf.Tensor, uniform: tf.Tensor, p: float, gentle: float = 0.0
) -> tf.Tensor:
    """Change the colour of `images` `[N,H,W,C]`, translate them and cut out a rectangle.

    Each change has the probability `p`.

    A pretrained network knows only photos. As `gentle` rises to 1, the images look more like them:
    a shift mirrors the edge where it would leave grey, colours change less, and no part is blank.
    """
    enabled = tf.cast(uniform[:, :3] < [p, p, p * (1 - gentle)], tf.float32)
    strength = MIN_COLOR_STRENGTH**gentle
    images = _jitter_colors(images, (uniform[:, 3:6] - 0.5) * enabled[:, 0:1] * strength)
    images = _translate_images(
        images, (uniform[:, 6:8] - 0.5) * enabled[:, 1:2], mirror_edges=gentle > 0
    )
    return _apply_cutout(images, uniform[:, 8:10], enabled[:, 2]) if gentle < 1 else images


def _jitter_colors(images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
    if has_alpha(images):  # The colours are premultiplied, so their offset must be too.
        colors, alpha = tf.split(images, [3, 1], 3)
        offsets = amounts[:, :1, None, None] - amounts[:, 2:, None, None] * tf.reduce_mean(
            colors, [1, 2, 3], keepdims=True
        )
        return tf.concat([_jitter_colors(colors, amounts) - (1 - alpha) * offsets, alpha], 3)
    brightness, saturation, contrast = tf.unstack(amounts[..., None, None], axis=1)
    channels = images.shape[3]
    pixels = tf.reshape(images, [-1, images.shape[1] * images.shape[2], channels])
    mean = tf.reduce_mean(pixels, [1, 2], keepdims=True)
    mixer = (1 + 2 * saturation) * tf.eye(channels) - 2 * saturation / channels
    pixels = pixels @ (mixer * (1 + contrast)) + (brightness - contrast * mean)
    return tf.reshape(pixels, [-1, *images.shape[1:]])


def _translate_images(images: tf.Tensor, amounts: tf.Tensor, mirror_edges: bool) -> tf.Tensor:
    """Move by up to an eighth of each side. Matrix products have a faster gradient than gathers."""
    height, width, channels = images.shape[1:]
    sides = np.array([height, width], np.int32)
    offsets = tf.cast(tf.round(amounts * sides / 4), tf.int32)
    sources = tf.range(max(height, width)) + offsets[..., None]
    if mirror_edges:
        last = sides[:, None] - 1
        sources = last - tf.abs(last - tf.abs(sources))
    rows = tf.one_hot(sources[:, 0, :height], height)
    values = tf.reshape(
        sources[:, 1, :width, None] * channels + tf.range(channels), [-1, width * channels]
    )
    columns = tf.one_hot(values, width * channels)
    moved = tf.matmul(
        rows @ tf.reshape(images, [-1, height, width * channels]), columns, transpose_b=True
    )
    return tf.reshape(moved, [-1, *images.shape[1:]])


def _apply_cutout(images: tf.Tensor, centres: tf.Tensor, enabled: tf.Tensor) -> tf.Tensor:
    height, width = images.shape[1:3]
    positions = (tf.range(max(height, width), dtype=tf.float32) + 0.5) / [[height], [width]]
    near = tf.cast(tf.abs(positions - centres[..., None]) < 0.25, tf.float32)
    blank = (near[:, 0, :height] * enabled[:, None])[:, :, None] * near[:, 1, None, :width]
    return images * (1 - blank[..., None])
