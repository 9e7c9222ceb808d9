"""Ctrl-C, SIGTERM and a closed terminal, deferred until the run is saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield the signals that have arrived. On leaving, act on the first as Python would have.

    Signals reach the main thread only, so in any other the list stays empty.
    """
    received: list[int] = []
    names = ("SIGINT", "SIGTERM", "SIGHUP") * (
        threading.current_thread() is threading.main_thread()
    )
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in numbers
        # A handler from outside Python couldn't be restored, and nohup ignores SIGHUP.
        if signal.getsignal(number) is not None
        and (number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        if callable(handler := previous[received[0]]):
            handler(received[0], None)
        raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
