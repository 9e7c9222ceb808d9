"""Termination signals as exceptions, so that `finally` blocks remove partial outputs."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

TERMINATION_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


@contextlib.contextmanager
def raise_on_termination() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGINT, and `SystemExit(128 + number)` on SIGTERM or SIGHUP.

    Later signals are ignored until the block exits, so they can't interrupt its cleanup. Signals
    that are ignored or have a custom handler are left alone. No effect outside the main thread.
    """
    is_terminating = False

    def handle_signal(number: int, _: Any) -> None:
        nonlocal is_terminating
        if not is_terminating:
            is_terminating = True
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in TERMINATION_SIGNALS:
                previous = signal.getsignal(number)
                if previous in (signal.SIG_DFL, signal.default_int_handler):
                    stack.callback(signal.signal, number, previous)
                    signal.signal(number, handle_signal)
        yield
