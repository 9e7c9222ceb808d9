"""A conditional self-attention GAN (C-SAGAN; Jia and Ma, 2019) in TensorFlow and Keras."""

import importlib
from typing import TYPE_CHECKING, Any

from csagan_tf.utils.runtime import set_tensorflow_defaults

if TYPE_CHECKING:
    from csagan_tf.api import Model, augment, compare, evaluate, load, train

__all__ = ["Model", "augment", "compare", "evaluate", "load", "train"]
__version__ = "0.3.0.dev0"

set_tensorflow_defaults()


def __getattr__(name: str) -> Any:
    """Import the library when it is first used, so that help and the layers don't wait for it."""
    if name not in __all__:
        raise AttributeError(f"module 'csagan_tf' has no attribute {name!r}")
    return getattr(importlib.import_module("csagan_tf.api"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
