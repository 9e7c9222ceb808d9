"""Fills each `ANY` of a condition from a training row that best matches its other labels.

Only TensorFlow ops are used, so that exports include the completion.
"""

import tensorflow as tf

from csagan_tf.labels import ANY, Labels


def complete_from_uniform(labels: Labels, condition: tf.Tensor, quantiles: tf.Tensor) -> tf.Tensor:
    """Return `[N,K]` for one condition `[K]` and N `quantiles` in [0, 1)."""
    rows, specified = tf.constant(labels.combinations), tf.where(condition != ANY)[:, 0]
    condition = tf.cast(condition, tf.float32)[None]
    # Comparing only the specified columns is much faster on many rows.
    columns = tf.cast(tf.gather(rows, specified, axis=1), tf.float32)
    values = tf.gather(condition, specified, axis=1)
    counts = _accumulate_counts(labels, columns, values, tf.float64)[0]
    indices = tf.searchsorted(counts, tf.cast(quantiles, tf.float64) * counts[-1], side="right")
    return tf.where(condition == ANY, tf.cast(tf.gather(rows, indices), tf.float32), condition)


def complete_from_latents(labels: Labels, conditions: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """Return `[N,K]` for N conditions, using only ops that LiteRT and ONNX have.

    Those runtimes lack Philox, so the quantiles are the low-order bits of two values of `z`. They
    are uniform, the same on every machine, and too small to affect the image.
    """
    if not labels.names:
        return conditions
    digits = 256 * z[:, :2] - tf.floor(256 * z[:, :2])
    quantiles = (tf.floor(4096 * digits[:, :1]) + digits[:, 1:]) / 4096
    return tf.where(conditions == ANY, select_rows(labels, conditions, quantiles), conditions)


def select_rows(labels: Labels, conditions: tf.Tensor, quantiles: tf.Tensor) -> tf.Tensor:
    """Return a best-matching training row for each of `conditions`, at `quantiles` `[N,1]`."""
    if not labels.names:
        return conditions
    rows = tf.constant(labels.combinations, tf.float32)
    counts = tf.cast(_accumulate_counts(labels, rows, conditions, tf.float32), quantiles.dtype)
    ranks = tf.minimum(quantiles * counts[:, -1:], counts[:, -1:] - 1)
    return tf.gather(rows, tf.reduce_sum(tf.cast(counts <= ranks, tf.int32), 1))


def _accumulate_counts(
    labels: Labels, rows: tf.Tensor, conditions: tf.Tensor, dtype: tf.DType
) -> tf.Tensor:
    """Return cumulative image counts `[N,R]` over the `rows` that best match each condition."""
    signs = tf.where(conditions == ANY, 0.0, 2 * conditions - 1)
    agreement = tf.matmul(signs, rows, transpose_b=True)
    is_best = agreement == tf.reduce_max(agreement, 1, keepdims=True)
    return tf.cumsum(tf.constant(labels.counts, dtype) * tf.cast(is_best, dtype), axis=1)
