"""Paths as users type them."""

import os
from pathlib import Path


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. As in a shell, an unknown `~user` stays an ordinary name.

    Raises `PermissionError` if `path` or a parent is a directory without search permission.
    `Path.exists` and `Path.is_file` would report such a path, and all its children, as missing.
    """
    expanded = Path(os.path.expanduser(path))
    try:
        os.stat(os.path.join(expanded, os.curdir))
    except PermissionError as error:
        raise PermissionError(error.errno, error.strerror, str(expanded)) from None
    except OSError, ValueError:
        pass
    return expanded
