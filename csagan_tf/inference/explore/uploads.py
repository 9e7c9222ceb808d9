"""Holds the most recently uploaded files in memory."""

import hashlib
import threading

MAX_UPLOAD_COUNT = 8


class UnknownUploadError(Exception):
    """The upload was evicted, or sent to an earlier server process."""


class UploadStore:
    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}  # By digest, oldest first.
        self._lock = threading.Lock()

    def add_file(self, content: bytes) -> str:
        """Return the digest of `content`."""
        digest = hashlib.sha256(content).hexdigest()
        with self._lock:
            self._contents.pop(digest, None)
            self._contents = dict([*self._contents.items(), (digest, content)][-MAX_UPLOAD_COUNT:])
        return digest

    def get_file(self, digest: str) -> bytes:
        if (content := self._contents.get(digest)) is None:
            raise UnknownUploadError("The server no longer has this photo. Drop it again.")
        return content
