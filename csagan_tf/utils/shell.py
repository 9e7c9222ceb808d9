"""Commands that are printed for the user to paste into a shell."""

import shlex
import sys
from collections.abc import Sequence

import mslex


def format_command(arguments: Sequence[str]) -> str:
    """Quote `arguments` for cmd.exe on Windows, and for a POSIX shell elsewhere."""
    return mslex.join(list(arguments)) if sys.platform == "win32" else shlex.join(arguments)
