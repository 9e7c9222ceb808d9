"""Full float32 arithmetic, so that a score doesn't depend on the GPU or the dtype policy."""

import contextlib
from collections.abc import Iterator

import keras
import tensorflow as tf


@contextlib.contextmanager
def use_full_float32() -> Iterator[None]:
    """Turn off TensorFloat-32 and any global mixed precision, and restore both afterwards."""
    uses_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    policy = keras.config.dtype_policy()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)
        tf.config.experimental.enable_tensor_float_32_execution(uses_tf32)
