"""How a setting is declared and checked. Each is a keyword in Python and a flag of a command."""

import csv
import dataclasses
import difflib
import io
import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Union, get_args, get_origin

import numpy as np

from csagan_tf.errors import UserError, format_close_matches, format_option
from csagan_tf.image_size import ImageSize, validate_size

type Field = dataclasses.Field[Any]
TYPE_DESCRIPTIONS: dict[Any, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    tuple[str, ...]: "a list of names",
    tuple[int, ...]: "numbers such as 16,32, or none",
    Sequence[str]: "a list of texts",
}


def define_setting(
    default: Any,
    help: str,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    is_component: bool = False,
) -> Any:
    """Declare a field, with its help and its limits."""
    metadata = dict(help=help, low=low, high=high, choices=choices, is_component=is_component)
    return dataclasses.field(default=default, metadata=metadata)


def define_component(help: str, choices: tuple[str, ...]) -> Any:
    """Declare a field that holds one of `choices`, or a name that is registered with Keras."""
    help += " Or your own, as PACKAGE>NAME."
    return define_setting(choices[0], help, choices=choices, is_component=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings that checks the type and the limits of each."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, validate_value(field, getattr(self, field.name)))


class Overrides[Group: Settings]:
    """The settings of a group that a user gave. A preset or a stored run supplies the others."""

    def __init__(self, group: type[Group], given: Mapping[str, Any]) -> None:
        self._group = group
        self.values = {
            name: validate_value(field, given[name])
            for name, field in get_fields(group).items()
            if given.get(name) is not None
        }

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str, default: Any = None) -> Any:
        return self.values.get(name, default)

    def with_values(self, **values: Any) -> Overrides[Group]:
        return Overrides(self._group, self.values | values)

    def apply_to(self, base: Group | None = None, **defaults: Any) -> Group:
        """Return complete settings: the overrides, else `defaults`, else those of `base`."""
        values = (
            vars(base) if base else {f.name: f.default for f in get_fields(self._group).values()}
        )
        return self._group(**values | defaults | self.values)

    def find_conflicts(self, base: Group, names: Iterable[str]) -> list[str]:
        """Describe each of `names` that was given, and differs in `base`."""
        return [
            f"{format_option(name, value)}, not {format_option(name, self.values[name])}"
            for name in names
            if self.get(name, value := getattr(base, name)) != value
        ]


def get_fields(*groups: type[Settings]) -> dict[str, Field]:
    return {field.name: field for group in groups for field in dataclasses.fields(group)}


def get_field_type(field: Field) -> Any:
    """Return the annotated type of `field`, or `T` for `T | None`."""
    return get_args(field.type)[0] if get_origin(field.type) is Union else field.type


def split_overrides(given: Mapping[str, Any], *groups: type[Settings]) -> list[Overrides[Any]]:
    """Return the overrides of each group. Raises `UserError` for a name that is in none."""
    known = get_fields(*groups)
    for name in given:
        if name not in known:
            raise UserError(
                f"There is no setting {format_option(name)}. {suggest_names(name, known)}"
            )
    return [Overrides(group, given) for group in groups]


def suggest_names(name: str, known: Mapping[str, Field]) -> str:
    """Name the settings that are spelt most like `name`, or whose help has its words."""
    words = name.replace("_", " ").lower()
    described = [other for other, field in known.items() if words in field.metadata["help"].lower()]
    is_typo = difflib.get_close_matches(name, known, cutoff=0.75)
    names = (
        format_close_matches(name, known) if is_typo or not described else ", ".join(described[:3])
    )
    return f"The nearest are: {names}."


def validate_value(field: Field, given: Any) -> Any:
    """Return `given`, a value or its text, in the type of `field` and within its limits."""
    if given is None and field.default is None:
        return None
    metadata, field_type = field.metadata, get_field_type(field)
    if metadata["is_component"] and callable(given):
        return _get_registered_name(field.name, given)
    if field_type is ImageSize:
        return validate_size(given)
    try:
        value = _convert_value(field_type, given)
    except TypeError, ValueError, KeyError, OverflowError, csv.Error:
        option = format_option(field.name, tuple(given) if isinstance(given, list) else given)
        raise UserError(f"{option} must be {TYPE_DESCRIPTIONS[field_type]}.") from None
    low, high, choices = metadata["low"], metadata["high"], metadata["choices"]
    if choices and value not in choices and not (metadata["is_component"] and ">" in value):
        names = ", ".join(choices) + ", or a registered PACKAGE>NAME" * metadata["is_component"]
        raise UserError(f"{format_option(field.name, value)} is not one of {names}.")
    if low is not None and not (low <= value < math.inf and (high is None or value <= high)):
        rule = f"at least {low}" if high is None else f"from {low} to {high}"
        raise UserError(f"{format_option(field.name, value)} is out of range: it must be {rule}.")
    return value


def _get_registered_name(setting: str, component: Any) -> str:
    import keras

    name = keras.saving.get_registered_name(component) if hasattr(component, "__name__") else ""
    if keras.saving.get_registered_object(name) is component:
        return name
    raise UserError(
        f"{format_option(setting)} must be a class or a function, decorated with "
        f"`keras.saving.register_keras_serializable`. Received: {component!r}"
    )


def _convert_value(field_type: Any, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if field_type is str:
        return str(value) if type(value) is int else os.fsdecode(value)
    if field_type is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    if field_type in (int, float):
        if isinstance(value, bool) or (
            field_type is int and isinstance(value, float) and value % 1
        ):
            raise ValueError
        return field_type(value)
    if isinstance(value, str):
        value = [value] if field_type == Sequence[str] else next(csv.reader([value]))
    if field_type != tuple[int, ...]:
        return tuple(_convert_value(str, item) for item in value)
    items = [value] if isinstance(value, numbers.Integral) else list(value)
    return () if items == ["none"] else tuple(_convert_value(int, item) for item in items)


def format_flag(name: str, value: Any) -> str:
    """Return `--name=value`, as a command and `config.flags` read it back."""
    if isinstance(value, tuple):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        value = line.getvalue()
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\n" in text or "\r" in text:
        raise UserError(f"{format_option(name)} can't hold a line break.")
    return f"--{name}={text}"
