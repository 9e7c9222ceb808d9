"""Progress bars that start no thread or process."""

import sys
import threading
from typing import Any

from tqdm import tqdm


class ProgressBar(tqdm):
    monitor_interval = 0  # Otherwise tqdm starts a thread that never ends.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.setdefault("mininterval", 0.1 if sys.stderr.isatty() else 10)  # Limits log size.
        super().__init__(*arguments, **options)


# tqdm's default is a multiprocessing lock, which starts a resource tracker process.
ProgressBar.set_lock(threading.RLock())


class TransientProgressBar(ProgressBar):
    """A bar that appears after one second, and is erased when it closes."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | dict(leave=False, delay=1))
