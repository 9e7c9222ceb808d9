"""Reading `.npz` files in batches, without unpickling."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from csagan_tf.errors import UserError

BATCH_BYTES = 2**22


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[Any]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            yield arrays
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        pickled = "it holds Python objects, which are never unpickled; save numbers and str arrays"
        cause = pickled if "pickle" in str(error) else error
        raise UserError(f"Can't read {path}: {cause}.") from None


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape of a `.npy` file, whether it is in Fortran order, and its dtype."""
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def read_batches(path: Path, key: str, is_retained: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the retained images of the uint8 array `key`, as batches of `[n,H,W,C]`."""
    with open_npz(path) as arrays, arrays.zip.open(f"{key}.npy") as file:
        shape, is_fortran_order, _ = read_header(file)
        images, image_bytes = arrays[key] if is_fortran_order else None, math.prod(shape[1:])
        step = max(BATCH_BYTES // image_bytes, 1)
        for start in range(0, shape[0], step):
            mask = is_retained[start : start + step]
            if images is None:
                batch = np.frombuffer(file.read(len(mask) * image_bytes), np.uint8)
            else:
                batch = images[start : start + step]
            batch = batch.reshape(len(mask), *shape[1:3], -1)
            yield batch if mask.all() else batch[mask]


def is_intact(path: Path) -> bool:
    """Return whether `path` exists and each of its arrays matches its CRC."""
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
    return False
