"""Stops a run whose generator copies training images, at the last checkpoint that doesn't."""

import functools
from collections.abc import Callable

from csagan_tf.data.cache import CachedDataset
from csagan_tf.errors import format_option
from csagan_tf.inference import batches
from csagan_tf.inference.sampler import Sampler
from csagan_tf.memorization.checker import CopyChecker
from csagan_tf.memorization.rates import SAMPLE_THRESHOLD
from csagan_tf.options import TrainOptions
from csagan_tf.runs import checkpoints, copy_checks, log, rollback
from csagan_tf.runs.copy_checks import CopyCheck
from csagan_tf.runs.run_directory import Run
from csagan_tf.training.logs import tensorboard_writer

MIN_CHECKED_STEP = 500  # Before it, a check would be a noticeable part of the run.
# The checkpoint that is kept needs a margin, since each fraction is estimated from a few samples.
ROLLBACK_THRESHOLD = SAMPLE_THRESHOLD / 2


def is_check_due(step: int, is_last: bool) -> bool:
    """Few images are copied within a few thousand steps, and many only far later."""
    return step % (1000 if step < 5000 else 5000) == 0 or (is_last and step >= MIN_CHECKED_STEP)


class CopyGuard:
    """Runs on the chief. It reads only copies of the generator, so it can't affect training."""

    def __init__(
        self,
        run: Run,
        data: CachedDataset,
        options: TrainOptions,
        print_message: Callable[[str], None],
    ) -> None:
        self._run, self._data, self._options = run, data, options
        self._print_message = print_message
        self._failed_check: CopyCheck | None = None  # The first of this call.

    @functools.cached_property
    def _checker(self) -> CopyChecker:
        return CopyChecker(self._data, self._run.config.conditional)

    @property
    def should_stop(self) -> bool:
        return self._failed_check is not None and not self._options.allow_copies

    def _record_checks(self, *checks: CopyCheck) -> None:
        run_dir = self._run.path
        copy_checks.write_checks(run_dir, [*copy_checks.read_checks(run_dir), *checks])

    def _load_sampler(self, step: int) -> Sampler:
        return Sampler.from_snapshot(checkpoints.load_snapshot(self._run, str(step)))

    def is_resume_blocked(self, step: int) -> bool:
        """Return whether training on from `step` is known to copy, and print why if so."""
        is_unchecked = not copy_checks.read_checks(self._run.path)
        if self._options.allow_copies or self._options.is_rollback or not step:
            return False
        if is_unchecked and step >= MIN_CHECKED_STEP:
            generate = self._load_sampler(step).generate_images
            self._record_checks(self._checker.check_generator(generate, step))
        check = copy_checks.find_blocking_check(self._run.path, step, self._run.config.steps)
        if check:
            self._print_message(f"Not resuming. {check.format_failure()}")
        return check is not None

    def check_step(self, sampler: Sampler, step: int) -> dict[str, float]:
        """Check and record the generator in `sampler`. Return the scalars to log."""
        if self.should_stop:
            return {}
        check = self._checker.check_generator(sampler.generate_images, step)
        self._record_checks(check)
        if check.memorized and not self._failed_check:
            self._failed_check = check
            if self._options.allow_copies:
                self._print_message(f"Warning: {check.format_failure()}")
        return dict(copied_share=check.copied_share)

    def roll_back(self) -> int | None:
        """Return the run to its last checkpoint that doesn't copy. Return that step, if any."""
        assert self._failed_check
        run_dir, failed = self._run.path, self._failed_check
        for step in map(checkpoints.get_step, checkpoints.list_checkpoints(run_dir)):
            if step >= failed.step or not checkpoints.read_state(
                checkpoints.get_path(run_dir, step)
            ):
                continue
            sampler = self._load_sampler(step)
            check = self._checker.check_generator(sampler.generate_images, step, ROLLBACK_THRESHOLD)
            if not check.memorized:
                break
        else:
            self._print_message(
                f"Stopped. {failed.format_failure()} No earlier checkpoint is free of copies. Use "
                f"more images, or start again with fewer {format_option('steps')}."
            )
            return None
        archive = rollback.archive_after(self._run, step)
        self._record_checks(check, failed)  # `failed` keeps a resume from repeating these steps.
        log.truncate_log(run_dir, step)
        tensorboard_writer.truncate_events(run_dir, step)
        batches.render_preview(sampler, f"step {step:,}").write_file(
            run_dir / "samples" / "latest.png"
        )
        self._print_message(
            f"Stopped. {failed.format_failure()} The run is back at step {step:,}, its last "
            f"checkpoint that doesn't copy, and the later ones are in {archive}. More images "
            "allow longer training."
        )
        return step
