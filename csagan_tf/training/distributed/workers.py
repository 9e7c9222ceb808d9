"""Several machines in one run. Only the chief reads and writes the run directory."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.errors import TrainingError
from csagan_tf.training.distributed.cluster import ClusterRole

WORKER_LOST_MESSAGE = "Another worker has stopped. Start them all again to resume."
TIMEOUT_SECONDS = 120  # Seconds that a worker waits for the others once training is under way.


@contextlib.contextmanager
def translate_collective_errors() -> Iterator[None]:
    """Report a broken connection to another worker as a `TrainingError`."""
    try:
        yield
    except tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError:
        raise TrainingError(WORKER_LOST_MESSAGE) from None


class Workers:
    """What the workers must agree on. With one worker, each method is trivial."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self._strategy = strategy
        self.is_distributed = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.is_chief = ClusterRole.from_environment().is_chief
        self._sum = translate_collective_errors()(tf.function(self._all_reduce, autograph=False))
        self._last_heartbeat, self._done = 0.0, threading.Event()
        self._watcher = threading.Thread(target=self._watch_heartbeat, daemon=True)

    def _all_reduce(self, values: list[tf.Tensor]) -> list[tf.Tensor]:
        def add_values(*values: tf.Tensor) -> list[tf.Tensor]:
            context = tf.distribute.get_replica_context()
            first = (
                context.replica_id_in_sync_group % len(self._strategy.extended.worker_devices) == 0
            )
            return [
                context.all_reduce("sum", value * tf.cast(first, value.dtype)) for value in values
            ]

        return list(
            self._strategy.experimental_local_results(self._strategy.run(add_values, values))[0]
        )

    def broadcast_arrays(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the chief's `arrays` on every worker."""
        if not self.is_distributed:
            return list(arrays)
        return [
            value.numpy()
            for value in self._sum([tf.constant(a * a.dtype.type(self.is_chief)) for a in arrays])
        ]

    def broadcast_variables(self, weights: Sequence[keras.Variable]) -> None:
        if self.is_distributed:
            for weight, value in zip(
                weights,
                self.broadcast_arrays([np.asarray(w.numpy()) for w in weights]),
                strict=True,
            ):
                weight.assign(value)

    def reduce_any(self, flag: bool) -> bool:
        """Return the logical OR of `flag` over all workers. Every worker must call it."""
        return bool(self._sum([tf.constant(float(flag))])[0] > 0) if self.is_distributed else flag

    def record_heartbeat(self) -> None:
        self._last_heartbeat = time.monotonic()
        if self.is_distributed and self._watcher.ident is None:
            self._watcher.start()

    def close(self) -> None:
        self._done.set()
        if self._watcher.is_alive():
            self._watcher.join()

    def _watch_heartbeat(self) -> None:
        """End the process if it is stuck in a collective that a dead worker will never join."""
        while time.monotonic() - self._last_heartbeat < TIMEOUT_SECONDS:
            if self._done.wait(1):
                return
        print(f"Error: {WORKER_LOST_MESSAGE}", file=sys.stderr, flush=True)
        os._exit(1)
