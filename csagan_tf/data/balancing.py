"""Oversampling of small classes, and the random affine warps of the repeated images."""

import dataclasses

import numpy as np
from PIL import Image

from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.shuffling import get_shuffled_indices
from csagan_tf.labels import Labels

MAX_REPEATS = 16
UNWARPED_CLASS_SIZE = 500  # The warp strength falls to 0 as a class grows to this many images.


def compute_repeat_counts(labels: Labels, balance: float) -> np.ndarray:
    """Return how often an epoch holds each image, for each of `labels.combinations`."""
    ratios = (labels.counts.max() / labels.counts) ** (balance * labels.is_multiclass)
    return np.minimum(ratios.round(), MAX_REPEATS).astype(np.int64)


def get_oversampled_labels(labels: Labels, balance: float) -> Labels:
    """Return `labels` with the counts of one epoch."""
    counts = labels.counts * compute_repeat_counts(labels, balance)
    return dataclasses.replace(labels, counts=counts)


def apply_affine(image: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Add `amounts[:, :2]` to the identity matrix. Shift by `amounts[:, 2]` quarters of a side."""
    size = np.array(image.shape[1::-1])  # Width and height.
    padding = [(side, side) for side in image.shape[:2]] + [(0, 0)]
    padded = Image.fromarray(np.pad(image, padding, "symmetric").squeeze())
    matrix, centre = np.eye(2) + amounts[:, :2], size / 2
    offset = size + centre - matrix @ centre + amounts[:, 2] * size / 4
    transform = Image.Transform.AFFINE, np.c_[matrix, offset].ravel().tolist()
    warped = padded.transform(tuple(size), *transform, Image.Resampling.BICUBIC)
    return np.asarray(warped).reshape(image.shape)


class EpochSampler:
    """The endless sequence of training examples, as a function of `seed`."""

    def __init__(self, data: CachedDataset, seed: int, balance: float, warp: float) -> None:
        repeat_counts = compute_repeat_counts(data.labels, balance)
        self._rows, self._seed, self._ends = data.rows, seed, np.cumsum(repeat_counts[data.rows])
        self._warps = warp * np.maximum(1 - data.labels.counts / UNWARPED_CLASS_SIZE, 0)
        self.has_warps = bool(self._warps[repeat_counts > 1].any())

    def get_indices(self, first: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the image indices from position `first` on, and the warp strength of each."""
        positions = get_shuffled_indices(self._seed, first, length, int(self._ends[-1]))
        indices = np.searchsorted(self._ends, positions, "right")
        is_repeat = positions + 1 < self._ends[indices]
        return indices, self._warps[self._rows[indices]] * is_repeat

    def warp_repeats(self, first: int, images: np.ndarray) -> np.ndarray:
        """Return `images`, the examples from position `first` on, with each repeat warped."""
        images, (_, warps) = images.copy(), self.get_indices(first, len(images))
        for index in np.flatnonzero(warps).tolist():
            random = np.random.RandomState([self._seed, *divmod(first + index, 2**32)])
            amounts = warps[index] * random.uniform(-1, 1, (2, 3))
            images[index] = apply_affine(images[index], amounts)
        return images
