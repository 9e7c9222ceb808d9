"""One call of `train`: resolve the run, lock its directory, and train it."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any

from csagan_tf.runs import rollback, run_directory
from csagan_tf.runs.run_directory import Run
from csagan_tf.snapshot import Snapshot
from csagan_tf.training import run_setup
from csagan_tf.training.distributed.cluster import ClusterRole
from csagan_tf.utils import memory, runtime

if TYPE_CHECKING:
    from csagan_tf.training.distributed.devices import Devices


def launch_training(request: run_setup.TrainRequest, callbacks: Any = None) -> tuple[Run, Snapshot]:
    """Return the run, and its generator at the last step."""
    path, role = request.path, ClusterRole.from_environment()
    run_directory.validate_run_directory(path)
    is_new = not Run.exists(path)
    # The rows of `fast` have small ops. A run from before them keeps its threads, and its rounding.
    if request.preset == "fast" if is_new else Run.open(path).config.preset_row:
        runtime.limit_threads_per_op()
    # Workers can only join before TensorFlow's first op, and some readers run ops.
    devices = _find_devices() if role.worker_count > 1 else None
    run, data = run_setup.resolve_run(request)
    with run_directory.lock_run_directory(path) if role.is_chief else contextlib.nullcontext():
        if is_new and Run.exists(path):  # Another trainer created it while the data was read.
            run, data = run_setup.resolve_run(request)
        devices = devices or _find_devices()
        if not devices.capabilities and role.worker_count == 1:
            memory.check_training(run.config, run.geometry)
        from csagan_tf.training.trainer import Trainer

        options = request.options
        if options.is_rollback and rollback.is_repeated(run, options.checkpoint):
            options = dataclasses.replace(options, checkpoint="latest")
        trainer = Trainer(run, data, options, devices)
        trainer.run_training(callbacks)
        return run, trainer.get_snapshot()


def _find_devices() -> Devices:
    runtime.start_tensorflow()
    from csagan_tf.training.distributed.devices import Devices

    return Devices.from_environment()
