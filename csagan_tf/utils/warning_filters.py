"""Suppressing a library's warnings about metadata, safely from any thread."""

import contextlib
import threading
import warnings
from collections.abc import Iterator

_lock = threading.RLock()  # Two threads in `catch_warnings` would leave its filter installed.


@contextlib.contextmanager
def suppress_warnings() -> Iterator[None]:
    with _lock, warnings.catch_warnings(action="ignore"):
        yield
