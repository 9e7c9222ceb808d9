"""What the chief records between steps: log rows, scores, checkpoints and sample grids.

The training thread only copies the weights. A background thread does the rest on that copy, in
the order of the steps, so the device keeps training.
"""

import collections
import contextvars
import dataclasses
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from csagan_tf import snapshot
from csagan_tf.data.cache import CachedDataset
from csagan_tf.inference import batches
from csagan_tf.inference.sampler import Sampler
from csagan_tf.layers import SelfAttention
from csagan_tf.models import GAN
from csagan_tf.models.calibration import Calibrator
from csagan_tf.models.generators import create_generator
from csagan_tf.models.optimizer import compute_lr_multiplier
from csagan_tf.options import TrainOptions
from csagan_tf.runs import checkpoints, log, rollback
from csagan_tf.runs.run_directory import Run
from csagan_tf.training.copy_guard import CopyGuard, is_check_due
from csagan_tf.training.logs.fid_tracker import FidTracker
from csagan_tf.training.logs.monitor import Monitor, is_score_due
from csagan_tf.training.logs.progress import Progress, print_message
from csagan_tf.training.logs.tensorboard_writer import TensorBoardWriter, write_hparams

EVENT_STEPS = 250  # Every step that is scored, checked or rendered is a multiple of this.
LOG_SECONDS = 4
PREVIEW_SECONDS = 50  # With the time to render it, and a slow step, that is once a minute.


def is_grid_due(step: int) -> bool:
    """Grids are frequent while they change fast."""
    return step in (250, 500, 1000, 2000) or step % 5000 == 0


def get_grid_path(run_dir: Path, step: int) -> Path:
    return run_dir / "samples" / f"step-{step:07d}.png"


@dataclasses.dataclass(frozen=True)
class Event:
    """What is due at one step, and the values that it needs."""

    step: int
    seconds: float  # Of training so far, over all calls.
    scalars: dict[str, float] | None  # None if no log row is due.
    state: checkpoints.State  # Empty if only a log row is due.
    score: bool
    compute_fid: bool
    check_copies: bool
    save: bool
    preview: bool
    is_last: bool


