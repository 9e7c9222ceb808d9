"""`softmax(query @ key.T) @ value`, in the form that suits the device and the size of the map."""

import tensorflow as tf

from csagan_tf.layers.cpu import large_attention, portability

LARGE_MAP = 2**18  # From this many weights an image, a batch of maps no longer fits in cache.


def compute_attention_weights(query: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """Return `[N, queries, keys]`. The logits are unscaled, and would overflow float16."""
    if query.dtype.size < 4:
        query, key = tf.cast(query, tf.float32), tf.cast(key, tf.float32)
    return tf.nn.softmax(tf.matmul(query, key, transpose_b=True))


def attend_batched(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    return tf.cast(compute_attention_weights(query, key), value.dtype) @ value


def attend_per_example(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    return large_attention.map_examples(attend_batched, (query, key, value), value.dtype)


def compute_attention(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """Return `[N, queries, channels]` by whichever form is faster here."""
    if (query.shape[1] or 0) * (key.shape[1] or 0) < LARGE_MAP:
        return attend_batched(query, key, value)
    if portability.can_use_cpu_kernels(value):
        return large_attention.attend_with_recomputation(query, key, value)
    return (portability.attention_override.get() or attend_batched)(query, key, value)
