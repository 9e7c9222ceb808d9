"""From a command line to the keywords of the library. No flag is ever defined globally."""

import codecs
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from csagan_tf import settings
from csagan_tf.config import Config
from csagan_tf.errors import UserError, format_option
from csagan_tf.image_size import ImageSize
from csagan_tf.runs.run_directory import FLAGS_FILE, Run
from csagan_tf.runs.settings_file import format_settings
from csagan_tf.settings import Field, Settings, get_fields
from csagan_tf.utils import paths

type ParsedFlags = dict[str, Any]  # The flags that the user set, and no defaults.

PARSERS: dict[Any, Any] = {
    str: flags.ArgumentParser(),
    ImageSize: flags.ArgumentParser(),
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
    bool: flags.BooleanParser(),
    tuple[str, ...]: flags.ListParser(),
    tuple[int, ...]: flags.ListParser(),
    Sequence[str]: flags.ArgumentParser(),  # Each occurrence of the flag adds a value.
}
INDEPENDENT = {"model", "preset", "seed", "precision"}  # Of the model and the preset.


def parse_flags(
    arguments: Sequence[str], groups: Sequence[type[Settings]], others: Collection[str] = ()
) -> ParsedFlags:
    """Read `arguments`. Typed flags beat a flagfile's, which may also hold the flags `others`."""
    typed, files, rest = [], list[str](), iter(arguments)
    for argument in rest:
        if _get_flag_name(argument) == "flagfile":
            files.append(argument.partition("=")[2] if "=" in argument else next(rest, ""))
        else:
            typed.append(argument)
    fields = get_fields(*groups)
    foreign = {prefix + name for name in others if name not in fields for prefix in ("", "no")}
    try:
        lines = [line for file in files for line in _read_flagfile(paths.expand_path(file))]
        from_files = _parse_arguments(
            [a for a in lines if _get_flag_name(a) not in foreign], fields, last_wins=True
        )
        from_typed = _parse_arguments(typed, fields)
    except flags.UnrecognizedFlagError as error:
        if error.flagname in foreign:
            raise UserError(
                f"This command has no use for --{error.flagname}. See its --help."
            ) from None
        raise UserError(
            f"There is no flag --{error.flagname}. {settings.suggest_names(error.flagname, fields)}"
        ) from None
    except flags.Error as error:
        raise UserError(f"Can't read the flags: {error}") from None
    if "import_module" in from_files:
        raise UserError("A flagfile can't hold --import_module, which runs code. Type that flag.")
    _validate_named_settings(from_files, from_typed)
    return from_files | from_typed


def _validate_named_settings(from_files: ParsedFlags, from_typed: ParsedFlags) -> None:
    """Reject a typed model or preset that would change only the name of a flagfile's settings."""
    implied = from_files.keys() & get_fields(Config).keys() - INDEPENDENT - from_typed.keys()
    for name in from_files.keys() & from_typed & {"model", "preset"}:
        if implied and from_files[name] != from_typed[name]:
            raise UserError(
                f"The flagfile states the settings of --{name}={from_files[name]}, such as "
                f"--{min(implied)}, and they would override --{name}={from_typed[name]}. "
                "Leave out --flagfile, or remove those settings from it."
            )


def _read_flagfile(path: Path, parents: Sequence[Path] = ()) -> Iterator[str]:
    """Yield the flags in `path` and its nested flagfiles. absl would use the locale's encoding."""
    if path.resolve() in parents:
        raise UserError(f"The flagfile {path} includes itself.")
    if path.name == FLAGS_FILE and Run.exists(path.parent):  # It may need a migration.
        run = Run.open(path.parent)
        yield from format_settings(run.scoring, run.data, run.config)
        return
    try:  # A copy of `config.flags` is in the file system's encoding, which is UTF-8 on Windows.
        text = os.fsdecode(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except UnicodeDecodeError:
        raise UserError(f"The flagfile {path} must be saved as UTF-8.") from None
    for line in map(str.strip, text.split("\n")):
        if _get_flag_name(line) == "flagfile":
            nested_path = paths.expand_path(line.partition("=")[2])
            yield from _read_flagfile(nested_path, [*parents, path.resolve()])
        elif line and not line.startswith(("#", "//")):
            yield line


def _get_flag_name(argument: str) -> str:
    return argument.lstrip("-").partition("=")[0] if argument.startswith("-") else ""


def _parse_arguments(
    arguments: list[str], fields: Mapping[str, Field], last_wins: bool = False
) -> ParsedFlags:
    """A single-valued flag with two different values is an error, unless `last_wins`."""
    values, serializer = flags.FlagValues(), flags.ArgumentSerializer[Any]()
    for name, field in fields.items():
        kind = settings.get_field_type(field)
        values[name] = flags.MultiFlag(
            PARSERS[kind], serializer, name, None, "", boolean=kind is bool
        )
    extra = values(["csagan", *arguments])[1:]
    if extra and "run_dirs" in fields:  # `compare` takes them as plain arguments.
        values["run_dirs"].parse(extra)
    elif extra:
        raise UserError(
            f"Unexpected {extra[0]!r}. Write flags as --name=value, quoting any spaces."
        )
    return {
        name: _select_value(field, values[name].value, last_wins)
        for name, field in fields.items()
        if values[name].present
    }


def _select_value(field: Field, occurrences: Any, last_wins: bool) -> Any:
    if settings.get_field_type(field) == Sequence[str]:
        return settings.validate_value(field, occurrences)
    if last_wins:
        return settings.validate_value(field, occurrences[-1])
    distinct = {settings.validate_value(field, value): None for value in occurrences}
    if len(distinct) > 1:
        received = " and ".join(format_option(field.name, value) for value in distinct)
        raise UserError(f"{format_option(field.name)} takes one value. Received: {received}")
    return next(iter(distinct))
