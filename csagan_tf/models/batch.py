"""One step's examples in the form that the networks take, with that step's random numbers."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from csagan_tf.config import Geometry
from csagan_tf.errors import UserError
from csagan_tf.models import randomness
from csagan_tf.models.randomness import Stream
from csagan_tf.utils.transparency import has_alpha

ROWS_PER_STEP = 2**20  # In each random stream.
NO_WEIGHTS = (
    "The GAN takes no `class_weight` or `sample_weight`: its batch norm would still follow the "
    "unweighted data. To emphasise some examples, repeat them."
)


def unpack_batch(data: Any, geometry: Geometry) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the images `[N,H,W,C]` of one of Keras's batches, and its labels `[N,K]`."""
    images, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
    if weights is not None:
        raise UserError(NO_WEIGHTS)
    images = tf.convert_to_tensor(images)
    if images.shape.rank in (3, None) and geometry.channels == 1:
        dimensions = [tf.shape(images)[axis] for axis in range(3)]
        images = tf.reshape(images, [*dimensions, 1])
    if not images.shape.is_compatible_with(shape := [None, *geometry.shape]):
        raise UserError(f"A batch of images must have shape {shape}. Received: {images.shape}")
    return tf.ensure_shape(images, shape), encode_labels(labels, tf.shape(images)[0], geometry)


def encode_labels(labels: Any, count: tf.Tensor, geometry: Geometry) -> tf.Tensor:
    """Return float32 `[N,K]` for such rows, for class numbers, or for no labels at all."""
    width = geometry.num_labels
    if labels is None and width:
        raise UserError(f"`y` is required, since the GAN has {width} labels. Received: None")
    labels = tf.zeros([count, 0]) if labels is None else tf.convert_to_tensor(labels)
    if labels.dtype == tf.string:
        raise UserError("`y` must hold numbers, and `label_names` their names. Received: strings")
    if labels.shape.rank in (1, None):
        labels = labels[:, None] if labels.shape.rank else tf.reshape(labels, [count, -1])

    def encode_one_hot() -> tf.Tensor:
        return tf.one_hot(tf.cast(labels[:, 0], tf.int32), width)

    if width > 1 and labels.shape[1:] == [1]:
        labels = encode_one_hot()
    elif width > 1 and labels.shape[1:].as_list() == [None]:
        # After batches of both forms, Keras traces one function for either.
        floats = tf.cast(labels, tf.float32)
        labels = tf.cond(tf.shape(labels)[1] == 1, encode_one_hot, lambda: floats)
    if not labels.shape.is_compatible_with([None, width]):
        raise UserError(
            f"Labels must be class numbers [N], or 0 and 1 [N,{width}]. Received: {labels.shape}"
        )
    return tf.ensure_shape(tf.cast(labels, tf.float32), [None, width])


def normalize_images(images: tf.Tensor) -> tf.Tensor:
    """Return uint8 images, or floats from -1 to 1, in the form that every loss reads.

    That is float32 from -1 to 1. In RGBA, alpha is from 0 to 1 and premultiplies the colours. So an
    invisible colour has no effect, zero is transparent, and RGB alone is the image on mid-grey.
    """
    images = tf.convert_to_tensor(images)
    floats = tf.cast(images, tf.float32)
    floats = floats / 127.5 - 1 if images.dtype == tf.uint8 else floats
    if not has_alpha(images):
        return floats
    alpha = (floats[..., 3:] + 1) / 2
    return tf.concat([floats[..., :3] * alpha, alpha], -1)


def get_colors(images: tf.Tensor) -> tf.Tensor:
    """Return the result of `normalize_images` as a pretrained network takes it, without alpha."""
    return images[..., :3] if has_alpha(images) else images


@dataclasses.dataclass(frozen=True)
class Batch:
    """This replica's part of a step's examples."""

    images: tf.Tensor  # [N,H,W,C], from `normalize_images`.
    labels: tf.Tensor  # float32 [N,K]
    g_labels: tf.Tensor  # The generator's: `labels`, unless `Switches` has changed some.
    d_labels: tf.Tensor  # The discriminators', for the real and the generated image alike.
    seed: int
    step: tf.Tensor
    z: tf.Tensor | None = None  # The generator's input, once it is sampled.

    @classmethod
    def from_data(
        cls, data: Any, geometry: Geometry, seed: int, step: tf.Tensor, mirror: bool
    ) -> Batch:
        images, labels = unpack_batch(data, geometry)
        batch = cls(normalize_images(images), labels, labels, labels, seed, step)
        if not mirror:
            return batch
        flip = batch.sample_uniform(Stream.MIRROR, 1)[..., None, None] < 0.5
        mirrored = tf.where(flip, tf.reverse(batch.images, [2]), batch.images)
        return dataclasses.replace(batch, images=mirrored)

    def sample_uniform(self, stream: Stream, width: int) -> tf.Tensor:
        """Return `width` numbers from 0 to 1 for each example."""
        return randomness.sample_uniform(self.seed, stream, *self._get_stream_range(), width)

    def sample_normal(self, stream: Stream, width: int) -> tf.Tensor:
        return randomness.sample_normal(self.seed, stream, *self._get_stream_range(), width)

    @property
    def global_indices(self) -> tf.Tensor:
        """Each example's index in the global batch, over all replicas."""
        first, count = self._get_stream_range()
        return tf.cast(first % ROWS_PER_STEP, tf.int32) + tf.range(count)

    def _get_stream_range(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Return where these examples begin in each random stream, and how many they are."""
        count = keras.ops.shape(self.images)[0]
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return self.step * ROWS_PER_STEP + tf.cast(replica * count, tf.int64), count
