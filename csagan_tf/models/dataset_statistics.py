"""One pass over the data that `fit` is given, to check it and to count its labels."""

import collections
import heapq
import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.config import Geometry
from csagan_tf.errors import UserError
from csagan_tf.labels import Labels
from csagan_tf.models import batch

BATCH_SIZE = 1024
MAX_STREAMED_EXAMPLES = 2**18  # Of data whose length is unknown.


def is_batched(x: Any) -> bool:
    return isinstance(x, (tf.data.Dataset, keras.utils.PyDataset))


def _iterate_batches(x: Any, y: Any, steps: int) -> tuple[Iterator[Any], bool]:
    """Return the batches, and whether they are known to end."""
    if is_batched(x):
        is_finite = x.cardinality() >= 0 if isinstance(x, tf.data.Dataset) else x.num_batches
        return (iter(x) if is_finite else itertools.islice(x, steps or None)), bool(is_finite)
    if not hasattr(x, "shape"):
        raise UserError(
            "`x` must be an array, a batched tf.data.Dataset or a PyDataset, since it is read "
            f"once before training. Received: {type(x).__name__}"
        )
    if y is not None and len(y) != len(x):
        raise UserError(f"`x` and `y` differ in length: {len(x):,} images and {len(y):,} labels.")
    parts = (slice(start, start + BATCH_SIZE) for start in range(0, len(x), BATCH_SIZE))
    return ((x[part], None if y is None else np.asarray(y[part])) for part in parts), True


def get_example_count(geometry: Geometry) -> int:
    """Return how many random examples `GAN.adapt_to_examples` receives, at most."""
    return min(2048, 2**23 // geometry.pixel_count)


def scan_dataset(
    x: Any, y: Any, geometry: Geometry, steps: int
) -> tuple[Labels, np.ndarray, np.ndarray]:
    """Return the labels of all the data, and the images and labels of a random subset.

    Of infinite data, only the first `steps` batches are read.
    """
    random, reservoir = np.random.RandomState(0), list[tuple[float, int, Any, Any]]()
    counts = collections.Counter[bytes]()
    batches, is_finite = _iterate_batches(x, y, steps)
    for data in batches:
        images, rows = (tensor.numpy() for tensor in batch.unpack_batch(data, geometry))
        if images.dtype != np.uint8 and not np.abs(images).max() <= 2:
            raise UserError(
                "`x` must be uint8, or floats from -1 to 1 (use `x / 127.5 - 1`). Received: "
                f"dtype={images.dtype}, min={images.min()}, max={images.max()}"
            )
        if rows.shape[1] > 1 and np.size(data[1]) == len(rows) and not rows.any(1).all():
            raise UserError(
                f"Class numbers in `y` must be from 0 to {geometry.num_labels - 1}. "
                f"Received: {np.min(data[1])} to {np.max(data[1])}"
            )
        if not ((rows >= 0) & (rows <= 1)).all():
            raise UserError(f"`y` must hold 0 and 1. Write -1 as 0. Received: {np.unique(rows)}")
        for index, (image, row) in enumerate(zip(images, rows, strict=True), counts.total()):
            push = (
                heapq.heappush
                if len(reservoir) < get_example_count(geometry)
                else heapq.heappushpop
            )
            push(reservoir, (random.rand(), index, image.copy(), row))
        counts.update(map(bytes, (rows > 0.5).astype(np.uint8)))
        if not is_finite and counts.total() >= MAX_STREAMED_EXAMPLES:
            break
    if not counts:
        raise UserError("`x` holds no images.")
    keys, names = sorted(counts), tuple(map(str, range(geometry.num_labels)))
    table = np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), len(names))
    *_, images, rows = map(np.stack, zip(*sorted(reservoir), strict=True))
    return Labels(names, table, np.array([counts[key] for key in keys])), images, rows