class Recorder:
    def __init__(
        self, run: Run, data: CachedDataset, gan: GAN, options: TrainOptions, copy_guard: CopyGuard
    ) -> None:
        self._run, self._gan, self._options, self._copy_guard = run, gan, options, copy_guard
        self._fid: FidTracker | None = None
        if run.scoring.eval_every:  # First, so that a failed download leaves nothing changed.
            self._fid = FidTracker(run, data, options.pretrained_dir)
        step = self._logged_step = int(gan.step.numpy())
        self._bar = Progress(run.config, step, options.seconds, options.verbose)
        if options.is_rollback and (archive := rollback.start_branch(run, step)):
            print_message(f"The checkpoints after step {step:,} are now in {archive}.")
        run.write_metadata()
        checkpoints.quarantine_later_checkpoints(run.path, step)
        self._generator = create_generator(run.config, run.geometry)
        self._calibrator = Calibrator(self._generator, run.config.batch_size)
        self._conditions = gan.ema.get_calibration_labels()
        self._sampler = Sampler(self._generator, run.model_labels)
        features = gan.backbone.extract_pooled_features if gan.backbone else None
        self._monitor = Monitor(run, data, self._sampler, features)
        self._earlier_seconds = log.truncate_log(run.path, step)
        self._tensorboard = TensorBoardWriter(run.path, step)
        write_hparams(run)
        self._logged_at = self._saved_at = self._previewed_at = 0.0
        self._executor = ThreadPoolExecutor(1, "csagan-recorder")
        self._pending = collections.deque[Future[None]]()
        self._start = time.monotonic()

    def on_step_end(self, step: int, values: dict[str, float], is_last: bool) -> None:
        """Queue what is due at `step`. Raises the error of an earlier event, if it had one."""
        options, now = self._options, time.monotonic() - self._start
        self._bar.show_step(step, now, values)
        score, keep_grid = is_last or is_score_due(step), is_last or is_grid_due(step)
        compute_fid = bool(self._fid and self._fid.is_due(step))
        check_copies = is_check_due(step, is_last)
        preview = keep_grid or now - self._previewed_at >= PREVIEW_SECONDS
        save = (
            keep_grid
            or check_copies
            or step % options.checkpoint_steps == 0
            or now - self._saved_at >= 60 * options.checkpoint_minutes
        )
        needs_weights = score or compute_fid or save or preview
        self._collect_results(wait=needs_weights)  # At most one copy of the weights is alive.
        scalars = None
        if score or compute_fid or save or now - self._logged_at >= LOG_SECONDS:
            scalars = self._collect_scalars(step, now, values)
            self._logged_step, self._logged_at = step, now
        if scalars or needs_weights:
            state = self._copy_state(complete=save) if needs_weights else {}
            seconds = round(self._earlier_seconds + now, 3)
            event = Event(
                step,
                seconds,
                scalars,
                state,
                score,
                compute_fid,
                check_copies,
                save,
                preview,
                is_last,
            )
            context = contextvars.copy_context()
            self._pending.append(self._executor.submit(context.run, self._record_event, event))
        self._saved_at = now if save else self._saved_at
        self._previewed_at = now if preview else self._previewed_at
        if is_last:
            self._collect_results(wait=True)
            self._gan.averaged.set_weights(self._generator.get_weights())
            self._gan.ema.calibrated_step = step

    def _collect_results(self, wait: bool) -> None:
        while self._pending and (wait or self._pending[0].done()):
            self._pending.popleft().result()

    def _copy_state(self, complete: bool) -> checkpoints.State:
        """Copy a checkpoint's weights to the host, or only the EMA generator's."""
        averaged = {
            checkpoints.EMA_PREFIX + name: weight
            for name, weight in self._gan.ema.get_uncalibrated_weights().items()
        }
        weights = (self._gan.get_named_weights() if complete else {}) | averaged
        return {name: np.asarray(weight.numpy()) for name, weight in weights.items()}

    def _record_event(self, event: Event) -> None:
        """Runs in the background thread, which alone uses `_generator` and writes files."""
        if event.state:
            checkpoints.require_finite(event.state)
            weights = self._generator.get_named_weights()
            snapshot.restore_weights(weights, event.state, checkpoints.EMA_PREFIX)
            self._calibrator.update_statistics(self._conditions)
            calibrated = {
                checkpoints.EMA_PREFIX + name: weight.numpy()
                for name, weight in weights.items()
                if not weight.trainable
            }
            checkpoints.require_finite(calibrated)
            event.state.update(calibrated)
        if event.save and event.is_last:  # Whoever sent a signal may not wait for a score.
            self._save_checkpoint(event.state)
        if event.scalars:
            row = event.scalars | self._compute_scores(event)
            if event.check_copies:
                row |= self._copy_guard.check_step(self._sampler, event.step)
            log.append_row(self._run.path, {"step": event.step, "seconds": event.seconds, **row})
            # Scores compare only in the same features, so their tags name those.
            features = dict.fromkeys(("fid", "kid"), self._run.scoring.eval_features)
            features["score"] = self._monitor.feature_name
            tags = {f"{k}/{features[k]}" if k in features else k: value for k, value in row.items()}
            self._tensorboard.write_scalars(event.step, tags)
        if event.save and not event.is_last:
            self._save_checkpoint(event.state)
        if event.preview:
            self._write_grid(event.step, keep=event.is_last or is_grid_due(event.step))

    def _compute_scores(self, event: Event) -> dict[str, float]:
        tracker, scores = self._fid, dict[str, float]()
        if tracker and event.compute_fid:
            scores |= tracker.score_step(event.step, self._sampler)
        if event.score:
            values, warning = self._monitor.score_step(
                event.step, save_best=not (tracker and tracker.has_score)
            )
            scores |= values
            if warning:
                print_message(warning)
        return scores

    def _collect_scalars(self, step: int, now: float, values: dict[str, float]) -> dict[str, float]:
        rate = (step - self._logged_step) * self._run.config.batch_size / (now - self._logged_at)
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        return finite | self._read_state_scalars(step) | {"images_per_second": rate}

    def _save_checkpoint(self, state: checkpoints.State) -> None:
        checkpoints.save_checkpoint(self._run, state)
        if not self._run.has_saved:
            self._run = dataclasses.replace(self._run, has_saved=True)
            self._run.write_metadata()

    def _write_grid(self, step: int, keep: bool) -> None:
        grid = batches.render_preview(self._sampler, title=f"step {step:,}")
        grid.write_file(self._run.path / "samples" / "latest.png")
        if keep:
            grid.write_file(get_grid_path(self._run.path, step))
            self._tensorboard.write_image(step, np.asarray(grid))

    def _read_state_scalars(self, step: int) -> dict[str, float]:
        gan, config = self._gan, self._run.config
        scalars = {
            f"gamma/{network.name}/{layer.name}": layer.gamma
            for network in (gan.generator, gan.discriminator)
            for layer in network.get_layers_by_type(SelfAttention)
        }
        scalars |= {
            f"loss_scale/{o.name}": o.loss_scale
            for o in (gan.g_optimizer, gan.d_optimizer)
            if o.use_loss_scaling
        }
        decay = compute_lr_multiplier(config, step - 1)
        scalars |= dict(g_lr=config.g_lr * decay, d_lr=config.d_lr * decay)
        return {name: float(weight.numpy()) for name, weight in scalars.items()}

    def close(self) -> None:
        self._executor.shutdown()
        self._bar.close()
        self._tensorboard.close()
