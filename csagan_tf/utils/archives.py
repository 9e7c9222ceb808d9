"""The files of a zip or a tar. Nothing is ever written under a name that an archive holds."""

import functools
import lzma
import posixpath
import re
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterable
from compression import zstd
from pathlib import Path
from typing import IO

from csagan_tf.errors import UserError
from csagan_tf.utils import cache_store
from csagan_tf.utils.file_sources import DirectorySource, FileSource

MAX_FILES = 5_000_000
MAX_COMPRESSION_RATIO = 200  # Applies only above `MIN_CHECKED_BYTES`, uncompressed.
MIN_CHECKED_BYTES = 2**30
TAR_EXTENSION = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst)$", re.IGNORECASE)
TAR_ERRORS = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, OSError)


def is_archive(name: str) -> bool:
    return name.lower().endswith(".zip") or bool(TAR_EXTENSION.search(name))


def open_files(path: Path) -> FileSource:
    """Open a directory, an archive or a single file."""
    if path.is_dir() or not is_archive(path.name):
        return DirectorySource(path)
    return TarSource(path) if TAR_EXTENSION.search(path.name) else ZipSource(path)


def check_limits(path: Path | str, count: int = 0, compressed: int = 0, unpacked: int = 0) -> None:
    if count > MAX_FILES:
        raise UserError(f"{path} is over the limit of {MAX_FILES:,} files or rows. Use a subset.")
    if unpacked > max(MIN_CHECKED_BYTES, MAX_COMPRESSION_RATIO * compressed):
        raise UserError(
            f"{path} unpacks to over the limit of {MAX_COMPRESSION_RATIO} times its size. If it "
            "is valid, unpack it and give the directory."
        )


class ZipSource(FileSource):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = threading.Lock()  # `zipfile` counts its open members without a lock.

    @functools.cached_property
    def _archive(self) -> zipfile.ZipFile:
        try:
            return self.enter_context(zipfile.ZipFile(self.path, metadata_encoding="utf-8"))
        except UnicodeDecodeError:
            raise UserError(
                f"The file names in {self.path} are not UTF-8. Unpack it, and give the directory."
            ) from None
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise UserError(f"{self.path} is not a valid zip file ({error}).") from None

    def _list_files(self) -> Iterable[str]:
        members = self._archive.infolist()
        unpacked = sum(member.file_size for member in members)
        check_limits(self.path, len(members), self.path.stat().st_size, unpacked)
        return self._archive.namelist()

    def get_size(self, name: str) -> int:
        return self._archive.getinfo(self._stored_names[name]).file_size

    def open_file(self, name: str) -> IO[bytes]:
        return self._archive.open(self._stored_names[name])

    def _read_bytes(self, name: str) -> bytes:
        with self._lock:
            file = self.open_file(name)
        try:
            return file.read(self.get_size(name) + 1)
        finally:
            with self._lock:
                file.close()


class OffsetFileSource(FileSource):
    """Files that are byte ranges of one larger file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._ranges: dict[str, tuple[int, int]] = {}  # Each file's offset and size.
        self._lock = threading.Lock()
        self._file: IO[bytes]

    def _open_temporary_file(self) -> IO[bytes]:
        """The cache's disk holds it, since the system's temporary directory may be in memory."""
        cache_store.get_root().mkdir(parents=True, exist_ok=True)
        return self.enter_context(tempfile.TemporaryFile(dir=cache_store.get_root()))

    def store_files(
        self, names: Iterable[str], contents: Iterable[bytes], compressed_size: int
    ) -> None:
        """Copy `contents` to a temporary file, to be read as the files `names`."""
        self._file = self._open_temporary_file()
        for name, data in zip(names, contents, strict=True):
            self._ranges[name] = self._file.tell(), len(data)
            self._file.write(data)
            check_limits(self.path, compressed=compressed_size, unpacked=self._file.tell())
        self._stored_names = {name: name for name in self._ranges}

    def get_size(self, name: str) -> int:
        return self._ranges[self._stored_names[name]][1]

    def _read_bytes(self, name: str) -> bytes:
        offset, size = self._ranges[self._stored_names[name]]
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class TarSource(OffsetFileSource):
    """A plain tar is read directly. A compressed one is first decompressed to a temporary file."""

    def _list_files(self) -> Iterable[str]:
        try:
            self._file = self._open_uncompressed()
            self._index_members()
        except TAR_ERRORS as error:
            if isinstance(error, OSError) and error.errno:  # A system error, not corrupt data.
                raise
            cause = str(error).splitlines()[0].rstrip(":")
            raise UserError(f"{self.path} is not a valid tar file ({cause}).") from None
        return self._ranges

    def open_file(self, name: str) -> IO[bytes]:
        """Open a member without reading it, for use by one thread."""
        member = tarfile.TarInfo(name)
        member.offset_data, member.size = self._ranges[self._stored_names[name]]
        return tarfile.ExFileObject(self._archive, member)

    def _open_uncompressed(self) -> IO[bytes]:
        file = self.enter_context(self.path.open("rb"))
        with tarfile.open(fileobj=file) as archive:
            if archive.fileobj is file:
                return file
            uncompressed = self._open_temporary_file()
            archive.fileobj.seek(0)
            while block := archive.fileobj.read(2**20):
                uncompressed.write(block)
                check_limits(self.path, compressed=file.tell(), unpacked=uncompressed.tell())
        return uncompressed

    def _index_members(self) -> None:
        self._file.seek(0)
        self._archive, links, count = tarfile.TarFile(fileobj=self._file), {}, 0
        while member := self._archive.next():
            self._archive.members.clear()  # type: ignore[attr-defined]
            check_limits(self.path, count := count + 1)
            name = posixpath.normpath(member.name).lstrip("/")
            if member.isfile():
                self._ranges[name] = member.offset_data, member.size
            elif member.islnk() or member.issym():
                base = posixpath.dirname(name) if member.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(base, member.linkname))
        # `tarfile` stops silently at a corrupt header, or at a truncation between two members.
        self._file.seek(self._archive.offset)
        if self._file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is truncated")
        # A link to nothing inside the archive is an empty file, so it is reported as unreadable.
        self._ranges |= {name: self._ranges.get(target, (0, 0)) for name, target in links.items()}
