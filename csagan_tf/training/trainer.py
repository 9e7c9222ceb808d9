"""The training loop: where it starts, and when it stops."""

import contextlib
import dataclasses
import math
import time
import zlib
from typing import Any

import numpy as np

from csagan_tf import snapshot
from csagan_tf.data import balancing, shuffling
from csagan_tf.data.cache import CachedDataset
from csagan_tf.errors import TrainingError, UserError, format_option, on_command_line
from csagan_tf.models import GAN, dataset_statistics
from csagan_tf.models.latent_encoder import Examples
from csagan_tf.options import TrainOptions
from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_directory import Run
from csagan_tf.training import interrupts, transfer
from csagan_tf.training.callback_runner import CallbackRunner
from csagan_tf.training.copy_guard import CopyGuard
from csagan_tf.training.distributed.devices import Devices, select_precision
from csagan_tf.training.distributed.workers import Workers
from csagan_tf.training.logs import progress
from csagan_tf.training.logs.recorder import EVENT_STEPS, Recorder
from csagan_tf.training.step_runner import StepRunner

# The steps in one call double until it takes this long. That changes no result: it only spreads the
# cost of a call, and bounds the delay until a signal or the deadline is noticed.
MIN_CALL_SECONDS = 0.2
MIN_LOSS_SCALE = 2.0**-8


def adapt_gan(gan: GAN, data: CachedDataset) -> Examples | None:
    """Fit `gan` to the data. Returns the examples of its latent encoder, if it has fitted one."""
    count = dataset_statistics.get_example_count(data.geometry)
    indices = shuffling.sample_indices(len(data.images), count)
    examples = gan.adapt_to_examples(data.labels, *data.get_examples(indices))
    # Batch norm has learned from the oversampled labels.
    oversampled = balancing.get_oversampled_labels(data.labels, gan.config.balance)
    gan.ema.set_label_distribution(oversampled)
    return examples


