"""The search for the training image that a sample copies.

A copy is much nearer to one training image than to the next. That is tested three ways: in
pixels, in pixels after the best shift and change of colour, and in a network's features.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from csagan_tf.memorization import alignment
from csagan_tf.utils.progress_bars import TransientProgressBar
from csagan_tf.utils.transparency import flatten_alpha

PIXEL_SIZE, SCREEN_SIZE = 32, 16  # Maximum resolutions of the pixel test and of the screen.
# A copy is this many times nearer to its source than to the next training image.
PIXEL_RATIO, ALIGNED_RATIO, FEATURE_RATIO, SCREEN_RATIO = 3, 2, 1.5, 1.5
# The pixel test alone fires on a shared colour or position. The source must also explain the
# sample's structure (an aligned distance under the first value), and better than the next image.
STRUCTURE_DISTANCE, STRUCTURE_RATIO = 0.6, 1.15
# A root mean square in grey levels. Only an image with many distinct values can't match by chance.
EXACT_DISTANCE, EXACT_MIN_VALUES = 1, 16
# Up to `MAX_DUPLICATES` repeats of a training image count as that image. More form a mode of the
# data, which a generator is expected to reproduce.
DUPLICATE_DISTANCE, MAX_DUPLICATES = 2, 2
# A sample that is mostly background, such as a digit 1, has few ways to differ from a training
# image. It is a copy only within `SPARSE_DISTANCE`, an aligned distance.
SPARSE_FRACTION, BACKGROUND_TOLERANCE, SPARSE_DISTANCE = 0.75, 16, 0.22
NEAR_DUPLICATE_DISTANCE = 0.15  # An aligned distance.
CANDIDATE_COUNT = 6  # Training images that each coarse search passes on.
BLOCK_SIZE = 512  # Training images at a time.
MAX_CACHED_IMAGES = 4096  # Larger training sets are streamed for each search.
EPSILON = 1e-6

type Transform = Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Match:
    """A sample's nearest training image."""

    source: int  # An index into the training images.
    score: float  # Above 1, the sample is a copy by one of the tests.
    aligned_distance: float
    is_pixel_copy: bool  # It is a copy without any alignment.
    is_exact: bool = False

    @property
    def is_copy(self) -> bool:
        return self.score > 1

    @property
    def is_near_duplicate(self) -> bool:
        return self.is_copy or self.aligned_distance < NEAR_DUPLICATE_DISTANCE


@dataclasses.dataclass(frozen=True)
class TrainingFeatures:
    """A network's features of the training images at `indices`."""

    values: np.ndarray
    indices: np.ndarray
    is_detailed: bool  # If not, they can't tell similar images apart and only suggest candidates.


def _flatten_pixels(images: np.ndarray, size: int = PIXEL_SIZE) -> np.ndarray:
    """Return vectors whose Euclidean distances are root mean squares in grey levels."""
    pixels = alignment.downsample_images(images, size).reshape(len(images), -1) - 127.5
    return pixels / np.float32(np.sqrt(pixels.shape[1]))


_flatten_for_screen = functools.partial(_flatten_pixels, size=SCREEN_SIZE)


