"""The tf.data pipeline from the cache to the training step."""

import numpy as np
import tensorflow as tf

from csagan_tf.config import Config
from csagan_tf.data.balancing import EpochSampler
from csagan_tf.data.cache import CachedDataset

INDEX_CHUNK_SIZE = 16_384  # Examples whose indices one Python call computes.
PREFETCH_BATCHES = 8


def create_dataset(
    data: CachedDataset, config: Config, first_step: int = 0, shard: tuple[int, int] = (0, 1)
) -> tf.data.Dataset:
    """Return endless `(uint8 images, float32 labels)`, starting at the batch of `first_step`.

    With `shard=(i, n)`, each global batch is split into `n` parts and only part `i` is read.
    """
    sampler = EpochSampler(data, config.seed, config.balance, config.warp)
    size = config.batch_size // shard[1]
    offset, chunk_steps = shard[0] * size, max(INDEX_CHUNK_SIZE // config.batch_size, 1)
    combinations = tf.constant(data.labels.combinations)
    with tf.device("CPU"):  # A memory-mapped tensor, which may be larger than the RAM.
        pixels = tf.raw_ops.ImmutableConst(
            dtype=tf.uint8, shape=data.images.shape, memory_region_name=str(data.images.filename)
        )

    def compute_indices(step: np.int64) -> tuple[np.ndarray, np.ndarray]:
        first, length = int(step) * config.batch_size, chunk_steps * config.batch_size
        indices, _ = sampler.get_indices(first, length)
        indices = indices.reshape(chunk_steps, -1)[:, offset : offset + size]
        return indices, data.rows[indices]

    @tf.autograph.experimental.do_not_convert
    def read_indices(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # NumPy defines the order, which must not change while a stored run can resume.
        chunks = tf.numpy_function(compute_indices, [step], [tf.int64, tf.int32])
        return tuple(tf.ensure_shape(chunk, [chunk_steps, size]) for chunk in chunks)

    @tf.autograph.experimental.do_not_convert
    def gather_batch(indices: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.gather(pixels, indices), tf.cast(tf.gather(combinations, rows), tf.float32)

    def warp_images(step: np.int64, images: np.ndarray) -> np.ndarray:
        return sampler.warp_repeats(int(step) * config.batch_size + offset, images)

    @tf.autograph.experimental.do_not_convert
    def warp_batch(step: tf.Tensor, batch: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, ...]:
        images = tf.numpy_function(warp_images, [step, batch[0]], tf.uint8)
        return tf.ensure_shape(images, batch[0].shape), batch[1]

    indices = tf.data.Dataset.counter(first_step, chunk_steps).map(read_indices).prefetch(1)
    batches = indices.unbatch().map(gather_batch)
    if sampler.has_warps:
        batches = batches.enumerate(first_step).map(warp_batch)
    return batches.prefetch(PREFETCH_BATCHES)
