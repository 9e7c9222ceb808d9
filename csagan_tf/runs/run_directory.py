"""A run directory: its settings, its labels, its format version and its lock."""

import contextlib
import dataclasses
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np

from csagan_tf import snapshot
from csagan_tf.config import Config, Geometry
from csagan_tf.data.config import DataConfig, Preprocessing
from csagan_tf.errors import UserError, format_option
from csagan_tf.labels import Labels
from csagan_tf.migrations import migrate_settings
from csagan_tf.runs import migrations, settings_file
from csagan_tf.runs.migrations import Record
from csagan_tf.runs.scoring_config import ScoringConfig
from csagan_tf.settings import get_fields, split_overrides
from csagan_tf.utils import outputs, paths

FORMAT = 6
METADATA_FILE, FLAGS_FILE, LABELS_FILE, LOCK_FILE = (
    "run.json",
    "config.flags",
    "labels.npz",
    ".lock",
)


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    data: DataConfig
    config: Config
    geometry: Geometry
    labels: Labels
    digest: str  # Of the training images and labels.
    run_id: str  # Its checkpoints carry this, which identifies them.
    has_saved: bool = False  # Whether it has ever had a checkpoint.
    preprocessing: Preprocessing = Preprocessing()
    has_implicit_data_settings: bool = False  # See `run_data`.
    scoring: ScoringConfig = ScoringConfig()

    @staticmethod
    def exists(path: Path) -> bool:
        return (path / METADATA_FILE).is_file()

    @classmethod
    def open(cls, run_dir: str | os.PathLike[str]) -> Run:
        path = paths.expand_path(run_dir)
        if not cls.exists(path):
            raise UserError(f"{path} is not a run directory: it has no {METADATA_FILE}.")
        try:
            metadata = json.loads((path / METADATA_FILE).read_bytes())
            if metadata["format"] > FORMAT:
                raise UserError(
                    f"{path} has run format {metadata['format']}, and this version of csagan_tf "
                    f"reads up to {FORMAT}. Upgrade csagan_tf."
                )
            stored = settings_file.read_settings(path / FLAGS_FILE)
            metadata, data, config, scoring = _parse_settings(path, metadata, stored)
            with np.load(path / LABELS_FILE) as arrays:
                names, groups = tuple(metadata["label_names"]), metadata["label_groups"]
                labels = Labels(names, arrays["combinations"], arrays["counts"], groups)
            geometry = Geometry(metadata["image_size"], metadata["channels"], len(labels.names))
            state = metadata["data_digest"], metadata["mark"], metadata["has_saved"]
            preprocessing = Preprocessing(**metadata["preprocessing"])
            is_implicit = metadata.get("has_implicit_data_settings", False)
            return cls(
                path, data, config, geometry, labels, *state, preprocessing, is_implicit, scoring
            )
        except UserError:
            raise
        except FileNotFoundError as error:
            raise UserError(f"{error.filename} is missing. Restore it from a copy.") from None
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{METADATA_FILE} or {LABELS_FILE} in {path} is corrupt ({error!r}). Restore it."
            ) from None

    def write_metadata(self) -> None:
        """Store the settings, in today's format. `run.json` comes last, and makes it a run."""
        settings_file.write_settings(self.path / FLAGS_FILE, self.scoring, self.data, self.config)
        if not self.exists(self.path):
            with outputs.open_atomic(self.path / LABELS_FILE) as file:
                np.savez_compressed(
                    file, combinations=self.labels.combinations, counts=self.labels.counts
                )
        metadata = dict(
            format=FORMAT,
            image_size=self.geometry.size,
            channels=self.geometry.channels,
            label_names=self.labels.names,
            label_groups=self.labels.groups,
            data_digest=self.digest,
            mark=self.run_id,
            has_saved=self.has_saved,
            preprocessing=vars(self.preprocessing),
        )
        with outputs.open_atomic(self.path / METADATA_FILE) as file:
            file.write(json.dumps(metadata, indent=1).encode())

    @property
    def model_labels(self) -> Labels:
        return snapshot.get_conditioning_labels(self.config, self.labels)


def _parse_settings(
    path: Path, metadata: Record, stored: Record
) -> tuple[Record, DataConfig, Config, ScoringConfig]:
    """Migrate a run's records. No default ever replaces a stored setting."""
    try:
        metadata, stored = migrations.migrate_run(path, metadata, stored)
        stored = migrate_settings(stored, metadata["format"])
        for name, field in get_fields(DataConfig, Config).items():
            if name not in stored and field.default is not None:
                raise KeyError(name)
        data, config, scoring = split_overrides(stored, DataConfig, Config, ScoringConfig)
        return metadata, data.apply_to(), config.apply_to(), scoring.apply_to()
    except KeyError as error:
        raise UserError(
            f"{path / FLAGS_FILE} is truncated or corrupt: it has no complete line for "
            f"{error.args[0]}. Restore it from a copy."
        ) from None
    except UserError as error:
        raise UserError(f"In {path / FLAGS_FILE}: {error}") from None


def validate_run_directory(path: Path) -> None:
    """Reject a directory that holds anything but a run, or the start of one."""
    if Run.exists(path) or not path.exists():
        return
    if not path.is_dir():
        raise UserError(f"{path} is a file. Choose another {format_option('run_dir')}.")
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    if names - ({FLAGS_FILE, LABELS_FILE} if (path / LOCK_FILE).exists() else set()):
        raise UserError(
            f"{path} holds files and is not a run directory. Change {format_option('run_dir')}."
        )


@contextlib.contextmanager
def lock_run_directory(path: Path) -> Iterator[None]:
    """Lock the directory for one trainer. The system frees the lock however the process ends."""
    validate_run_directory(path)
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process or thread is training in {path}. Stop it, or choose another "
            f"{format_option('run_dir')}."
        ) from None
    with lock:
        for temporary_path in (path / "checkpoints").glob(".*.npz.*.partial"):
            temporary_path.unlink()
        yield
