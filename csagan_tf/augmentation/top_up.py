"""Sampling until each label has its target count."""

import collections
import itertools
import math
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from csagan_tf.augmentation.options import TopUpOptions
from csagan_tf.augmentation.sample_filter import ACCEPTED, REASONS, SampleFilter
from csagan_tf.augmentation.targets import Target
from csagan_tf.data.cache import CachedDataset
from csagan_tf.errors import UserError, format_option
from csagan_tf.options import LatentOptions
from csagan_tf.utils import cache_store
from csagan_tf.utils.progress_bars import TransientProgressBar

if TYPE_CHECKING:
    from csagan_tf.inference.sampler import Sampler

PHOTO_SIZE = 64  # From this shorter side, `features="auto"` is dinov2.
CHUNK_SIZE = 1024  # The most samples that are filtered together.
# A label can't be filled if a smaller fraction of its samples is accepted, among at least so many.
MIN_ACCEPTANCE, MIN_TRIAL_COUNT = 0.05, 256


class TopUp:
    """The real images, followed by the accepted samples. Those are kept in a temporary file."""

    def __init__(
        self,
        sampler: Sampler,
        real: CachedDataset,
        targets: Sequence[Target],
        options: TopUpOptions,
        latents: LatentOptions,
    ) -> None:
        from csagan_tf.evaluation.features import load_extractor

        self.features = options.features
        if self.features == "auto":
            self.features = "dinov2" if real.geometry.shorter_side >= PHOTO_SIZE else "judge"
        extractor = load_extractor(self.features, real, options.pretrained_dir)
        self._sampler, self._real, self._targets = sampler, real, targets
        self._filter, self._truncation = SampleFilter(real, extractor, targets), latents.truncation
        # Each target has its own endless sequence of latents, which a second top-up continues.
        self._inputs = {
            target: sampler.iterate_inputs(
                target.make_condition(real.labels),
                2**40,
                latents.seed + (number << 40),
                latents.truncation,
                sampler.batch_size,
            )
            for number, target in enumerate(targets)
        }
        self._outcomes = {target: collections.Counter[str]() for target in targets}
        self._file = tempfile.TemporaryFile(dir=cache_store.get_root())  # noqa: SIM115
        self._samples = np.zeros((0, *real.geometry.shape), np.uint8)
        self.rows = real.labels.combinations[real.rows]  # uint8 [N,K]

    def close(self) -> None:
        self._file.close()

    def add_samples(self, first_index: int = 0) -> None:
        """Add samples until the images from `first_index` on meet every target.

        The rarest label comes first, and its samples count toward their other labels too.
        """
        for target in sorted(self._targets, key=lambda target: target.real_count):
            if (count := target.count - int(target.get_mask(self.rows[first_index:]).sum())) > 0:
                self.rows = np.concatenate([self.rows, *self._fill_target(target, count)])
        if sample_count := len(self.rows) - len(self._real.images):
            self._file.flush()
            shape = (sample_count, *self._real.geometry.shape)
            self._samples = np.memmap(self._file, np.uint8, "r", shape=shape)

    def _fill_target(self, target: Target, count: int) -> list[np.ndarray]:
        """Append `count` accepted samples to the file, and return their labels in blocks."""
        outcomes, blocks = self._outcomes[target], []
        with TransientProgressBar(
            desc=f"Sampling {target.name!r:.30}", total=count, unit=""
        ) as bar:
            while count:
                block_count = math.ceil(min(count, CHUNK_SIZE) / self._sampler.batch_size)
                inputs = itertools.islice(self._inputs[target], block_count)
                z, rows = map(np.concatenate, zip(*inputs, strict=True))
                images = self._sampler.generate_images(z, rows)
                results = self._filter.classify_samples(images, target)
                accepted = np.flatnonzero(results == ACCEPTED)[:count]
                count -= len(accepted)
                outcomes.update(results[: None if count else accepted[-1] + 1].tolist())
                self._file.write(images[accepted].tobytes())
                blocks.append(rows[accepted].astype(np.uint8))
                bar.update(len(accepted))
                is_hopeless = outcomes[ACCEPTED] < MIN_ACCEPTANCE * outcomes.total()
                if count and is_hopeless and outcomes.total() >= MIN_TRIAL_COUNT:
                    raise UserError(self._format_failure(target))
        return blocks

    def _format_failure(self, target: Target) -> str:
        outcomes = self._outcomes[target]
        remedy = "Train longer, or add real images of it"
        if max(REASONS, key=outcomes.__getitem__) == "copy":
            remedy = f"Use an earlier {format_option('checkpoint')}, or add real images of it"
        elif self._truncation != 1:
            remedy = f"Leave out {format_option('truncation')}"
        rejections = ", ".join(f"{reason} {outcomes[reason]:,}" for reason in REASONS)
        return (
            f"The label {target.name!r} can't be filled: {outcomes[ACCEPTED]:,} of its "
            f"{outcomes.total():,} samples passed the filter, and {MIN_ACCEPTANCE:.0%} must. "
            f"Rejected: {rejections}. {remedy}."
        )

    def get_examples(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return uint8 images and float32 labels."""
        real_count = len(self._real.images)
        is_real = indices < real_count
        images = np.empty((len(indices), *self._samples.shape[1:]), np.uint8)
        images[is_real] = self._real.images[indices[is_real]]
        images[~is_real] = self._samples[indices[~is_real] - real_count]
        return images, self.rows[indices].astype(np.float32)

    def summarize_labels(self) -> dict[str, dict[str, Any]]:
        """Return each label's image counts so far, and its rejected samples by reason."""
        return {
            target.name: dict(
                real=target.real_count,
                generated=int(target.get_mask(self.rows).sum()) - target.real_count,
                rejected={reason: outcomes[reason] for reason in REASONS},
            )
            for target, outcomes in self._outcomes.items()
        }
