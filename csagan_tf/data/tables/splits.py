"""Selecting a table's rows by a split column, such as `split` or `is_valid`."""

import collections
import re
from collections.abc import Iterator

import numpy as np

from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import format_exclusions
from csagan_tf.data.errors import AmbiguityError, Choices, DataError
from csagan_tf.data.tables.cells import normalize_title
from csagan_tf.data.tables.column import Column
from csagan_tf.data.tables.table import Table
from csagan_tf.labels import normalize_name

ALL = ("all",)
TRAINING_WORDS = frozenset({"train", "training"})
HELD_OUT_WORDS = frozenset({"test", "testing", "val", "valid", "validation", "dev", "eval"})
_HELD_OUT = "|".join([*sorted(HELD_OUT_WORDS), "hold[- ]?out", "held[- ]?out"])
# Normalized cells.
TRAINING_VALUE = re.compile(r"train(ing)?[- ]?(val|set|data|\d+)?")
HELD_OUT_VALUE = re.compile(rf"(public|private)?[- ]?({_HELD_OUT})[- ]?(set|data|\d+)?")
# Titles, as `normalize_title` returns them.
SPLIT_TITLE = re.compile(r"(\w+ )*(splits?|partition|subset)( (id|name|type|\d+))?|set")
FLAG_TITLE = re.compile(rf"(is )?(?:(train|training)|{_HELD_OUT})( image| set| split| test)?")


def is_split_title(title: str, config: DataConfig) -> bool:
    if config.split_column:
        return normalize_name(title) == normalize_name(config.split_column)
    words = normalize_title(title)
    return bool(SPLIT_TITLE.fullmatch(words) or FLAG_TITLE.fullmatch(words))


def _find_split_columns(table: Table, config: DataConfig) -> Iterator[tuple[int, Column]]:
    """Yield the columns that have the title of a split, or both training and held-out values."""
    is_training = np.array([bool(TRAINING_VALUE.fullmatch(normalize_name(t))) for t in table.texts])
    for index, title in enumerate(table.header):
        if is_split_title(title, config):
            yield index, Column(table, index, config)
        elif not config.split_column and is_training[table.cells[:, index]].any():
            column = Column(table, index, config)
            if any(map(HELD_OUT_VALUE.fullmatch, column.words)):
                yield index, column


def _get_training_mask(table: Table, column: Column) -> np.ndarray:
    """Return the rows that a convention marks for training, or no row if none applies."""
    flag = FLAG_TITLE.fullmatch(column.title_words)
    if not (flag and flag[1] and column.is_boolean):
        training = set(filter(TRAINING_VALUE.fullmatch, column.words))
        held_out = set(filter(HELD_OUT_VALUE.fullmatch, column.words))
        return column.get_mask(training) & column.get_mask(training | held_out).all()
    is_yes = np.array(list(map(bool, column.value_labels)))[column.codes]
    if flag[2]:  # `is_train` beside `is_bus` is a vehicle.
        titles = map(normalize_title, table.header)
        return is_yes & all(FLAG_TITLE.fullmatch(t) for t in titles if t.startswith("is "))
    # An `is_valid` that is mostly yes may mark the usable images.
    return ~is_yes & (column.title_words != "is valid" or is_yes.mean() <= 0.5)


def _select_rows(table: Table, column: Column, config: DataConfig) -> np.ndarray:
    subject = f"In {table.name}, column {column.title!r} holds the split"
    choices: Choices = {"it is an ordinary column": dict(split_column="none")}
    requested = set(map(normalize_name, config.label_columns))
    if requested == {column.key}:
        raise AmbiguityError(f"{subject}, so it is not a label.", choices)
    choices = {"read all rows": dict(split=ALL)} | choices
    if config.split == ALL or not column.words:
        return np.ones(len(column.codes), bool)
    if column.key in requested:  # Beside the labels, it keeps all rows.
        is_known = column.is_boolean or all(map(str.isdigit, column.words))
        if is_known or any(map(TRAINING_VALUE.fullmatch, column.words)):
            return np.ones(len(column.codes), bool)
        raise AmbiguityError(f"{subject}, so it is not a label.", choices)
    selected = column.get_mask(set(map(normalize_name, config.split)))
    if (mask := selected if config.split else _get_training_mask(table, column)).any():
        return mask
    counts = collections.Counter(column.values[code] for code in column.codes.tolist())
    rows = {f"read the {n:,} rows with {v!r}": dict(split=(v,)) for v, n in counts.most_common(10)}
    raise AmbiguityError(
        f"{subject}, but its values don't settle which rows to read.", rows | choices
    )


def select_split(table: Table, config: DataConfig) -> Table:
    """Return the table without its split columns, and without the rows that they hold out."""
    columns = dict(_find_split_columns(table, config))
    if not columns and (config.split not in ((), ALL) or config.split_column not in ("", "none")):
        raise DataError(f"{table.name} has no split column. Give one as `split_column`.")
    mask, notes = np.ones(len(table.cells), bool), list(table.notes)
    for column in columns.values():
        mask &= _select_rows(table, column, config)
        notes.append(f"the column {column.title!r}: it holds the split")
    if not mask.any():
        raise DataError(f"The split columns of {table.name} agree on no row. Give `split_column`.")
    held_out = list(dict.fromkeys(table.files[~mask]))
    notes += format_exclusions(held_out, "outside the training split, which `split=all` keeps")
    header = [title for index, title in enumerate(table.header) if index not in columns]
    cells = np.delete(table.cells, list(columns), 1)
    return table._replace(header=header, cells=cells, notes=notes).select_rows(mask)
