"""A quick check of a generator for copies, at a cost that doesn't grow with the training set."""

from collections.abc import Callable

import numpy as np

from csagan_tf.config import LATENT_DIM
from csagan_tf.data.cache import CachedDataset
from csagan_tf.memorization.rates import SAMPLE_THRESHOLD, CopyCounter
from csagan_tf.memorization.search import MAX_CACHED_IMAGES, CopySearch, Match
from csagan_tf.runs.copy_checks import CopyCheck

SAMPLE_COUNT = 512
# A label may have too few of those to measure 2%, so the labels that copy most get more samples.
FOLLOW_UP_LABEL_COUNT, FOLLOW_UP_SAMPLE_COUNT = 2, 256
MAX_MATCHED_FRACTION = 0.25  # Of the samples, after the screen. It caps the measured rate.
MATCH_BATCH_SIZE = 32  # The likeliest first, until a batch has no copy.

type Generate = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From z and labels to uint8.


class CopyChecker:
    """Its latents are fixed, so a result depends only on the generator and the data."""

    def __init__(self, data: CachedDataset, is_conditional: bool) -> None:
        self._labels, self._is_conditional = data.labels, is_conditional
        combinations, counts = data.labels.combinations, data.labels.counts
        # Each combination is weighted by its rarest label, since small classes are copied first.
        totals = np.maximum(data.labels.totals, 1)
        rarity = (combinations / totals.astype(np.float32)).max(1, initial=1 / counts.sum())
        self._weights = counts / counts.sum() + counts * rarity / (counts @ rarity)
        priorities = np.random.RandomState(0).random_sample(len(data.rows)) / rarity[data.rows]
        indices = np.sort(np.argsort(priorities)[:MAX_CACHED_IMAGES])
        self._search = CopySearch(np.asarray(data.images[indices]))
        self._counter = CopyCounter(self._search, combinations, data.rows[indices])

    def _find_copies(
        self, generate: Generate, count: int, label: int | None = None
    ) -> tuple[list[Match], np.ndarray]:
        """Return the copies among `count` samples, and how many of the samples have each label."""
        combinations = self._labels.combinations
        random = np.random.RandomState(0 if label is None else 1 + label)
        weights = self._weights * (1 if label is None else combinations[:, label])
        labels = combinations[random.choice(len(weights), count, p=weights / weights.sum())]
        z = random.standard_normal((count, LATENT_DIM))
        samples = generate(z, labels if self._is_conditional else labels[:, :0])
        candidates = self._search.screen_samples(samples)[: int(MAX_MATCHED_FRACTION * count)]
        copies: list[Match] = []
        for start in range(0, len(candidates), MATCH_BATCH_SIZE):
            batch = samples[candidates[start : start + MATCH_BATCH_SIZE]]
            matches = self._search.match_samples(batch)
            copies += (batch_copies := [match for match in matches if match.is_copy])
            if not batch_copies:
                break
        if self._is_conditional:
            return copies, labels.sum(0, np.int64)
        return copies, count * self._labels.frequencies

    def check_generator(
        self, generate: Generate, step: int, threshold: float = SAMPLE_THRESHOLD
    ) -> CopyCheck:
        """`threshold` is the fraction of copies at which a label counts as memorized."""
        copies, label_counts = self._find_copies(generate, SAMPLE_COUNT)
        overall = self._counter.compute_rate(copies, SAMPLE_COUNT, None, threshold)
        rates = {
            label: self._counter.compute_rate(copies, count, label, threshold)
            for label, count in enumerate(label_counts if copies else ())
        }
        candidates = [label for label, rate in rates.items() if rate.copy_count]
        candidates.sort(key=lambda label: -rates[label].copied_share)
        if self._is_conditional and not overall.memorized:
            for label in candidates[:FOLLOW_UP_LABEL_COUNT]:
                more_copies, _ = self._find_copies(generate, FOLLOW_UP_SAMPLE_COUNT, label)
                count = label_counts[label] + FOLLOW_UP_SAMPLE_COUNT
                rates[label] = self._counter.compute_rate(
                    copies + more_copies, count, label, threshold
                )
        fractions = {
            self._labels.names[label]: rates[label].copied_share
            for label in candidates
            if rates[label].memorized
        }
        return CopyCheck(
            step, overall.copied_share, overall.memorized or bool(fractions), fractions
        )
