"""Whether a graph may use the forms of convolution and attention that suit this CPU."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import tensorflow as tf

type AttentionFunction = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]
attention_override = contextvars.ContextVar[AttentionFunction | None](
    "attention_override", default=None
)


@contextlib.contextmanager
def use_portable_ops(attend: AttentionFunction) -> Iterator[None]:
    """Trace plain convolutions, and large attention maps by `attend`, whatever this machine is."""
    token = attention_override.set(attend)
    try:
        yield
    finally:
        attention_override.reset(token)


def can_use_cpu_kernels(x: tf.Tensor) -> bool:
    return x.dtype == tf.float32 and not (
        attention_override.get() or tf.config.get_visible_devices("GPU")
    )
