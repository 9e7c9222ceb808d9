"""Checkpoints: one `.npz` of named arrays a step. The zip's checksums detect corruption."""

import contextlib
import errno
import re
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from csagan_tf.errors import TrainingError, UserError, format_option
from csagan_tf.runs.run_directory import Run
from csagan_tf.snapshot import Snapshot
from csagan_tf.utils import outputs

NEWEST_COUNT, OLDER_COUNT = 3, 5  # Retained checkpoints. The older ones span the run.
RUN_ID_KEY, EMA_PREFIX = "mark", "averaged/"
type State = dict[str, np.ndarray]


def list_checkpoints(run_dir: Path) -> list[Path]:
    """Return the run's checkpoints, newest first."""
    paths = (run_dir / "checkpoints").glob("step-*.npz")
    return sorted((p for p in paths if re.fullmatch(r"step-\d{10}\.npz", p.name)), reverse=True)


def get_step(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))


def get_path(run_dir: Path, step: int) -> Path:
    return run_dir / "checkpoints" / f"step-{step:010d}.npz"


def get_best_path(run_dir: Path) -> Path:
    return run_dir / "checkpoints" / "best.npz"


def require_finite(weights: State) -> None:
    for name, weight in weights.items():
        if not np.isfinite(weight).all():
            raise TrainingError(f"The weight {name} is not finite.")


def write_state(path: Path, state: Mapping[str, Any]) -> None:
    """Store arrays or variables. Only one variable at a time is copied to the host."""
    with outputs.open_atomic(path) as file:
        np.savez(file, **state)


def save_checkpoint(run: Run, weights: State) -> None:
    write_state(get_path(run.path, int(weights["step"])), {RUN_ID_KEY: run.run_id, **weights})
    steps = sorted(map(get_step, list_checkpoints(run.path)))
    for step in set(steps).difference(select_retained_steps(steps)):
        # Windows can't delete a file that a reader has open. The next save tries again.
        with contextlib.suppress(PermissionError):
            get_path(run.path, step).unlink()


def save_best(run: Run, step: int, generator: Mapping[str, Any]) -> None:
    weights = {EMA_PREFIX + name: weight for name, weight in generator.items()}
    write_state(get_best_path(run.path), {"step": step, RUN_ID_KEY: run.run_id, **weights})


def select_retained_steps(steps: list[int]) -> list[int]:
    """Return the ascending `steps` to retain. Each removal leaves the smallest gap."""
    retained = [0, *steps]
    while len(retained) > 1 + OLDER_COUNT + NEWEST_COUNT:
        del retained[
            min(
                range(1, len(retained) - NEWEST_COUNT),
                key=lambda i: retained[i + 1] - retained[i - 1],
            )
        ]
    return retained[1:]


def read_state(path: Path, prefix: str | tuple[str, ...] = "") -> State | None:
    """Return the step and the arrays whose names start with `prefix`, or None if corrupt."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            names = (n for n in arrays if n == RUN_ID_KEY or n.startswith(prefix))
            return {name: arrays[name] for name in ["step", *names]}
    except FileNotFoundError:  # The trainer has just replaced it with a newer one.
        return None
    except Exception as error:  # Corruption can raise in zipfile, in zlib or in NumPy's parser.
        if _is_system_error(path, error):
            raise
        print(f"Skipping the corrupt checkpoint {path} ({error}).", file=sys.stderr)
        return None


def _is_system_error(path: Path, error: Exception) -> bool:
    """Whether reading failed for lack of memory or permission, and not from corruption."""
    if isinstance(error, MemoryError):  # A corrupt header can also cause it.
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.EIO)


def load_state(
    run_dir: Path, checkpoint: str = "latest", prefix: str | tuple[str, ...] = ""
) -> State:
    """Return the newest valid checkpoint, the best one, or that of a step."""
    paths = list_checkpoints(run_dir)
    if checkpoint != "latest":
        steps = ", ".join(str(get_step(path)) for path in reversed(paths)) or "none"
        paths = [
            get_best_path(run_dir) if checkpoint == "best" else get_path(run_dir, int(checkpoint))
        ]
        if not paths[0].exists():
            option = format_option("checkpoint", checkpoint)
            raise UserError(f"{run_dir} has no {option}. Its stored steps are: {steps}.")
    for path in paths:
        if state := read_state(path, prefix):
            if str(state.pop(RUN_ID_KEY, "")) != Run.open(run_dir).run_id:
                raise UserError(f"{path} belongs to another run. Move it out of this directory.")
            return state
    raise UserError(f"{run_dir} has no {checkpoint} checkpoint that can be read.")


def load_snapshot(run: Run, checkpoint: str = "latest") -> Snapshot:
    state = load_state(run.path, checkpoint, EMA_PREFIX)
    step = int(state.pop("step"))
    weights = {name.removeprefix(EMA_PREFIX): array for name, array in state.items()}
    return Snapshot(run.config, run.geometry, run.labels, weights, step)


def quarantine_later_checkpoints(run_dir: Path, step: int) -> None:
    """Rename the corrupt checkpoints that follow `step`, so they can't displace valid ones."""
    for path in list_checkpoints(run_dir):
        if get_step(path) > step:
            outputs.replace_path(path, path.with_suffix(".damaged"))
