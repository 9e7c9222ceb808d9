"""FID and KID during training, as `evaluate` computes them, and the generator with the best FID."""

import functools
import math

import numpy as np

from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.errors import UserError, format_option
from csagan_tf.evaluation import features, metrics, precision
from csagan_tf.inference.sampler import Sampler
from csagan_tf.runs import checkpoints, log
from csagan_tf.runs.run_directory import Run
from csagan_tf.utils.progress_bars import TransientProgressBar


class FidTracker:
    """Create it before the first step: it may download a network, or train the classifier."""

    def __init__(self, run: Run, data: CachedDataset, pretrained_dir: str) -> None:
        config = run.scoring
        assert config.eval_every and config.eval_features and config.eval_num
        if len(data.images) < 2:
            raise UserError(f"{format_option('eval_every')} needs at least two training images.")
        self._run, self._data = run, data
        self._period, self._count = config.eval_every, config.eval_num
        # The precision settings are global, so they can't be changed while steps are running.
        with precision.use_full_float32():
            self._extractor = features.load_extractor(config.eval_features, data, pretrained_dir)
        self._best_fid: float | None = None

    def is_due(self, step: int) -> bool:
        return step % self._period == 0 or step == self._run.config.steps

    @functools.cached_property
    def _real(self) -> np.ndarray:
        indices = sample_indices(len(self._data.images), self._count)
        return self._extractor.extract_real_features(self._data, indices)

    def _compute_scores(self, sampler: Sampler) -> dict[str, float]:
        batches = sampler.iterate_images(sampler.parse_condition(None), self._count, 0)
        parts = []
        with TransientProgressBar(desc="FID", total=self._count, unit="") as bar:
            for images in batches:
                parts.append(self._extractor.extract_features(images))
                bar.update(len(images))
        real, fake, limit = self._real, np.concatenate(parts), metrics.MAX_PAIRED_COUNT
        kid = metrics.compute_kid(real[:limit], fake[:limit])
        return dict(fid=metrics.compute_fid(real, fake), kid=kid)

    @property
    def has_score(self) -> bool:
        """Until the log has an FID, the monitor's score selects the best checkpoint."""
        return self._best_fid is not None or "fid" in log.read_columns(self._run.path)

    def _load_best_fid(self) -> float:
        """Return the stored best generator's FID, which the log lacks after a crash or rollback."""
        best = checkpoints.read_state(checkpoints.get_best_path(self._run.path), "step")
        if best is None or not self.has_score:
            return math.inf
        columns = log.read_columns(self._run.path)
        for fid in columns["fid"][(columns["step"] == best["step"]) & ~np.isnan(columns["fid"])]:
            return fid
        sampler = Sampler.from_snapshot(checkpoints.load_snapshot(self._run, "best"))
        return self._compute_scores(sampler)["fid"]

    def score_step(self, step: int, sampler: Sampler) -> dict[str, float]:
        """Score the generator, and save it if its FID is the lowest yet."""
        scores = self._compute_scores(sampler)
        best_fid = self._load_best_fid() if self._best_fid is None else self._best_fid
        if scores["fid"] < best_fid:
            checkpoints.save_best(self._run, step, sampler.generator.get_named_weights())
        self._best_fid = min(best_fid, scores["fid"])
        return scores
