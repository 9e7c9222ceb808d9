"""The cache on disk: its entries, their leases, pins and checksums, and eviction."""

import contextlib
import hashlib
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import filelock
import numpy as np
import platformdirs

from csagan_tf.errors import UserError
from csagan_tf.utils import paths

DEFAULT_GB = 20
ENTRY_NAME = re.compile(r"[0-9a-f]{20,32}")  # No other directory is ever removed.
BLOCK_SIZE, SPOT_CHECKS = 2**20, 64  # Bytes for each checksum, and blocks in a spot check.
LEASES, PINS = "users", "pins"


def get_root() -> Path:
    directory = os.environ.get("CSAGAN_CACHE") or platformdirs.user_cache_dir("csagan_tf")
    return Path(os.path.abspath(paths.expand_path(directory)))


def get_size_limit() -> float:
    """Return the cache's size limit in bytes."""
    text = os.environ.get("CSAGAN_CACHE_GB") or DEFAULT_GB
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise UserError(f"CSAGAN_CACHE_GB={text} must be a number of gigabytes, such as 50.")


def _create_cache_lock() -> filelock.BaseFileLock:
    """Return the lock that serializes leasing and removing entries."""
    get_root().mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(get_root() / "lock")


@contextlib.contextmanager
def lease_entry(directory: Path) -> Iterator[Path]:
    """Create an entry's directory, and protect it from eviction in this context."""
    path = directory / LEASES / uuid.uuid4().hex  # Creating it also records the time of last use.
    with _create_cache_lock():
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path, thread_local=False).acquire()
    try:
        with lock:
            yield directory
    finally:
        path.unlink(missing_ok=True)


def pin_entry(directory: Path, owner: Path) -> None:
    """Protect an entry from eviction for as long as the path `owner` exists."""
    encoded_owner = os.fsencode(owner.resolve())
    (directory / PINS).mkdir(exist_ok=True)
    (directory / PINS / hashlib.sha256(encoded_owner).hexdigest()[:20]).write_bytes(encoded_owner)


def _remove_if_unused(directory: Path) -> bool:
    if any(os.path.exists(pin.read_bytes()) for pin in directory.glob(f"{PINS}/*")):
        return False
    try:
        for lease in directory.glob(f"{LEASES}/*"):
            with filelock.FileLock(lease, timeout=0):
                pass  # Its process has exited.
    except OSError:  # Includes `filelock.Timeout`.
        return False
    shutil.rmtree(directory, ignore_errors=True)
    return True


def _get_time_and_size(path: Path) -> tuple[float, int]:
    try:
        return path.stat().st_mtime, path.stat().st_size
    except OSError:  # Another process has just renamed it.
        return 0, 0


def evict_entries(stale: Collection[Path] = ()) -> None:
    """Remove `stale`, empty and incomplete entries, then the least recently used over the limit."""
    with _create_cache_lock():
        sizes = {
            entry: sum(_get_time_and_size(path)[1] for path in entry.rglob("*.*"))
            for entry in (*get_root().glob("data/*"), *get_root().glob("arrays/*"))
            if ENTRY_NAME.fullmatch(entry.name)
        }
        garbage = {e for e in sizes if e in stale or not sizes[e] or any(e.glob(".*.partial"))}
        excess = sum(sizes.values()) - get_size_limit()
        for entry in sorted(
            sizes, key=lambda e: (e not in garbage, _get_time_and_size(e / LEASES))
        ):
            if (excess > 0 or entry in garbage) and _remove_if_unused(entry):
                excess -= sizes[entry]


def compute_checksums(path: Path, blocks: Iterable[int] | None = None) -> list[int]:
    """Return the CRC of each of `blocks` of a file. The default is all of them."""
    checksums = []
    with open(path, "rb") as file:
        for block in range(-(-path.stat().st_size // BLOCK_SIZE)) if blocks is None else blocks:
            file.seek(block * BLOCK_SIZE)
            checksums.append(zlib.crc32(file.read(BLOCK_SIZE)))
    return checksums


def verify_checksums(path: Path, expected: list[int], is_spot_check: bool) -> None:
    """Raise `ValueError` if a block differs. A spot check reads evenly spaced blocks."""
    count = min(len(expected), SPOT_CHECKS) if is_spot_check else len(expected)
    blocks = np.linspace(0, len(expected) - 1, count).round().astype(int).tolist()
    if compute_checksums(path, blocks) != [expected[block] for block in blocks]:
        raise ValueError(f"{path} doesn't match its checksums.")