class Trainer:
    """Trains `run` from a checkpoint. On the chief, the caller holds the directory's lock."""

    def __init__(
        self, run: Run, data: CachedDataset, options: TrainOptions, devices: Devices
    ) -> None:
        self.run, self.data, self.options, self.devices = run, data, options, devices
        self.workers = Workers(devices.strategy)
        precision = select_precision(run.config.precision, devices.capabilities)
        config = dataclasses.replace(run.config, precision=precision)
        description = ascii(
            (config, run.geometry, run.digest, options.checkpoint_steps, run.scoring)
        )
        signature = np.array(zlib.crc32(description.encode()))
        if self.workers.reduce_any(self.workers.broadcast_arrays([signature]) != [signature]):
            raise UserError("The workers' settings or data differ. Give all of them the same.")
        with devices.strategy.scope():
            self.gan = GAN(config, run.geometry, pretrained_dir=options.pretrained_dir)
        resumes = self.workers.is_chief and checkpoints.list_checkpoints(run.path)
        if resumes:
            state = checkpoints.load_state(run.path, options.checkpoint)
            snapshot.restore_weights(self.gan.get_named_weights(), state)
        examples = adapt_gan(self.gan, data)
        if self.workers.is_chief and not resumes:
            transfer.initialize_from_parent(self.gan, examples)
        self._guard = CopyGuard(run, data, options, progress.print_message)
        self.workers.broadcast_variables(self.gan.weights)
        self.step = self.gan.ema.calibrated_step = int(self.gan.step.numpy())

    def run_training(self, callbacks: Any = None) -> None:
        """Train until the last step, the end of the time, a signal, or copies in the samples."""
        if self.step >= (steps := self.run.config.steps):
            if self.options.is_rollback:
                raise UserError(f"{format_option('steps', steps)} must exceed step {self.step:,}.")
            return self._print_resume_command()
        is_blocked = self.workers.is_chief and self._guard.is_resume_blocked(self.step)
        if self.workers.reduce_any(is_blocked):
            return self._print_resume_command()
        if self.options.verbose:
            progress.print_summary(self.run, self.data, self.gan, self.devices.name, self.step)
        hooks = CallbackRunner(self.gan, callbacks, self.options.checkpoint_steps)
        xla = bool(self.devices.capabilities) if self.options.xla is None else self.options.xla
        with contextlib.ExitStack() as stack:
            signals = stack.enter_context(interrupts.defer_signals())
            stack.callback(self.workers.close)
            runner = stack.enter_context(contextlib.closing(StepRunner(self.gan, self.data, xla)))
            try:
                with self._open_recorder() as recorder:
                    self._run_loop(runner, recorder, hooks, signals)
                if self._guard.should_stop:
                    self.step = self._guard.roll_back() or self.step
                self.workers.reduce_any(True)  # No worker leaves before the chief has saved.
            except (TrainingError, OSError) as error:
                raise self._create_error(error) from None
            if signals and self.workers.is_chief:
                progress.print_message(progress.format_status(self.run.path, self.step, steps))
            elif self._guard.should_stop:
                self._print_resume_command()

    def get_snapshot(self) -> snapshot.Snapshot:
        """Return the generator at the run's step, which a rollback leaves behind the GAN's."""
        if self.step == int(self.gan.step.numpy()):
            return self.gan.create_snapshot()
        return checkpoints.load_snapshot(self.run)

    def _open_recorder(self) -> contextlib.AbstractContextManager[Recorder | None]:
        if not self.workers.is_chief:
            return contextlib.nullcontext()
        return contextlib.closing(
            Recorder(self.run, self.data, self.gan, self.options, self._guard)
        )

    def _print_resume_command(self) -> None:
        if self.options.verbose and not on_command_line.get():  # A command prints it at its end.
            steps = self.run.config.steps
            progress.print_message(progress.format_status(self.run.path, self.step, steps))

    def _create_error(self, error: Exception) -> TrainingError:
        cause = str(error)
        if isinstance(error, OSError):
            cause = f"Can't write to {self.run.path}: {error.strerror}."
        latest = checkpoints.list_checkpoints(self.run.path)[:1]
        return TrainingError(" ".join([cause, *(f"The checkpoint {p} is intact." for p in latest)]))

    def _run_loop(
        self,
        runner: StepRunner,
        recorder: Recorder | None,
        hooks: CallbackRunner,
        signals: list[int],
    ) -> None:
        steps, deadline = self.run.config.steps, time.monotonic() + self.options.seconds
        periods = (EVENT_STEPS, self.options.checkpoint_steps, self.run.scoring.eval_every or steps)
        steps_per_call, is_last = 1, False
        while not is_last:
            count = min(steps_per_call, steps - self.step, *(p - self.step % p for p in periods))
            start = time.monotonic()
            hooks.begin_step(self.step)
            values = runner(count)
            is_long_enough = hooks.is_active or time.monotonic() - start > MIN_CALL_SECONDS
            if not self.workers.reduce_any(is_long_enough):
                steps_per_call = max(steps_per_call, 2 * count)
            self.step += count
            self.workers.record_heartbeat()
            self._check_losses(values)
            hooks.end_step(self.step, values)
            is_last = self.workers.reduce_any(
                self.step == steps
                or time.monotonic() >= deadline
                or bool(signals)
                or self._guard.should_stop
                or self.gan.stop_training
            )
            if recorder:
                recorder.on_step_end(self.step, values, is_last)
        hooks.end_training(self.step, values)

    def _check_losses(self, values: dict[str, float]) -> None:
        if self.gan.g_optimizer.use_loss_scaling:
            # In float16 one bad step is skipped. Only a scale that keeps falling is fatal.
            optimizers = (self.gan.g_optimizer, self.gan.d_optimizer)
            if min(optimizer.loss_scale.numpy() for optimizer in optimizers) < MIN_LOSS_SCALE:
                raise TrainingError(
                    f"float16 keeps overflowing at step {self.step:,}. Resume with "
                    f"{format_option('precision', 'float32')}."
                )
        elif not all(map(math.isfinite, values.values())):
            raise TrainingError(
                f"The losses are not finite at step {self.step:,}. Go back to an earlier "
                f"{format_option('checkpoint')}, with lower {format_option('g_lr')} and "
                f"{format_option('d_lr')}."
            )
