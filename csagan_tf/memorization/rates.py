"""Copy counts for each label, and whether they exceed what chance explains."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from csagan_tf.data.shuffling import sample_indices
from csagan_tf.memorization.search import CopySearch, Match

SAMPLE_THRESHOLD = 0.02  # The fraction of a label's samples that are copies.
SOURCE_THRESHOLD = 0.5  # The fraction of a label's training images that are copied.
MIN_COPY_COUNT = 3  # Unless they are exact.
# In simple or near-duplicate data a new real image often matches a training image, about as often
# as training images match each other. This multiple of that fraction is added to the thresholds.
CHANCE_MARGIN = 2
CHANCE_SAMPLE_COUNT = 64  # Training images from which that fraction is estimated.


@dataclasses.dataclass(frozen=True)
class CopyRate:
    """The copies of one label's training images, or of all of them."""

    copy_count: int
    copied_share: float
    copied_training_count: int
    memorized: bool


class CopyCounter:
    """`combinations[rows]` are the labels of the training images in `search`."""

    def __init__(self, search: CopySearch, combinations: np.ndarray, rows: np.ndarray) -> None:
        self._search, self._combinations, self._rows = search, combinations, rows
        self._has_match: dict[int, bool] = {}

    def _get_members(self, label: int | None) -> np.ndarray:
        """Return a mask of the training images with `label`, or of all for None."""
        if label is None:
            return np.ones(len(self._rows), bool)
        return self._combinations[self._rows, label] > 0

    def _estimate_chance_rate(self, label: int | None) -> float:
        members = np.flatnonzero(self._get_members(label))
        indices = members[sample_indices(len(members), CHANCE_SAMPLE_COUNT)].tolist()
        if missing := [index for index in indices if index not in self._has_match]:
            self._has_match.update(
                zip(missing, self._search.find_near_duplicates(missing), strict=True)
            )
        return float(np.mean([self._has_match[index] for index in indices]))

    def compute_rate(
        self,
        copies: Sequence[Match],
        sample_count: float,
        label: int | None = None,
        threshold: float = SAMPLE_THRESHOLD,
    ) -> CopyRate:
        """Count the `copies` whose source has `label`, among its `sample_count` samples."""
        is_member = self._get_members(label)
        copies = [copy for copy in copies if is_member[copy.source]]
        if not copies:
            return CopyRate(0, 0.0, 0, False)
        sample_count = max(float(sample_count), len(copies))
        sources = [copy.source for copy in copies]

        def exceeds_thresholds(sources: list[int], chance: float = 0.0) -> bool:
            source_count = len(set(sources))
            return len(sources) / sample_count >= threshold + chance or bool(
                source_count >= max(MIN_COPY_COUNT, (SOURCE_THRESHOLD + chance) * is_member.sum())
            )

        # The chance rates are computed only where they can change the result. The whole set's
        # is included because a small label's own is noisy.
        is_memorized = exceeds_thresholds([copy.source for copy in copies if copy.is_exact]) or (
            len(sources) >= MIN_COPY_COUNT
            and exceeds_thresholds(sources)
            and all(
                exceeds_thresholds(sources, CHANCE_MARGIN * self._estimate_chance_rate(group))
                for group in (None, label)
            )
        )
        return CopyRate(len(sources), len(sources) / sample_count, len(set(sources)), is_memorized)
