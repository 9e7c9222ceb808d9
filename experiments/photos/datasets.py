"""The benchmark's sets. Each has training images, and reference images that no run trains on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from csagan_tf.data import cache
from csagan_tf.data.config import DataConfig
from experiments.photos.base_data import ANIMALS, OBJECTS

UNEQUAL_COUNTS = dict(dandelion=250, tulips=80, sunflowers=40, roses=20, daisy=10)
REFERENCE_COUNT = 2000

type Arrays = dict[str, np.ndarray]  # As an .npz file of `train` holds them.


def read_images(path: Path, size: int, dataset: str = "") -> Arrays:
    """Read `path` as `train` does, in a fixed random order."""
    location = dict(dataset=dataset, data_dir=str(path)) if dataset else dict(dataset=str(path))
    data = cache.prepare_dataset(DataConfig(image_size=size, **location))  # type: ignore[arg-type]
    images, labels = data.get_examples(np.random.default_rng(0).permutation(len(data.images)))
    return dict(images=images, labels=labels, label_names=np.array(data.labels.names))


def select_rows(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    return arrays | {name: arrays[name][rows] for name in ("images", "labels")}


def split_flowers(data_dir: Path, size: int) -> tuple[Arrays, Arrays]:
    reference = read_images(data_dir / "flowers_more.zip", size)
    return read_images(data_dir / "flowers", size), select_rows(reference, slice(REFERENCE_COUNT))


def split_unequal_flowers(data_dir: Path, size: int) -> tuple[Arrays, Arrays]:
    """The reference has the same proportions, and as many images as the largest class allows."""
    arrays = read_images(data_dir / "flowers_more.zip", size)
    counts = arrays["labels"] @ [UNEQUAL_COUNTS[name] for name in arrays["label_names"]]
    ranks = (arrays["labels"].cumsum(0) * arrays["labels"]).sum(1) / counts
    limit = ranks[counts == counts.max()].max()
    return select_rows(arrays, ranks <= 1), select_rows(arrays, (ranks > 1) & (ranks <= limit))


def split_faces(data_dir: Path, size: int, count: int) -> tuple[Arrays, Arrays]:
    arrays = read_images(data_dir / "celeba", size, "celeba")
    return select_rows(arrays, slice(count)), select_rows(arrays, slice(-REFERENCE_COUNT, None))


def split_caltech(data_dir: Path, size: int, names: tuple[str, ...]) -> tuple[Arrays, Arrays]:
    arrays = read_images(data_dir / "caltech101.zip", size)
    labels = arrays["labels"][:, [arrays["label_names"].tolist().index(name) for name in names]]
    arrays = select_rows(arrays | dict(labels=labels, label_names=np.array(names)), labels.any(1))
    return select_rows(arrays, slice(0, None, 2)), select_rows(arrays, slice(1, None, 2))


SPLITS: dict[str, Callable[[Path], tuple[Arrays, Arrays]]] = dict(
    flowers=lambda data_dir: split_flowers(data_dir, 64),
    unequal=lambda data_dir: split_unequal_flowers(data_dir, 64),
    faces=lambda data_dir: split_faces(data_dir, 64, 500),
    animals=lambda data_dir: split_caltech(data_dir, 64, ANIMALS),
    objects=lambda data_dir: split_caltech(data_dir, 64, OBJECTS),
    flowers128=lambda data_dir: split_flowers(data_dir, 128),
    faces14000=lambda data_dir: split_faces(data_dir, 64, 14_000),
)
