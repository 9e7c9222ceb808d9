"""Converts the conditions that the Python API accepts to text."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from csagan_tf.errors import UserError
from csagan_tf.labels import Labels

type Condition = str | int | Iterable[str] | Mapping[str, Any] | None


def format_condition(condition: Any, labels: Labels) -> str:
    """Return `"Male,Smiling=0"` for that string, a list of its terms, or a dict of them.

    An integer is a class index, unless some class has a number as its name.
    """
    if condition is None or isinstance(condition, str):
        return condition or ""
    if isinstance(condition, Mapping):
        return ",".join(f"{name}={value}" for name, value in condition.items())
    if np.ndim(condition) == 0 and isinstance(number := np.asarray(condition).item(), int):
        is_index = labels.is_multiclass and not any(map(str.isdecimal, labels.names))
        return labels.names[number] if is_index and 0 <= number < len(labels.names) else str(number)
    terms = list(condition) if isinstance(condition, Iterable) else [condition]
    if all(isinstance(term, str) for term in terms):
        return ",".join(terms)
    raise UserError(
        "A condition must name labels, as in 'Male,Smiling=0' or ['Male', 'Smiling=0']. Received: "
        f"{condition!r:.80}. Rows of 0 and 1 go to `generate`."
    )
