"""Errors about data, and the spelling of `DataConfig` settings in messages and notes."""

import re
from collections.abc import Mapping
from typing import Any

from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError, format_list, format_option, on_command_line
from csagan_tf.settings import format_flag, get_fields
from csagan_tf.utils import shell

type Choices = dict[str, dict[str, Any]]  # An interpretation's description, and its settings.
OPTION = re.compile(rf"`({'|'.join(get_fields(DataConfig))})(?:=(\w+))?`")


def expand_options(text: str) -> str:
    """Spell each `` `name` `` and `` `name=value` `` as a flag or a keyword, for the caller."""
    return OPTION.sub(lambda match: format_option(match[1], match[2] or ...), text)


class DataError(UserError):
    """Invalid data. `message` may name settings as `expand_options` reads them."""

    def __init__(self, message: str) -> None:
        super().__init__(expand_options(message))


class JoinError(DataError):
    """No row of a table names one of the images."""


class AmbiguityError(DataError):
    """The data has several interpretations. Each of `choices` holds the settings for one.

    If the label columns are ambiguous, `titles` lists all the columns of the table.
    """

    def __init__(self, cause: str, choices: Choices, titles: list[str] | None = None) -> None:
        self.choices, self.titles = list(choices.values()), titles
        lines = [f"{_format_settings(settings)}  ({text})" for text, settings in choices.items()]
        super().__init__(cause + f"\nAdd one of these:{format_list(lines, 50)}" * bool(lines))


def create_table_error(name: str, problems: list[str], choices: Choices | None = None) -> DataError:
    message = f"Fix the table {name}:{format_list(problems)}"
    return AmbiguityError(message, choices) if choices else DataError(message)


def _format_settings(settings: Mapping[str, Any]) -> str:
    if not on_command_line.get():
        return ", ".join(format_option(name, value) for name, value in settings.items())
    flags = [(format_option if v is True else format_flag)(name, v) for name, v in settings.items()]
    return shell.format_command(flags)
