"""Arrays that are slow to compute, cached beside the prepared data."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from csagan_tf.utils import outputs

type Arrays = dict[str, np.ndarray]


def load_or_compute(
    path: Path, shapes: Mapping[str, tuple[int, ...]], compute: Callable[[], Arrays]
) -> Arrays:
    """Read the `.npz` at `path`. Recompute it if it is corrupt or lacks the leading `shapes`."""
    # Corruption can surface in zipfile, in zlib or in NumPy's parser.
    with contextlib.suppress(Exception), open(path, "rb") as file, np.load(file) as stored:
        arrays = {name: stored[name] for name in shapes}
        if all(arrays[name].shape[: len(shape)] == shape for name, shape in shapes.items()):
            return arrays
    arrays = compute()
    with outputs.open_atomic(path) as output_file:
        np.savez(output_file, allow_pickle=False, **arrays)
    return arrays
