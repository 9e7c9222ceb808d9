"""A process pool whose workers never import the caller's script, and exit with the pool.

`multiprocessing` either forks, which is unsafe beside TensorFlow, or imports the main script
again. loky leaves two resource trackers running, and threads contend for the GIL.
"""

import contextlib
import operator
import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

MAX_WORKERS = 32
WORKER_SCRIPT = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as w; w.serve_calls()"

type Call = Callable[..., Any]  # `call(function, *arguments)` returns `function(*arguments)`.


class WorkerCrashError(Exception):
    """A worker crashed, or was killed."""


def get_cpu_count() -> int:
    return min(os.process_cpu_count() or 1, MAX_WORKERS)


def _send_value(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve_calls() -> None:
    """Answer calls until the parent closes the pipe or exits. An exception ends the worker."""
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Keeps a library's output out of the responses.
    while True:
        _send_value(operator.call(*pickle.load(sys.stdin.buffer)), responses)


@contextlib.contextmanager
def start_worker() -> Generator[Call]:
    process = subprocess.Popen(
        [sys.executable, "-c", WORKER_SCRIPT, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Only the parent receives Ctrl-C.
    )

    def call_worker(*request: Any) -> Any:
        assert process.stdin and process.stdout
        try:
            _send_value(request, process.stdin)
            return pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            raise WorkerCrashError from None

    try:
        yield call_worker
    finally:
        with contextlib.suppress(OSError), process:
            process.kill()


def map_ordered[Item, Result](
    function: Callable[[Call, Item], Result], items: Iterable[Item], worker_count: int
) -> Generator[Result]:
    """Yield `function(call, item)` for each item. It runs in a thread, and `call` in a worker.

    This process is one of the workers, so work begins while the others start.
    """
    if worker_count == 1:
        yield from (function(operator.call, item) for item in items)
        return
    idle: queue.SimpleQueue[Call] = queue.SimpleQueue()
    idle.put(operator.call)

    def process_item(item: Item) -> Result:
        call = idle.get()
        try:
            return function(call, item)
        finally:
            idle.put(call)

    with contextlib.ExitStack() as stack:
        threads = ThreadPoolExecutor(worker_count)
        stack.callback(threads.shutdown, cancel_futures=True)
        for _ in range(worker_count - 1):
            idle.put(stack.enter_context(start_worker()))
        yield from threads.map(process_item, items, buffersize=4 * worker_count)
