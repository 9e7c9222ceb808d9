"""From settings to a `CachedDataset`: decoded once, then found again and verified at each use.

An entry is named after the settings and the fingerprint of the files, so any change decodes the
images again. Derived results have their own directory, named after the pixels and labels.
"""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import weakref
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from csagan_tf.config import Geometry
from csagan_tf.data import array_cache, holdout, pixel_file
from csagan_tf.data.config import DataConfig, Preprocessing
from csagan_tf.data.dataset import Dataset, Source
from csagan_tf.data.errors import expand_options
from csagan_tf.data.readers import sources
from csagan_tf.image_size import format_size
from csagan_tf.labels import Labels
from csagan_tf.utils import cache_store, outputs
from csagan_tf.utils.file_sources import compute_fingerprint

VERSION = 8  # Part of the key. Increment it when the same files would be read differently.
RESOLVED_SETTINGS = ("image_size", "background", "resample")
PIXELS, METADATA = "images.u8", "metadata.npz"


@dataclasses.dataclass(frozen=True)
class CachedDataset:
    """A data set as training sees it. It stays in the cache while `images` is alive."""

    images: np.memmap  # uint8 [N,H,W,C]
    rows: np.ndarray  # int32 [N], into `labels.combinations`.
    labels: Labels
    digest: str  # Of the images and labels, wherever they are stored.
    notes: list[str]  # What was excluded.
    directory: Path  # For results that are derived from these pixels and labels.
    preprocessing: Preprocessing

    @property
    def geometry(self) -> Geometry:
        _, height, width, channels = self.images.shape
        return Geometry(format_size(width, height), channels, len(self.labels.names))

    def get_resolved_settings(self) -> dict[str, Any]:
        """Return the `DataConfig` settings whose defaults follow from the images' statistics."""
        values = vars(self.preprocessing) | dict(image_size=self.geometry.size)
        return {name: values[name] for name in RESOLVED_SETTINGS}

    def get_examples(self, indices: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return uint8 images and float32 labels."""
        labels = self.labels.combinations[self.rows[indices]].astype(np.float32)
        return np.asarray(self.images[indices]), labels

    def read_image_names(self) -> list[str]:
        """Return the file name of each image, or `image N` where the images aren't files."""
        with np.load(Path(str(self.images.filename)).with_name(METADATA)) as arrays:
            return json.loads(arrays["files"].item())

    def format_summary(self) -> str:
        kind = {1: "grey", 3: "colour", 4: "RGBA"}[self.geometry.channels]
        size, labels = self.geometry.format_size(), self.labels.format_summary()
        return f"{len(self.images):,} {kind} images, {size}, {labels}"


def prepare_dataset(config: DataConfig, is_held_out: bool = False) -> CachedDataset:
    """Return the data from the cache, decoding it first if any file or setting has changed.

    With a `holdout`, that is the training part or, with `is_held_out`, the other.
    """
    config = sources.resolve_paths(config)
    cache_store.get_size_limit()  # Validates the limit before the work.
    with contextlib.closing(sources.open_source(config)) as source:
        data = _find_or_create_entry(source, dataclasses.replace(config, holdout=None))
    if config.holdout:
        read_part = functools.partial(holdout.read_part, data, config.holdout, is_held_out)
        # Each part has its own entry, which is stale once the whole set's entry changes.
        settings = dataclasses.replace(
            config,
            dataset=f"{config.dataset}:{is_held_out}",
            image_size=data.geometry.size,
            **data.preprocessing.get_data_settings(),
        )
        data = _find_or_create_entry(Source(str(data.images.filename), read_part), settings)
    array_cache.transfer_lease(config.dataset, data.images)
    return data


def _get_entry_path(*keys: bytes) -> Path:
    name = "".join(hashlib.sha256(key).hexdigest()[: 32 // len(keys)] for key in keys)
    return cache_store.get_root() / "data" / name


def _find_or_create_entry(source: Source, config: DataConfig) -> CachedDataset:
    def get_path(**values: Any) -> Path:
        settings = ascii((VERSION, dataclasses.replace(config, **values)))
        return _get_entry_path(settings.encode(), source.fingerprint.encode())

    # An entry that resolved some settings also serves a request that states their values.
    given = {n: getattr(config, n) for n in RESOLVED_SETTINGS if getattr(config, n)}
    for values in itertools.product(*((None, value) for value in given.values())):
        if (path := get_path(**dict(zip(given, values, strict=True)))).exists():
            with contextlib.suppress(Exception):  # A corrupt entry is created again.
                if given.items() <= (data := _load_entry(path)).get_resolved_settings().items():
                    return data
    entry = get_path()
    with cache_store.lease_entry(entry), filelock.FileLock(entry / "lock"):
        with contextlib.suppress(Exception):
            return _load_entry(entry)
        _write_entry(entry, source.read(), config)
        data = _load_entry(entry)
    # Entries with the same settings and another fingerprint are stale.
    cache_store.evict_entries(stale=list(entry.parent.glob(f"{entry.name[:16]}*")))
    return data


def _write_entry(entry: Path, dataset: Dataset, config: DataConfig) -> None:
    with outputs.open_atomic(path := entry / PIXELS) as file:
        writer, preprocessing = pixel_file.write_pixels(file, dataset, config)
    files, labels, rows, notes = dataset.labelled
    if writer.failures:
        files = [name for index, name in enumerate(files) if index not in writer.failures]
        rows = np.delete(rows, list(writer.failures))
        labels, rows = Labels.from_table(labels.names, labels.combinations, rows, labels.groups)
    encoded = json.dumps(labels.names).encode() + labels.combinations.tobytes() + rows.tobytes()
    content = dict(
        shape=writer.shape,
        names=labels.names,
        groups=labels.groups,
        digest=hashlib.sha256(np.array(writer.checksums, "<u4").tobytes() + encoded).hexdigest(),
        preprocessing=vars(preprocessing),
        checksums=cache_store.compute_checksums(path),
    )
    notes = [*notes, *(f"damaged: {cause}" for cause in writer.failures.values())]
    notes += writer.statistics.format_notes(config, writer.options)
    documents = dict(content=content, files=files, notes=notes)
    arrays = {name: np.array(json.dumps(value).encode()) for name, value in documents.items()}
    arrays |= dict(rows=rows, combinations=labels.combinations, counts=labels.counts)
    with outputs.open_atomic(entry / METADATA) as file:
        np.savez(file, allow_pickle=False, state=compute_fingerprint([path]), **arrays)


def _load_entry(entry: Path) -> CachedDataset:
    """Open and verify `entry`. Any exception means that it is missing or corrupt."""
    with contextlib.ExitStack() as leases:
        path = leases.enter_context(cache_store.lease_entry(entry)) / PIXELS
        with open(entry / METADATA, "rb") as file, np.load(file) as archive:
            arrays = dict(archive)  # Reading a member verifies its CRC.
        content, notes = (json.loads(arrays[key].item()) for key in ("content", "notes"))
        is_unmodified = arrays["state"] == compute_fingerprint([path])
        cache_store.verify_checksums(path, content["checksums"], is_spot_check=is_unmodified)
        pixels = np.memmap(path, np.uint8, "r", shape=tuple(content["shape"]))
        directory = _get_entry_path(arrays["content"].item())
        leases.enter_context(cache_store.lease_entry(directory))
        weakref.finalize(pixels, leases.pop_all().close)
    names, rows, notes = tuple(content["names"]), arrays["rows"], list(map(expand_options, notes))
    labels = Labels(names, arrays["combinations"], arrays["counts"], content["groups"])
    preprocessing = Preprocessing(**content["preprocessing"])
    return CachedDataset(pixels, rows, labels, content["digest"], notes, directory, preprocessing)
