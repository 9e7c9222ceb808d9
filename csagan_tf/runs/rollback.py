"""Rolling a run back to an earlier checkpoint. Everything that followed it is archived."""

import itertools
import shutil
from pathlib import Path

from csagan_tf.runs import checkpoints, copy_checks, log
from csagan_tf.runs.run_directory import FLAGS_FILE, Run
from csagan_tf.utils import outputs

STEP_FILE = Path("checkpoints", "rollback_step.txt")  # The step of the latest `start_branch`.
COPIED_NAMES = (
    log.NAME,
    FLAGS_FILE,
    copy_checks.NAME,
    "tensorboard",
)  # Truncated or rewritten later.


def is_repeated(run: Run, checkpoint: str) -> bool:
    """Return whether the stored run already is the branch that this rollback would create.

    `run` has the requested settings. Training is deterministic, so a second rollback to the same
    `checkpoint` with the same settings would only repeat the steps since the first.
    """
    step_path = run.path / STEP_FILE
    if not step_path.is_file() or step_path.read_bytes() != b"%d" % int(checkpoint):
        return False
    settings, stored_settings = (vars(r.config) | dict(steps=0) for r in (run, Run.open(run.path)))
    latest_step = checkpoints.get_step(checkpoints.list_checkpoints(run.path)[0])
    return settings == stored_settings and latest_step <= run.config.steps


def start_branch(run: Run, step: int) -> Path | None:
    """Apply a rollback that the user requested, so that `is_repeated` recognises it later."""
    archive = archive_after(run, step)
    with outputs.open_atomic(run.path / STEP_FILE) as file:
        file.write(b"%d" % step)
    return archive


def archive_after(run: Run, step: int) -> Path | None:
    """Move what follows `step` to a new `abandoned-N` directory. Return it, or None if unneeded."""
    later_paths = [
        path
        for path in [*checkpoints.list_checkpoints(run.path), *run.path.glob("samples/step-*.png")]
        if path.stem.removeprefix("step-").isdecimal() and checkpoints.get_step(path) > step
    ]
    best_path = checkpoints.get_best_path(run.path)
    best = checkpoints.read_state(best_path, "step")
    is_best_later = best is not None and best["step"] > step
    archive = None
    if later_paths or is_best_later:
        candidates = (run.path / f"abandoned-{number}" for number in itertools.count(1))
        archive = next(path for path in candidates if not path.exists())
        (archive / "samples").mkdir(parents=True)
        for name in COPIED_NAMES:
            if (run.path / name).exists():
                (run.path / name).copy_into(archive)
        if is_best_later:
            shutil.copy(best_path, archive)
            checkpoints.save_best(run, step, checkpoints.load_snapshot(run, str(step)).weights)
        for path in [*later_paths, *run.path.glob("samples/latest.png")]:
            directory = archive / "samples" if path.suffix == ".png" else archive
            outputs.replace_path(path, directory / path.name)
    if checks := copy_checks.read_checks(run.path):
        copy_checks.write_checks(run.path, (check for check in checks if check.step <= step))
    return archive
