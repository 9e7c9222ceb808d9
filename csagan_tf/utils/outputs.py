"""Atomic writes, and which existing outputs they may replace."""

import contextlib
import os
import re
import shutil
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from csagan_tf.errors import UserError, format_option
from csagan_tf.labels import Labels
from csagan_tf.utils import paths, signals

MARKER = "written by csagan_tf"  # Each format carries this in a comment near its start or its end.
LABEL_GROUPS_FILE = "label_groups.json"  # Beside labels.csv: maps label names to their groups.
METADATA_TABLE = "metadata.jsonl"  # Beside labels.csv: the same labels, for Hugging Face.
MANIFEST = ".csagan_tf"  # In a directory: its files, one a line.
DIRECTORY = "/"  # The kind of an output that is a directory. A file's kind is its suffix.
SYSTEM_FILES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})
RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 0.5, 1, 2, 4, 8, 15)


def format_marker(purpose: str) -> str:
    """Return the marker for an image's metadata, which records its `purpose`."""
    return f"{MARKER} as {purpose}."


def replace_path(source: Path, target: Path) -> None:
    """Rename `source` to `target`. Windows denies this while a reader has either open, so retry."""
    for delay in RETRY_DELAYS_SECONDS:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(delay)
    os.replace(source, target)


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path` once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.partial")
    with signals.raise_on_termination():
        try:
            with open(temporary_path, "w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            replace_path(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextlib.contextmanager
def create_directory_atomic(path: Path, purpose: str, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty directory whose files replace those of `path` once they are complete."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        signals.raise_on_termination(),
        tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as temporary,
    ):
        staging, backup = Path(temporary, "new"), Path(temporary, "old")
        staging.mkdir()
        yield staging
        names = [_encode_relative_path(file, staging) for file in _list_files(staging)]
        (staging / MANIFEST).write_bytes(b"\n".join(names))
        # Another process may have written to `path` meanwhile.
        validate_output_path(f"{path}/", [DIRECTORY], purpose, overwrite)
        if path == Path.cwd():  # Renaming it would leave the shell in a deleted directory.
            backup.mkdir()
            moves = [(entry, backup / entry.name) for entry in path.iterdir()]
            moves += [(entry, path / entry.name) for entry in staging.iterdir()]
        else:
            moves = [(path, backup)] * path.exists() + [(staging, path)]
        _move_all_or_none(moves)


def _move_all_or_none(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each `(source, target)`. After an error or a signal, undo the completed ones."""
    try:
        for source, target in moves:
            replace_path(source, target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                replace_path(target, source)
        raise


def is_managed_output(path: Path) -> bool:
    """Return whether csagan wrote `path` and, for a directory, every file in it, unmodified."""
    if not path.is_dir():
        return MARKER in _read_ends(path)
    manifest = path / MANIFEST
    names = set(manifest.read_bytes().splitlines() if manifest.is_file() else ())
    written_ns = manifest.stat().st_mtime_ns if names else 0
    return all(
        _encode_relative_path(file, path) in names and file.stat().st_mtime_ns <= written_ns
        for file in _list_files(path)
        if file != manifest and file.name not in SYSTEM_FILES
    )


def _encode_relative_path(file: Path, directory: Path) -> bytes:
    return os.fsencode(file.relative_to(directory).as_posix())


def _read_ends(path: Path) -> str:
    with open(path, "rb") as file:
        start = file.read(2048)
        file.seek(max(path.stat().st_size - 2048, 0))
        return (start + file.read()).decode("latin-1")


def _read_purpose(path: Path) -> str | None:
    """Return the purpose of an existing output, where its suffix leaves that open."""
    if path.is_dir():
        if (path / "saved_model.pb").exists():
            return "an export"
        return "samples" if any(path.rglob("*.png")) else None
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "samples" if "z.npy" in archive.namelist() else "a data set"
    match = re.search(rf"{MARKER} as ([a-z ]+)\.", _read_ends(path))
    return match[1] if match else None


def _list_files(directory: Path) -> Iterator[Path]:
    return (path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir())


def get_output_kind(output: str | os.PathLike[str]) -> str:
    """Return the lower-case extension of `output`, or `DIRECTORY`. `model-1.0` has no extension."""
    path = paths.expand_path(output)
    has_extension = any(map(str.isalpha, path.suffix))
    is_directory = os.fspath(output).endswith(("/", os.sep)) or path.is_dir() or not has_extension
    return DIRECTORY if is_directory else path.suffix.lower()


def validate_output_path(
    output: str | os.PathLike[str],
    kinds: Sequence[str],
    purpose: str | None = None,
    overwrite: bool = False,
) -> tuple[Path, str]:
    """Check `output` before the work starts. Return its path and its kind, one of `kinds`.

    An existing output must have been written by csagan, for the same `purpose`. A set of images,
    which may be some run's training data, also needs `overwrite`.
    """
    path, kind = paths.expand_path(output), get_output_kind(output)
    if kind not in kinds:
        raise UserError(f"{format_option('output', output)} must end in {' or '.join(kinds)}.")
    if not path.exists():
        return path, kind
    remedy = f"Choose another {format_option('output')}"
    if path.is_dir() != (kind == DIRECTORY) or not is_managed_output(path):
        problem = "holds files that csagan didn't write"
        if not path.is_dir():
            problem = "exists, and csagan didn't write it"
        raise UserError(f"{path} {problem}. {remedy}.")
    existing_purpose = _read_purpose(path)
    if purpose and existing_purpose not in (None, purpose):
        raise UserError(f"{path} holds {existing_purpose}, not {purpose}. {remedy}.")
    if not overwrite and (kind == ".npz" or (kind, existing_purpose) == (DIRECTORY, "samples")):
        raise UserError(
            f"{path} already holds images. {remedy}, or add {format_option('overwrite', True)} to "
            "delete and replace them."
        )
    return path, kind


def require_disk_space(path: Path, byte_count: int, count_option: str = "num") -> None:
    """Raise `UserError` if the file system that will hold `path` has under `byte_count` free."""
    directory = next(parent for parent in path.resolve().parents if parent.exists())
    if byte_count > (free_bytes := shutil.disk_usage(directory).free):
        raise UserError(
            f"{path} would take about {byte_count / 1e6:,.0f} MB, and its disk has "
            f"{free_bytes / 1e6:,.0f} MB free. Lower {format_option(count_option)}, or choose "
            f"another {format_option('output')}."
        )


def write_npz(path: Path, length: int, label_set: Labels, **arrays: Iterable[np.ndarray]) -> None:
    """Write the label names and groups, and arrays of `length` rows that arrive in blocks."""
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = MARKER.encode()
        with archive.open("label_names.npy", "w") as member:
            np.save(member, np.array(label_set.names, str))
        if any(label_set.groups):
            with archive.open("label_groups.npy", "w") as member:
                np.save(member, np.array(label_set.groups, str))
        for name, blocks in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                for index, block in enumerate(map(np.ascontiguousarray, blocks)):
                    if index == 0:
                        header = np.lib.format.header_data_from_array_1_0(block)
                        header["shape"] = (length, *block.shape[1:])
                        np.lib.format.write_array_header_1_0(member, header)
                    member.write(block.tobytes())
