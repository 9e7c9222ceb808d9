"""Random numbers that follow from a seed and a position, so no random state is ever saved."""

import enum

import tensorflow as tf

PHILOX = 1  # Named, because XLA would otherwise pick another generator on some devices.


class Stream(enum.IntEnum):
    """Independent sequences of one seed. Stored runs and exports depend on these values."""

    NOISE = 0
    MIRROR = 1
    AUGMENT_REAL = 2
    AUGMENT_FAKE = 3
    SAMPLE_NOISE = 4
    SAMPLE_LABELS = 5
    DROPOUT_REAL = 6
    DROPOUT_FAKE = 7
    SWITCH = 8
    GRADIENT_PENALTY = 9


def sample_uniform(
    seed: tf.Tensor, stream: Stream, first: tf.Tensor, count: tf.Tensor, width: int
) -> tf.Tensor:
    """Return rows `first` to `first + count` of an endless table of numbers between 0 and 1."""
    blocks = -(-width // 4)  # Philox gives four numbers for each value of its counter.
    counter = tf.stack([tf.cast(first, tf.int64) * blocks, tf.constant(stream, tf.int64)])
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[count, 4 * blocks],
        key=tf.cast(tf.cast([seed], tf.int64), tf.uint64),
        counter=tf.cast(counter, tf.uint64),
        alg=PHILOX,
        dtype=tf.uint32,
    )
    top_bits = tf.bitwise.right_shift(bits[:, :width], tf.constant(9, tf.uint32))
    return (tf.cast(top_bits, tf.float32) + 0.5) / 2**23


def sample_normal(
    seed: tf.Tensor, stream: Stream, first: tf.Tensor, count: tf.Tensor, width: int
) -> tf.Tensor:
    """Like `uniform`, with standard normal numbers (Box and Muller)."""
    radius, angle = tf.split(sample_uniform(seed, stream, first, count, 2 * width), 2, axis=1)
    return tf.sqrt(-2 * tf.math.log(radius)) * tf.cos(6.283185307179586 * angle)
