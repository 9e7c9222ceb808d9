"""Label columns from any source, and their encoding as rows of 0 and 1."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import LabelledFiles, format_exclusions
from csagan_tf.data.errors import AmbiguityError, DataError
from csagan_tf.errors import format_list
from csagan_tf.labels import Labels, check_label_count, find_unique_rows, get_natural_sort_key

type ColumnKind = Literal["attribute", "category", "tags"]
type LabelSet = tuple[int, ...] | None  # Indices into a column's names; None is a missing value.


class LabelColumn(NamedTuple):
    """Row `i` has the labels `label_sets[codes[i]]`."""

    title: str
    kind: ColumnKind
    names: Sequence[str]
    label_sets: Sequence[LabelSet]
    codes: np.ndarray
    has_prefix: bool = False  # The label names are `title=value`, or `title:tag`.


def factorize_values[Value](values: Iterable[Value]) -> tuple[list[Value], np.ndarray]:
    """Return the distinct `values`, and the index of each value among them."""
    indices: dict[Value, int] = {}
    codes = np.array([indices.setdefault(value, len(indices)) for value in values], np.int32)
    return list(indices), codes


def assign_classes(files: list[str], values: Sequence[str] = ()) -> LabelledFiles:
    """Make one class of each distinct value. Without `values`, the files have no labels."""
    names = sorted(set(values), key=get_natural_sort_key)
    check_label_count(len(names))
    indices = {name: index for index, name in enumerate(names)}
    rows = np.array([indices[value] for value in values] or [0] * len(files))
    table = np.eye(len(names) or 1, len(names), dtype=bool)
    return LabelledFiles(files, *Labels.from_table(names, table, rows))


def encode_columns(
    columns: Sequence[LabelColumn],
    files: list[str],
    config: DataConfig,
    name_row: Callable[[int], str] | None = None,
) -> LabelledFiles:
    """Label `files`, one for each row of `columns`. `config.empty_cells` handles missing values."""
    if not columns:
        return assign_classes(files)
    check_label_count(sum(len(column.names) for column in columns))
    is_retained, notes = np.ones(len(files), bool), list[str]()
    for column in columns:
        is_missing = np.array([indices is None for indices in column.label_sets])[column.codes]
        row_names = list(map(name_row or files.__getitem__, np.flatnonzero(is_missing).tolist()))
        if row_names and config.empty_cells == "auto":
            cause = f"Column {column.title!r} has no value in:{format_list(row_names, 10)}"
            meanings = dict(none="those images have none of its labels", skip="exclude them")
            raise AmbiguityError(cause, {t: dict(empty_cells=v) for v, t in meanings.items()})
        is_retained[is_missing] &= config.empty_cells != "skip"
        subject = "images with" if config.empty_cells == "skip" else "labels for"
        notes += format_exclusions(row_names, f"{subject} a missing value in {column.title!r}")
    if not is_retained.any():
        raise DataError("Every row has a missing value. Choose other `label_columns`.")

    codes = np.stack([column.codes[is_retained] for column in columns], 1)
    first_rows, rows = find_unique_rows(codes)
    blocks, names, groups = [], list[str](), list[str]()
    for column, column_codes in zip(columns, codes[first_rows].T, strict=True):
        multi_hot = np.zeros((len(column.label_sets), len(column.names)), bool)
        for code, indices in enumerate(column.label_sets):
            multi_hot[code, list(indices or ())] = True
        blocks.append(multi_hot[column_codes])
        prefixes = dict(attribute="", category=f"{column.title}=", tags=f"{column.title}:")
        names += [prefixes[column.kind] * column.has_prefix + name for name in column.names]
        groups += [column.title if column.kind == "category" else ""] * len(column.names)
    labels, rows = Labels.from_table(names, np.concatenate(blocks, 1), rows, groups)
    return LabelledFiles(list(itertools.compress(files, is_retained)), labels, rows, notes)