def _compute_distances(queries: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return `[n,B]`: the least distance of `vectors` `[B,D]` over the views `[V,n,D]`."""
    squares = np.einsum("vnd,vnd->vn", queries, queries)[..., None] - 2 * (queries @ vectors.T)
    return np.sqrt((squares.min(0) + np.einsum("bd,bd->b", vectors, vectors)).clip(0))


def _flatten_with_mirror(images: np.ndarray, flatten: Transform = _flatten_pixels) -> np.ndarray:
    return np.stack([flatten(images), flatten(images[:, :, ::-1])])


def _find_nearest(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values of the least distances, sorted, over blocks of `[n,B]`."""
    indices, values, offset = [], [], 0
    for block in blocks:
        nearest = np.argpartition(block, min(CANDIDATE_COUNT, block.shape[1]) - 1)
        nearest = nearest[:, :CANDIDATE_COUNT]
        indices.append(nearest + offset)
        values.append(np.take_along_axis(block, nearest, 1))
        offset += block.shape[1]
    all_indices, all_values = np.hstack(indices), np.hstack(values)
    order = np.argsort(all_values, kind="stable")[:, :CANDIDATE_COUNT]
    return np.take_along_axis(all_indices, order, 1), np.take_along_axis(all_values, order, 1)


def _find_others(views: np.ndarray, index: int) -> np.ndarray:
    """Return a mask over `views` `[2,n,D]` that excludes image `index` and its few duplicates."""
    is_other = _compute_distances(views, views[0, [index]])[:, 0] > DUPLICATE_DISTANCE
    is_mode = (~is_other).sum() > 1 + MAX_DUPLICATES
    return np.arange(len(is_other)) != index if is_mode else is_other


def _compute_ratio(distances: np.ndarray, index: int, is_other: np.ndarray) -> float:
    """Return how many times nearer image `index` is than the nearest other, or 0 without one."""
    return min(distances[is_other], default=0) / max(distances[index], EPSILON)


def _is_sparse(image: np.ndarray) -> bool:
    grey = flatten_alpha(image).mean(2, np.float32)
    return bool((abs(grey - np.median(grey)) <= BACKGROUND_TOLERANCE).mean() >= SPARSE_FRACTION)


class CopySearch:
    """Searches uint8 `training` images for samples and for their mirror images."""

    def __init__(self, training: np.ndarray, features: TrainingFeatures | None = None) -> None:
        self.training, self._features = training, features
        self.is_cached = len(training) <= MAX_CACHED_IMAGES
        self._descriptors: dict[Transform, list[np.ndarray]] = {}

    def _get_descriptors(self, transform: Transform) -> Iterable[np.ndarray]:
        starts = range(0, len(self.training), BLOCK_SIZE)
        if not self.is_cached:
            progress = TransientProgressBar(starts, "Looking for copies")
            return (transform(self.training[i : i + BLOCK_SIZE]) for i in progress)
        if transform not in self._descriptors:
            blocks = (self.training[i : i + BLOCK_SIZE] for i in starts)
            self._descriptors[transform] = list(map(transform, blocks))
        return self._descriptors[transform]

    def screen_samples(self, samples: np.ndarray) -> np.ndarray:
        """Return the indices of the samples that may be unshifted copies, the likeliest first."""
        if len(self.training) <= 1 + MAX_DUPLICATES:
            return np.arange(len(samples))
        queries = _flatten_with_mirror(samples, _flatten_for_screen)
        blocks = self._get_descriptors(_flatten_for_screen)
        _, distances = _find_nearest(_compute_distances(queries, block) for block in blocks)
        nearest = np.maximum(distances[:, 0], EPSILON)
        limits = np.maximum(distances[:, 1 + MAX_DUPLICATES] / SCREEN_RATIO, EXACT_DISTANCE)
        scores = limits / nearest
        return np.argsort(-scores, kind="stable")[: (scores > 1).sum()]

    def _find_candidates(self, samples: np.ndarray) -> np.ndarray:
        """Return `[n,k]`: the nearest training images in pixels, and in coarse shifted shapes."""
        queries, coarse = _flatten_with_mirror(samples), alignment.compute_coarse_queries(samples)
        pixels = self._get_descriptors(_flatten_pixels)
        by_pixels, _ = _find_nearest(_compute_distances(queries, block) for block in pixels)
        shapes = self._get_descriptors(alignment.compute_coarse_targets)
        by_shape, _ = _find_nearest(
            alignment.compute_coarse_distances(coarse, block) for block in shapes
        )
        return np.hstack([by_pixels, by_shape])

    def match_samples(
        self, samples: np.ndarray, sample_features: np.ndarray | None = None
    ) -> list[Match]:
        """Return each sample's nearest training image, and whether it is a copy of it."""
        if not len(samples):
            return []
        candidates = self._find_candidates(samples)
        if sample_features is None or not (features := self._features):
            return list(map(self._match_sample, samples, candidates, strict=True))
        starts = range(0, len(features.values), BLOCK_SIZE)
        indices, distances = _find_nearest(
            _compute_distances(sample_features[None], features.values[i : i + BLOCK_SIZE])
            for i in starts
        )
        indices = features.indices[indices]
        ratios = features.is_detailed * distances[:, 1] / np.maximum(distances[:, 0], EPSILON)
        candidates = np.hstack([candidates, indices])
        arguments = samples, candidates, indices[:, 0], ratios
        return list(map(self._match_sample, *arguments, strict=True))

    def _match_sample(
        self,
        sample: np.ndarray,
        candidates: np.ndarray,
        feature_source: int = -1,
        feature_ratio: float = 0.0,
    ) -> Match:
        candidates = np.unique(candidates)
        images = self.training[candidates]
        aligned = alignment.compute_aligned_distances(sample, images)
        views = _flatten_with_mirror(images)
        pixels = _compute_distances(views, _flatten_pixels(sample[None]))[:, 0]

        index = int(pixels.argmin())
        if pixels[index] < EXACT_DISTANCE and len(np.unique(sample)) >= EXACT_MIN_VALUES:
            return Match(int(candidates[index]), np.inf, float(aligned.min()), True, True)
        is_other = _find_others(views, index)
        score = min(
            _compute_ratio(pixels, index, is_other) / PIXEL_RATIO,
            _compute_ratio(aligned, index, is_other) / STRUCTURE_RATIO,
            STRUCTURE_DISTANCE / max(aligned[index], EPSILON),
        )
        if not (passes_pixel_test := score > 1):
            index = int(aligned.argmin())
            score = _compute_ratio(aligned, index, _find_others(views, index)) / ALIGNED_RATIO
            # Features also put a new image of a rare subject near its one example, so the aligned
            # pixels must point to the same image.
            if candidates[index] == feature_source:
                score = max(score, feature_ratio / FEATURE_RATIO)
        if score > 1 and _is_sparse(sample):
            score = min(score, SPARSE_DISTANCE / max(aligned[index], EPSILON))
        is_pixel_copy = bool(passes_pixel_test and score > 1)
        return Match(int(candidates[index]), float(score), float(aligned.min()), is_pixel_copy)

    def find_near_duplicates(self, indices: Sequence[int]) -> list[bool]:
        """Return whether each of these training images nearly equals one that is no duplicate."""
        images, results = self.training[list(indices)], []
        for index, image, row in zip(indices, images, self._find_candidates(images), strict=True):
            candidates = np.unique([index, *row])
            views = _flatten_with_mirror(self.training[candidates])
            others = candidates[_find_others(views, int(np.searchsorted(candidates, index)))]
            match = self._match_sample(image, others) if len(others) else None
            results.append(bool(match and match.is_near_duplicate))
        return results
