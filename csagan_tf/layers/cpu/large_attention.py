"""Attention one image at a time, for maps so large that a batch of them overflows a CPU's cache."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


@tf.custom_gradient
def attend_with_recomputation(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor) -> Any:
    """`softmax(query @ key.T) @ value`, storing no map: the backward pass recomputes each."""

    def compute_forward(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits = tf.matmul(q, k, transpose_b=True)
        max_logits = tf.reduce_max(logits, 1, keepdims=True)
        p = tf.nn.softmax(logits)
        return p @ v, max_logits - tf.math.log(tf.reduce_max(p, 1, keepdims=True))

    outputs, log_sums = map_examples(compute_forward, (query, key, value), (value.dtype,) * 2)

    def compute_backward(
        q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, d_outputs: tf.Tensor
    ) -> tuple[Any, ...]:
        # The map is `[keys, queries]` here, so that no product reads it across its rows.
        p = tf.exp(tf.matmul(k, q, transpose_b=True))
        d_logits = p * tf.matmul(v, d_outputs, transpose_b=True)
        d_query = tf.transpose(tf.matmul(k[:, :-1], d_logits, transpose_a=True))
        return d_query, d_logits @ q[:, :-1], p @ d_outputs[:, :-1]

    def compute_gradients(d_outputs: tf.Tensor) -> tuple[Any, ...]:
        # The softmax and its gradient each subtract one number for each query. An extra channel
        # on both factors makes the matrix product do that at almost no cost.
        row_sums = tf.reduce_sum(d_outputs * outputs, -1, keepdims=True)
        ones = tf.ones_like(key[..., :1])
        pairs = ((query, -log_sums), (key, ones), (value, ones), (d_outputs, -row_sums))
        return map_examples(
            compute_backward, tuple(tf.concat(p, -1) for p in pairs), (value.dtype,) * 3
        )

    return outputs, compute_gradients


def map_examples(function: Callable[..., Any], inputs: tuple[tf.Tensor, ...], dtypes: Any) -> Any:
    parallel_count = 1 if tf.executing_eagerly() else 2
    return tf.map_fn(
        lambda example: function(*example),
        inputs,
        fn_output_signature=dtypes,
        parallel_iterations=parallel_count,
    )
