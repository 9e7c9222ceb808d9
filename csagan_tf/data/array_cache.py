"""Data from Python, stored as an `.npz` so that it is read, and named by a run, as files are."""

import contextlib
import hashlib
import re
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from csagan_tf.errors import UserError
from csagan_tf.utils import cache_store, npz_files, outputs
from csagan_tf.utils.image_files import encode_image
from csagan_tf.utils.table_files import format_cell

_leases: dict[str, contextlib.ExitStack] = {}  # Protect each file until `transfer_lease`.


def is_cached_array_path(dataset: str) -> bool:
    """Return whether `dataset` came from `cache_arrays`, on this or another machine."""
    return bool(re.fullmatch(r"arrays-[0-9a-f]{32}\.npz", Path(dataset).name))


def cache_arrays(images: Any, labels: Any = None, **names: Any) -> str:
    """Store the arguments of `csagan_tf.train` under a hash of their content."""
    arrays = {}
    if isinstance(images, list | tuple) and all(isinstance(i, Image.Image) for i in images):
        files = list(map(encode_image, images))
        arrays["file_bytes"] = np.frombuffer(b"".join(files), np.uint8)
        arrays["file_sizes"] = np.array(list(map(len, files)), np.int64)
    else:
        arrays["images"] = _to_array("images", images)
    if hasattr(labels, "columns") and names.get("label_names") is None:  # A DataFrame.
        arrays["column_titles"] = np.array(list(map(str, labels.columns)))
        labels = np.stack([_format_cells(labels[title]) for title in labels.columns], 1)
    for name, value in dict(labels=labels, **names).items():
        if value is not None:
            arrays[name] = _to_array(name, value)

    digest = hashlib.sha256()
    for name, array in arrays.items():
        digest.update(ascii((name, array.dtype.str, array.shape)).encode())
        for block in np.array_split(np.atleast_1d(array), array.nbytes // 2**22 + 1):
            digest.update(block.tobytes())
    key = digest.hexdigest()[:32]
    path = cache_store.get_root() / "arrays" / key / f"arrays-{key}.npz"
    lease = cache_store.lease_entry(path.parent)
    _leases.setdefault(str(path), contextlib.ExitStack()).enter_context(lease)
    if not npz_files.is_intact(path):
        with outputs.open_atomic(path) as file:
            np.savez(file, allow_pickle=False, **arrays)
    return str(path)


def transfer_lease(dataset: str, owner: object) -> None:
    """Keep arrays from `cache_arrays` in the cache until `owner` is garbage collected."""
    if lease := _leases.pop(dataset, None):
        weakref.finalize(owner, lease.close)


def pin_arrays(dataset: str, run_dir: Path) -> None:
    """Keep arrays from `cache_arrays` in the cache for as long as `run_dir` exists."""
    entry = Path(dataset).parent
    if entry.parent == cache_store.get_root() / "arrays" and entry.exists():
        cache_store.pin_entry(entry, run_dir)


def _format_cells(values: Any) -> np.ndarray:
    return np.array(list(map(format_cell, values)), str)


def _to_array(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError, TypeError:
        raise UserError(f"`{name}` must be one array, whose items all have one shape.") from None
    if array.dtype == object and name == "images":
        raise UserError(f"`images` must be uint8 arrays or PIL images. Received: {value!r:.80}")
    return _format_cells(array.flat).reshape(array.shape) if array.dtype == object else array
