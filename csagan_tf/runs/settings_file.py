"""`config.flags`: a run's settings, one `--name=value` a line, which also makes it a flagfile."""

import os
from pathlib import Path

from csagan_tf.settings import Settings, format_flag
from csagan_tf.utils import outputs


def format_settings(*groups: Settings) -> list[str]:
    return [format_flag(k, v) for group in groups for k, v in vars(group).items() if v is not None]


def write_settings(path: Path, *groups: Settings) -> None:
    with outputs.open_atomic(path) as file:
        file.write(os.fsencode("\n".join([*format_settings(*groups), ""])))


def read_settings(path: Path) -> dict[str, str]:
    """Return each setting's text. A last line with no newline may be truncated, and is ignored."""
    values = {}
    for line in os.fsdecode(path.read_bytes()).split("\n")[:-1]:
        name, has_value, text = line.strip().removeprefix("--").partition("=")
        if not name or name.startswith(("#", "//")):
            continue
        is_off = not has_value and name.startswith("no")
        values[name[2:] if is_off else name] = text if has_value else str(not is_off)
    return values
