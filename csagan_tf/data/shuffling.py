"""The order of the examples, as a function of a seed and a position."""

import functools

import numpy as np


@functools.lru_cache(maxsize=2)
def _get_permutation(seed: int, epoch: int, count: int) -> np.ndarray:
    # NumPy promises that RandomState's output, unlike Generator's, never changes.
    return np.random.RandomState([seed, epoch]).permutation(count)


def get_shuffled_indices(seed: int, first: int, length: int, count: int) -> np.ndarray:
    """Return part of the endless sequence in which each epoch visits `count` examples once."""
    first_epoch, offset = divmod(first, count)
    epochs = range(first_epoch, (first + length - 1) // count + 1)
    permutations = [_get_permutation(seed, epoch, count) for epoch in epochs]
    return np.concatenate([permutations[0][offset:][:length], *permutations[1:]])[:length]


def sample_indices(count: int, max_count: int) -> np.ndarray:
    """Return a fixed random subset, since data is often stored class by class."""
    return get_shuffled_indices(2, 0, min(count, max_count), count)
