"""The weights file: all that sampling needs, in one `.safetensors` file that is safe to share.

Its arrays are the EMA generator's and the data's label combinations. One entry of its
metadata holds a JSON record of the rest. Nothing in it is code, a path or a file's name.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from csagan_tf import migrations
from csagan_tf.config import Config, Geometry
from csagan_tf.data.config import Preprocessing
from csagan_tf.errors import UnregisteredComponentError, UserError, format_option
from csagan_tf.labels import Labels, check_label_count
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import Overrides, Settings, get_fields
from csagan_tf.snapshot import Snapshot
from csagan_tf.utils import outputs, runtime

FORMAT = 3
SETTINGS_VERSIONS = {1: 2, 2: 5, 3: 6}  # Of each format.
SUFFIX, NAME = ".safetensors", "model.safetensors"
MAX_BYTES, MAX_HEADER = 2**32, 2**23
RECORD, GENERATOR, COMBINATIONS, COUNTS = "csagan_tf", "generator/", "combinations", "counts"


@dataclasses.dataclass(frozen=True)
class ExportedSnapshot(Snapshot):
    """A snapshot from a weights file, which has no run to hold its preprocessing."""

    preprocessing: Preprocessing


def get_preprocessing(snapshot: Snapshot | None, run: Run | None) -> Preprocessing:
    """Return how the model's training images were preprocessed."""
    if run:
        return run.preprocessing
    if isinstance(snapshot, ExportedSnapshot):
        return snapshot.preprocessing
    has_alpha = snapshot and snapshot.geometry.has_alpha
    return Preprocessing(background="transparent" if has_alpha else "auto")


def cast_to_float16(snapshot: Snapshot) -> Snapshot:
    """Round the kernels to float16. Biases and statistics are few, and need their range."""
    weights = {
        name: array.astype(np.float16) if array.ndim > 1 and abs(array).max() < 2**15 else array
        for name, array in snapshot.weights.items()
    }
    return dataclasses.replace(snapshot, weights=weights)


def write_weights(path: Path, snapshot: Snapshot, preprocessing: Preprocessing) -> None:
    labels = snapshot.data_labels
    arrays = {GENERATOR + name: array for name, array in snapshot.weights.items()}
    arrays[COMBINATIONS] = np.packbits(labels.combinations, axis=1)
    arrays[COUNTS] = labels.counts.astype(np.int64)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    record = dict(
        note=outputs.format_marker("an export"),
        format=FORMAT,
        step=snapshot.step,
        image_size=snapshot.geometry.size,
        channels=snapshot.geometry.channels,
        settings=vars(snapshot.config) | dict(init_from=""),  # It may be a path.
        preprocessing=vars(preprocessing),
        label_names=labels.names,
        label_groups=labels.groups,
    )
    text = json.dumps(record | dict(sha256=compute_checksum(record, arrays)))
    with outputs.open_atomic(path) as file:
        file.write(safetensors.numpy.save(arrays, {RECORD: text}))


def compute_checksum(record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    """The container has none of its own, so a flipped bit would pass for a weight."""
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_BYTES >> 30} GiB for a weights file.")


def read_weights(path: Path, name: str = "", trusted: bool = False) -> ExportedSnapshot:
    """Open a file that messages call `name`. Unless it is `trusted`, this starts TensorFlow."""
    name = name or str(path)
    check_size(path.stat().st_size, name)
    try:
        record, arrays = _read_contents(path)
        snapshot = _create_snapshot(record, arrays)
        if not trusted:
            _check_shapes(snapshot)
    except UnregisteredComponentError:
        raise
    except _UnsupportedVersionError as error:
        raise UserError(f"{name} is from a later csagan_tf: {error}. Upgrade csagan_tf.") from None
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        cause = "".join(filter(str.isprintable, cause[:200]))
        raise UserError(
            f"{name} is corrupt, or is no weights file of csagan_tf: {cause}. Those come from "
            f"an export with {format_option('format', 'weights')}."
        ) from None
    return snapshot


class _UnsupportedVersionError(Exception):
    """A later version wrote the file."""


def _read_contents(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """No array is read until the header has shown that csagan_tf wrote the file."""
    with open(path, "rb") as start:
        if int.from_bytes(start.read(8), "little") > MAX_HEADER:
            raise ValueError("it doesn't start like one")
    with safetensors.safe_open(path, "numpy") as file:
        if RECORD not in (metadata := file.metadata() or {}):
            raise ValueError("another program wrote it")
        record = json.loads(metadata[RECORD])
        if record["format"] > FORMAT:
            raise _UnsupportedVersionError(
                f"it has format {record['format']}, and this one reads up to {FORMAT}"
            )
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if record.pop("sha256") != compute_checksum(record, arrays):
        raise ValueError("its checksum is wrong")
    return record, arrays


def _create_snapshot(record: dict[str, Any], arrays: dict[str, np.ndarray]) -> ExportedSnapshot:
    if record["format"] == 1:
        record["label_groups"] = migrations.infer_label_groups(record["label_names"])
        record["preprocessing"] = record["reading"] | dict(black_level=0)
    labels = _parse_labels(record["label_names"], arrays.pop(COMBINATIONS), arrays.pop(COUNTS))
    labels = dataclasses.replace(labels, groups=record["label_groups"])
    size, channels, step = (record[name] for name in ("image_size", "channels", "step"))
    if {type(channels), type(step)} != {int} or channels not in (1, 3, 4):
        raise ValueError("its channels or step are impossible")
    weights = {}
    for name, array in arrays.items():
        if array.dtype not in (np.float16, np.float32) or not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite float16 or float32")
        weights[name.removeprefix(GENERATOR)] = array.astype(np.float32)
    settings = migrations.migrate_settings(record["settings"], SETTINGS_VERSIONS[record["format"]])
    config = _parse_settings(Config, settings)
    preprocessing = _parse_settings(Preprocessing, record["preprocessing"])
    geometry = Geometry(size, channels, len(labels.names))
    if geometry.has_alpha != preprocessing.has_alpha:
        raise ValueError("its channels don't fit its background")
    return ExportedSnapshot(config, geometry, labels, weights, step, preprocessing)


def _parse_settings(group: type[Settings], stored: Mapping[str, Any]) -> Any:
    if unknown := sorted(stored.keys() - get_fields(group).keys()):
        raise _UnsupportedVersionError(f"it has the setting {unknown[0][:40]!r}")
    return Overrides(group, stored).apply_to()


def _parse_labels(names: list[str], packed: np.ndarray, counts: np.ndarray) -> Labels:
    check_label_count(len(names))
    if not (
        all(isinstance(name, str) for name in names)
        and (counts.dtype, counts.ndim) == (np.int64, 1)
        and packed.shape == (len(counts), -(-len(names) // 8))
        and len(counts)
        and 0 < counts.min() <= counts.max() < 2**31
    ):
        raise ValueError("its labels don't fit their names or their counts")
    return Labels(tuple(names), np.unpackbits(packed, axis=1, count=len(names)), counts)


def _check_shapes(snapshot: Snapshot) -> None:
    """Build the generator in a graph that never runs, where even a huge one takes no memory."""
    runtime.start_tensorflow()
    import tensorflow as tf

    from csagan_tf.models.generators import create_generator

    with tf.Graph().as_default():
        generator = create_generator(snapshot.config, snapshot.geometry)
    expected = {
        (name, tuple(weight.shape)) for name, weight in generator.get_named_weights().items()
    }
    if mismatches := expected ^ {(name, array.shape) for name, array in snapshot.weights.items()}:
        raise ValueError(f"its weights don't fit its settings at {min(mismatches)[0]}")
