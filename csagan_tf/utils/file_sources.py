"""Trees of files behind one interface, the one for directories, and functions on their names."""

import bisect
import collections
import contextlib
import fnmatch
import functools
import hashlib
import io
import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from csagan_tf.utils.outputs import MANIFEST

RUN_MARKER = "config.flags"  # A run directory inside the data is not data.
IGNORED_PATH = re.compile(
    rf"(^|/)((?!{re.escape(MANIFEST)}$)\.|(__MACOSX|@eaDir|Thumbs\.db|desktop\.ini)(/|$))|/$"
)


def compute_fingerprint(paths: Iterable[str | Path]) -> str:
    """Return a digest that changes when any of the files is written, replaced or renamed."""

    def format_state(path: str | Path) -> str:
        try:
            info = os.stat(path)
        except OSError:
            return f"{path}\0unreadable"
        return f"{path}\0{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"

    return hashlib.sha256(os.fsencode("\0".join(map(format_state, paths)))).hexdigest()


def normalize_path(path: str) -> str:
    """Return `path` with `/` as its separator and with composed accents."""
    return unicodedata.normalize("NFC", path.replace("\\", "/")).removeprefix("./")


def get_parent(name: str) -> str:
    """Return the directory of `name` as a prefix: `a/b/`, or "" at the root."""
    return name[: name.rfind("/") + 1]


def list_below(sorted_names: list[str], prefix: str) -> list[str]:
    """Return the names that start with `prefix`."""
    start, end = (bisect.bisect_left(sorted_names, prefix + s) for s in ("", chr(sys.maxunicode)))
    return sorted_names[start:end]


def find_directories(names: Iterable[str], file_name: str) -> tuple[str, ...]:
    """Return the prefixes of the directories that contain a file called `file_name`."""
    return tuple(get_parent(name) for name in names if f"/{name}".endswith(f"/{file_name}"))


class FileSource(contextlib.ExitStack):
    """The files in `path`, by normalized relative name, without hidden files and runs.

    It is also the exit stack of the resources that reading them needs.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    @functools.cached_property
    def _stored_names(self) -> dict[str, str]:
        names = {normalize_path(name): name for name in self._list_files()}
        runs = tuple(filter(None, find_directories(names, RUN_MARKER)))
        visible = (name for name in sorted(names) if not IGNORED_PATH.search(name))
        return {name: names[name] for name in visible if not name.startswith(runs)}

    @property
    def names(self) -> list[str]:
        return list(self._stored_names)

    def _list_files(self) -> Iterable[str]:
        raise NotImplementedError

    def get_size(self, name: str) -> int:
        raise NotImplementedError

    def open_file(self, name: str) -> IO[bytes]:
        return io.BytesIO(self._read_bytes(name))

    def _read_bytes(self, name: str) -> bytes:
        with self.open_file(name) as file:
            return file.read()

    def read_file(self, name: str, max_bytes: int) -> bytes:
        """Return a file's content. Several threads may call this at once."""
        if self.get_size(name) > max_bytes:
            raise ValueError(f"over the limit of {max_bytes:,} bytes")
        return self._read_bytes(name)

    def compute_fingerprint(self, other_paths: Iterable[str | Path]) -> str:
        return compute_fingerprint([self.path, *other_paths])


class DirectorySource(FileSource):
    """The files below a directory or, if `path` is a file, that one file of its directory."""

    def __init__(self, path: Path) -> None:
        super().__init__(path if path.is_dir() else path.parent)
        if self.path != path:
            self._stored_names = {path.name: path.name}

    def _list_files(self) -> Iterable[str]:
        return _walk_directory(str(self.path), "", frozenset())

    def get_size(self, name: str) -> int:
        return os.path.getsize(f"{self.path}/{self._stored_names[name]}")

    def open_file(self, name: str) -> IO[bytes]:
        return open(f"{self.path}/{self._stored_names[name]}", "rb")

    def compute_fingerprint(self, other_paths: Iterable[str | Path]) -> str:
        paths = map(f"{self.path}/".__add__, self._stored_names.values())
        return compute_fingerprint([*paths, *other_paths])


def _walk_directory(directory: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real_path = os.path.realpath(directory)
    if real_path in ancestors or IGNORED_PATH.search(prefix[:-1]):
        return
    with os.scandir(directory) as entries:
        for entry in entries:
            name = prefix + entry.name
            if entry.is_dir():
                yield from _walk_directory(entry.path, f"{name}/", ancestors | {real_path})
            elif entry.is_file() or not os.path.exists(entry.path):  # A broken link is reported.
                yield name


def list_subdirectories(names: Iterable[str]) -> dict[str, list[str]]:
    """Map the prefix of each directory, parents first, to the names of its subdirectories."""
    children = collections.defaultdict(set)
    for directory in set(map(get_parent, names)):
        while directory:
            parent = get_parent(directory[:-1])
            children[parent].add(directory[len(parent) : -1])
            directory = parent
    return {parent: sorted(children[parent]) for parent in sorted(children)}


def match_pattern(names: Iterable[str], pattern: str) -> list[str]:
    """A glob `pattern` matches a file or a directory at any depth, or at the root with `./`."""
    path = ("/" if pattern.startswith("./") else "*/") + normalize_path(pattern).strip("/")
    regex = re.compile(f"{fnmatch.translate(path)}|{fnmatch.translate(f'{path}/*')}")
    return [name for name in names if regex.match(f"/{name}")]
