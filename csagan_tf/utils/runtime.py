"""Process settings that must be made before TensorFlow starts."""

import contextlib
import ctypes
import gc
import importlib
import os
import platform
import sys
from collections.abc import Iterator

from csagan_tf.errors import on_command_line

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def set_tensorflow_defaults() -> None:
    """Set defaults for the environment variables that TensorFlow reads at import."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on AVX2 processors.


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks: otherwise every activation is paged in again at each step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(M_ARENA_MAX, 1)


def limit_threads_per_op() -> None:
    """Give each op of a command half of the cores, unless `TF_NUM_INTRAOP_THREADS` is set.

    A step of small ops then runs two of them at once, which is faster than splitting each.
    """
    if on_command_line.get() and "tensorflow" not in sys.modules:
        thread_count = max((os.process_cpu_count() or 1) // 2, 1)
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(thread_count))


def start_tensorflow() -> None:
    """Import TensorFlow, and suppress its native start-up messages.

    A command also tunes the allocator and the garbage collector, since it owns the process.
    """
    if "tensorflow" in sys.modules:
        return
    from csagan_tf.utils import memory

    memory.check_import()
    if is_command := on_command_line.get():
        keep_freed_memory()
        os.environ["KERAS_BACKEND"] = "tensorflow"
        gc.disable()  # The import makes millions of objects and frees none.
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Lets `sample` run beside `train`.
    with suppress_native_stderr():
        tf = importlib.import_module("tensorflow")
        tf.config.list_physical_devices()
    if is_command:
        gc.freeze()
        gc.enable()
        tf.get_logger().setLevel("ERROR")


@contextlib.contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard native writes to standard error, unless `TF_CPP_MIN_LOG_LEVEL` enables the log."""
    sys.stderr.flush()
    saved_stderr = os.dup(2)
    with open(os.devnull, "wb") as sink:
        if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3":
            os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved_stderr, 2)
            os.close(saved_stderr)
