"""The report's entries on copies: every generated image is searched for in the real data."""

import functools
import heapq
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from csagan_tf.data.cache import CachedDataset
from csagan_tf.memorization.rates import CopyCounter
from csagan_tf.memorization.search import CopySearch, Match, TrainingFeatures
from csagan_tf.utils import image_grid

CHUNK_SIZE = 1000  # Generated images that are held in memory and searched together.
# After this many, or after one chunk against a large real set, a quick screen selects the images
# for the full search.
FULL_SEARCH_COUNT = 4000
FIGURE_COLUMNS = 16
PURPOSE = "nearest neighbours"  # In the figure's metadata, so that it replaces no other output.

type GetNames = Callable[[], Sequence[str]]


class CopyReport:
    """Collects the generated images in order. `features` describes the real ones."""

    def __init__(self, real: CachedDataset, features: TrainingFeatures | None) -> None:
        self._real, self._search = real, CopySearch(real.images, features)
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []
        self._searched_count = 0
        self._is_screen_sufficient = True  # It passes every copy that the full search has found.
        self._copies: dict[int, Match] = {}  # By the generated image's index.
        self._closest: list[tuple[Match, np.ndarray]] = []

    def add_batch(self, images: np.ndarray, features: np.ndarray) -> None:
        self._pending.append((images, features))
        if sum(len(batch) for batch, _ in self._pending) >= CHUNK_SIZE:
            self._search_pending()

    def _search_pending(self) -> None:
        images, features = map(np.concatenate, zip(*self._pending, strict=True))
        indices = np.arange(len(images))
        full_search_count = FULL_SEARCH_COUNT if self._search.is_cached else CHUNK_SIZE
        is_screened = self._searched_count >= full_search_count and self._is_screen_sufficient
        if is_screened:
            indices = np.sort(self._search.screen_samples(images))
        matches = self._search.match_samples(images[indices], features[indices])
        copies = {int(i): match for i, match in zip(indices, matches, strict=True) if match.is_copy}
        if copies and not is_screened:
            screened_count = len(self._search.screen_samples(images[list(copies)]))
            self._is_screen_sufficient &= screened_count == len(copies)
        self._copies |= {self._searched_count + index: match for index, match in copies.items()}
        pairs = [*self._closest, *zip(matches, images[indices], strict=True)]
        self._closest = heapq.nlargest(FIGURE_COLUMNS, pairs, key=lambda pair: pair[0].score)
        self._searched_count += len(images)
        self._pending.clear()

    def summarize_copies(
        self,
        label_counts: np.ndarray | None,
        get_generated_names: GetNames,
        get_real_names: GetNames,
    ) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """Return the overall entries, and each label's.

        `label_counts` is how many generated images have each label. Without it, they are taken to
        follow the real data's frequencies.
        """
        if self._pending:
            self._search_pending()
        labels, rows, copies = self._real.labels, self._real.rows, list(self._copies.values())
        if label_counts is None:
            label_counts = self._searched_count * labels.frequencies
        counter = CopyCounter(self._search, labels.combinations, rows)
        overall = counter.compute_rate(copies, self._searched_count)
        rates = {
            name: counter.compute_rate(copies, label_counts[label], label)
            for label, name in enumerate(labels.names)
        }
        generated_names, real_names = map(functools.cache, (get_generated_names, get_real_names))
        memorized_labels = [name for name, rate in rates.items() if rate.memorized]
        names, combinations = np.array(labels.names), labels.combinations > 0
        entries = dict(
            copied_share=overall.copied_share,
            pixel_copied_share=sum(copy.is_pixel_copy for copy in copies) / self._searched_count,
            memorized=overall.memorized or bool(memorized_labels),
            memorized_labels=memorized_labels,
            copies=[
                dict(
                    generated=generated_names()[index],
                    training=real_names()[copy.source],
                    labels=names[combinations[rows[copy.source]]].tolist(),
                )
                for index, copy in self._copies.items()
            ],
        )
        return entries, {name: vars(rate) for name, rate in rates.items()}

    def render_figure(self) -> image_grid.EncodedImage:
        """Return a PNG of the likeliest copies, over their nearest training images."""
        samples = np.stack([sample for _, sample in self._closest])
        sources = self._real.images[[match.source for match, _ in self._closest]]
        row_labels = ["generated", "nearest in training"]
        return image_grid.render_grid([samples, sources], row_labels, purpose=PURPOSE)
