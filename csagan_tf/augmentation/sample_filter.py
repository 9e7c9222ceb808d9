"""The tests that a sample must pass to join a training set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from csagan_tf.augmentation.targets import Target
from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.evaluation.metrics import iterate_squared_distances
from csagan_tf.evaluation.per_label import make_thumbnails
from csagan_tf.memorization.search import CopySearch, TrainingFeatures
from csagan_tf.utils.transparency import flatten_alpha

if TYPE_CHECKING:
    from csagan_tf.evaluation.features import FeatureExtractor

ACCEPTED, REASONS = "accepted", ("copy", "outlier", "wrong_label")  # In the order of the tests.
# Real images overall, and more of each label: fewer if all labels together would exceed the last.
REFERENCE_COUNT, LABEL_REFERENCE_COUNT, MAX_REFERENCE_COUNT = 2000, 200, 20_000
# An outlier's distance to the nearest real image exceeds this multiple of this quantile of the
# same distance among the real images.
OUTLIER_FACTOR, OUTLIER_QUANTILE = 1.5, 0.99


class OutlierTest:
    def __init__(self, real: np.ndarray) -> None:
        self._real = real
        blocks = iterate_squared_distances(real, real)
        nearest = np.concatenate([np.partition(block, 1)[:, 1] for block in blocks])
        self._limit = OUTLIER_FACTOR**2 * np.quantile(nearest, OUTLIER_QUANTILE)

    def find_outliers(self, samples: np.ndarray) -> np.ndarray:
        blocks = iterate_squared_distances(samples, self._real)
        return np.concatenate([block.min(1) > self._limit for block in blocks])


def find_mismatches(
    samples: np.ndarray, members: np.ndarray, other_means: np.ndarray
) -> np.ndarray:
    """Return which `samples` `[n,D]` lie on the side of one of `other_means` `[A,D]`.

    Each boundary is normal to the line from the other label's mean to that of `members`, halfway
    to the median member. So it doesn't depend on the labels' frequencies. Each member is left out
    of its own mean: otherwise a few members would lie much farther along than any new image.
    """
    mean, count = members.mean(0), len(members)
    directions = mean - other_means
    offsets = np.einsum("ad,ad->a", other_means, directions)
    positions = members @ directions.T - offsets
    deviations = members - mean
    positions -= (
        np.einsum("nd,nd->n", deviations, members)[:, None] - deviations @ other_means.T
    ) / max(count - 1, 1)
    limits = np.median(positions, 0).clip(0) / 2 * (count > 1)
    return (samples @ directions.T - offsets < limits).any(1)


def _describe_pixels(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return flat thumbnails, and the roughness: 1 plus the mean step between adjacent pixels."""
    thumbnails = make_thumbnails(images).reshape(len(images), -1).astype(np.float32) - 127.5
    steps = [
        abs(np.diff(image.astype(np.float32), axis=1)).mean() for image in flatten_alpha(images)
    ]
    return thumbnails, 1 + np.array(steps)


class SampleFilter:
    """Compares samples with `real`: with every image for copies, and else with a subset."""

    def __init__(
        self, real: CachedDataset, extractor: FeatureExtractor, targets: Sequence[Target]
    ) -> None:
        self._labels, self._extractor = real.labels, extractor
        order = sample_indices(len(real.images), len(real.images))
        is_reference = np.arange(len(order)) < REFERENCE_COUNT
        label_count = min(LABEL_REFERENCE_COUNT, MAX_REFERENCE_COUNT // len(targets))
        for target in targets:
            mask = target.get_mask(real.labels.combinations)[real.rows[order]]
            is_reference[np.flatnonzero(mask)[:label_count]] = True
        indices = order[is_reference]
        self._rows = real.labels.combinations[real.rows[indices]].astype(np.float32)
        blocks = np.array_split(indices, len(indices) // 256 + 1)
        parts = [_describe_pixels(real.images[block]) for block in blocks]
        thumbnails, roughness = map(np.concatenate, zip(*parts, strict=True))
        features = extractor.extract_real_features(real, indices)
        self._search = CopySearch(
            real.images, TrainingFeatures(features, indices, extractor.is_detailed)
        )
        self._outlier_tests = OutlierTest(features), OutlierTest(thumbnails)
        # Noise and blank images can pass both of those tests.
        self._roughness_range = roughness.min() / OUTLIER_FACTOR, roughness.max() * OUTLIER_FACTOR
        # Whitening with shrinkage keeps the dominant directions from hiding a subtle attribute.
        variances, axes = np.linalg.eigh(np.cov(features.T))
        self._whitening = axes / np.sqrt(variances.clip(0) + variances.mean() + 1e-12)
        self._features = features @ self._whitening

    def _compute_other_means(self, target: Target) -> np.ndarray:
        """Return the mean of each label that excludes `target`, or of the images without it."""
        masks = self._rows[:, self._labels.get_exclusive_indices(target.index)].T
        if not masks.any():
            masks = ~target.get_mask(self._rows)[None]
        masks = masks[masks.any(1)]
        return masks @ self._features / masks.sum(1, keepdims=True)

    def classify_samples(self, images: np.ndarray, target: Target) -> np.ndarray:
        """Return `ACCEPTED`, or the first of `REASONS` that applies, for each image of `target`."""
        features = self._extractor.extract_features(images)
        feature_test, pixel_test = self._outlier_tests
        thumbnails, roughness = _describe_pixels(images)
        members = self._features[target.get_mask(self._rows)]
        failures = [
            np.array([match.is_copy for match in self._search.match_samples(images, features)]),
            feature_test.find_outliers(features)
            | pixel_test.find_outliers(thumbnails)
            | (roughness != roughness.clip(*self._roughness_range)),
            find_mismatches(features @ self._whitening, members, self._compute_other_means(target)),
        ]
        return np.select(failures, REASONS, ACCEPTED)
