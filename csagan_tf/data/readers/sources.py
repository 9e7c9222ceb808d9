"""From `dataset` to its files, their fingerprint, and the reader that serves them."""

import dataclasses
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from csagan_tf.data.array_cache import is_cached_array_path
from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import Source
from csagan_tf.data.errors import DataError
from csagan_tf.data.readers import arrays, celeba, mnist, tfds
from csagan_tf.data.readers.image_directory import DirectoryReader
from csagan_tf.errors import format_option
from csagan_tf.utils import archives, paths
from csagan_tf.utils.file_sources import compute_fingerprint

NAMED_DATASETS = ("celeba", "mnist", "mnist_small")
PATH_TYPES = "a directory, a zip, a tar, a .parquet or an .npz"
MAX_SEARCH_DEPTH = 3  # Below `data_dir`.
# The source types that a setting applies to, and their description.
SUPPORTED_SOURCES = dict(
    labels=({"files"}, "a directory or an archive"),
    exclude=({"files"}, "a directory or an archive"),
    sheet=({"files"}, "a workbook of labels"),
    split=({"files", ".parquet", ".npz", "tfds"}, "directories, a table, parquet or tfds"),
    label_columns=({"files", ".parquet", ".npz", "tfds", "celeba"}, "a table, tfds or celeba"),
    image_column=({"files", ".parquet", "tfds"}, "a table, parquet or tfds"),
    data_dir=({"celeba", "mnist", "tfds"}, "celeba, mnist or tfds:NAME"),
)


def is_path(dataset: str) -> bool:
    return dataset not in NAMED_DATASETS and not dataset.startswith("tfds:")


def get_short_name(dataset: str) -> str:
    """Return the data's name for a run directory."""
    if is_cached_array_path(dataset):
        return "arrays"
    if not is_path(dataset):
        return re.sub("[/:]", "_", dataset.removeprefix("tfds:"))
    path = Path(os.path.abspath(dataset))
    return Path(archives.TAR_EXTENSION.sub(".tar", path.name)).stem if path.is_file() else path.name


def resolve_paths(config: DataConfig) -> DataConfig:
    """Return `config` with absolute paths, so that it is independent of the working directory."""
    names = ["data_dir", "labels"] + ["dataset"] * is_path(config.dataset)
    given = {name: getattr(config, name) for name in names if getattr(config, name)}
    absolute: Any = {name: os.path.abspath(paths.expand_path(path)) for name, path in given.items()}
    return dataclasses.replace(config, **absolute)


def _get_source_type(dataset: str) -> str:
    path, option = Path(dataset), format_option("dataset", dataset)
    if not is_path(dataset):
        return dataset.partition(":")[0]
    if is_cached_array_path(dataset) and not path.exists():
        raise DataError(
            "The arrays that were given in Python are no longer in the cache. Give them to "
            "csagan_tf.train again, or save them as an .npz and give it as `dataset`."
        )
    if not (dataset and path.exists()):
        names = ", ".join(NAMED_DATASETS)
        raise DataError(f"{option} doesn't exist. Give {PATH_TYPES}, {names} or tfds:NAME.")
    if path.is_dir() or archives.is_archive(path.name):
        return "files"
    if path.suffix.lower() not in (".npz", ".parquet"):
        raise DataError(f"{option} is not {PATH_TYPES}. A table goes in `labels`.")
    return path.suffix.lower()


def open_source(config: DataConfig) -> Source:
    dataset, source_type = config.dataset, _get_source_type(config.dataset)
    for name, (source_types, description) in SUPPORTED_SOURCES.items():
        if getattr(config, name) and source_type not in source_types:
            raise DataError(f"`{name}` goes with {description}, not {get_short_name(dataset)}.")
    if source_type in ("celeba", "mnist"):
        return _open_public_source(config)
    if source_type == "tfds":
        hint = "Check the name and the network, or give a prepared copy as `data_dir`."
        return tfds.open_source(dataset.removeprefix("tfds:"), config, hint)
    files = archives.open_files(Path(dataset) if is_path(dataset) else mnist.SMALL)
    fingerprint = files.compute_fingerprint([config.labels])
    if source_type in (".npz", "mnist_small"):
        return Source(fingerprint, partial(arrays.read_dataset, files, config), files.close)
    return Source(fingerprint, lambda: DirectoryReader(files, config).read_dataset(), files.close)


def _find_paths(root: Path, pattern: str) -> Iterator[Path]:
    """Yield the paths whose names match `pattern` in any letter case, shallowest first."""
    level = [root] if root.is_dir() else []
    for _ in range(MAX_SEARCH_DEPTH + 1):
        entries = [entry for directory in level for entry in sorted(directory.iterdir())]
        yield from (entry for entry in entries if re.fullmatch(pattern, entry.name, re.IGNORECASE))
        # CelebA's image directories hold 200,000 entries and no metadata.
        level = [e for e in entries if not e.name.lower().startswith(("img_", ".")) and e.is_dir()]


def _open_public_source(config: DataConfig) -> Source:
    """Open the original files in `data_dir`, or else tensorflow-datasets' copy."""

    def find_file(pattern: str) -> Path | None:
        return next(filter(Path.is_file, _find_paths(root, pattern)), None)

    root, is_mnist = Path(config.data_dir), config.dataset == "mnist"
    name, file_list = ("mnist", mnist.FILES) if is_mnist else ("celeb_a", celeba.FILES)
    hint = f"Fetch {file_list}, put them in one directory, and give it as `data_dir`."
    if not config.data_dir:
        return tfds.open_source(name, config, hint)
    if is_mnist and (images := find_file(r"train-images[-.]idx3-ubyte(\.gz)?")):
        if labels := find_file(r"train-labels[-.]idx1-ubyte(\.gz)?"):
            read = partial(mnist.read_dataset, images, labels)
            return Source(compute_fingerprint([images, labels]), read)
    elif not is_mnist and (labels := find_file(r"list_attr_celeba\.(txt|csv)")):
        partition = find_file(r"list_eval_partition\.(txt|csv)")
        archive = find_file(r"img_align_celeba\.zip")  # A directory may be partly extracted.
        if images := archive or next(_find_paths(root, "img_align_celeba"), None):
            files, tables = archives.open_files(images), [labels, partition or ""]
            read = partial(celeba.read_dataset, files, labels, partition, config)
            return Source(files.compute_fingerprint(tables), read, files.close)
    copies = (path.parent for path in _find_paths(root, r"dataset_info\.json"))
    if newest := max((path for path in copies if name in path.parts[-3:]), default=None):
        return tfds.open_source(name, config, hint, newest)
    raise DataError(
        f"{format_option('data_dir', root)} doesn't hold {config.dataset}'s files. {hint}"
    )
