"""MNIST's training set, from its idx files."""

import functools
import gzip
import zlib
from pathlib import Path

import numpy as np

from csagan_tf.data import decoding
from csagan_tf.data.dataset import Dataset, name_images
from csagan_tf.data.label_columns import assign_classes
from csagan_tf.errors import UserError

SMALL = Path(__file__).parents[1] / "mnist_small" / "mnist_small.npz"
FILES = "train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz"


def read_idx(path: Path, rank: int) -> np.ndarray:
    """Return the uint8 array in an idx file, which may be gzipped."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if data[:4] != bytes([0, 0, 8, rank]):
            raise ValueError("wrong magic number")
        shape = np.frombuffer(data, ">u4", rank, offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is not a valid idx file ({error}). Fetch it again.") from None


def read_dataset(images: Path, labels: Path) -> Dataset:
    pixels, digits = read_idx(images, 3)[..., None], read_idx(labels, 1).astype(str).tolist()
    if (count := len(pixels)) != len(digits):
        raise UserError(f"{images} has {count:,} images, and {labels} {len(digits):,} labels.")
    decode = functools.partial(decoding.resize_arrays, np.array_split(pixels, count // 1000 + 1))
    return Dataset(assign_classes(name_images(count), digits), decode)
