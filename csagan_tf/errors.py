"""The errors that the command line reports without a traceback, and how they name a setting."""

import contextvars
import difflib
from collections.abc import Iterable, Sequence
from typing import Any

on_command_line = contextvars.ContextVar("on_command_line", default=False)


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class UnregisteredComponentError(UserError):
    """A setting names a user's class or function whose module is not imported."""


class TrainingError(RuntimeError):
    """Training cannot go on. The last good checkpoint is intact."""


def format_option(name: str, value: Any = ...) -> str:
    """Name a setting as the user would type it: as a flag in a command, or as a keyword."""
    if not on_command_line.get():
        return f"`{name}`" if value is ... else f"{name}={_unwrap_path(value)!r}"
    if value is ... or isinstance(value, bool):
        return f"--{'no' * (value is False)}{name}"
    return f"--{name}={','.join(map(str, value)) if isinstance(value, tuple) else value}"


def _unwrap_path(value: Any) -> Any:
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def format_close_matches(name: str, known: Iterable[str]) -> str:
    """Return up to three of the `known` names that look most like `name`, for a message."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), spellings, n=3, cutoff=0)
    return ", ".join(spellings[match] for match in close)


def format_list(lines: Sequence[str], max_count: int = 20) -> str:
    """Return `lines` indented, one a row, for the end of a message."""
    remainder = [f"and {len(lines) - max_count:,} more"] if len(lines) > max_count else []
    return "".join(f"\n  {line}" for line in [*lines[:max_count], *remainder])
