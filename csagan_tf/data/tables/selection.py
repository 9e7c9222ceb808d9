"""From a table to labels: which columns are used, and the checks on their cells."""

import collections
import re
from collections.abc import Iterator, Sequence

import numpy as np

from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import LabelledFiles, format_exclusions
from csagan_tf.data.errors import AmbiguityError, Choices, create_table_error
from csagan_tf.data.label_columns import LabelColumn, encode_columns, factorize_values
from csagan_tf.data.tables import cells, splits
from csagan_tf.data.tables.column import LABEL_TITLES, Column, is_coordinate
from csagan_tf.data.tables.table import Table
from csagan_tf.errors import format_close_matches, format_list
from csagan_tf.labels import disambiguate_names, get_natural_sort_key, normalize_name


def extract_labels(table: Table, config: DataConfig, require_labels: bool = True) -> LabelledFiles:
    """Without `require_labels`, a table with no candidate column gives no labels."""
    all_keys, table = list(map(normalize_name, table.header)), splits.select_split(table, config)
    unknown = [name for name in config.label_columns if normalize_name(name) not in all_keys]
    if unknown not in ([], ["none"]):
        cause = f"`label_columns` names {unknown[0]!r}, which is not a column of {table.name}."
        nearest = format_close_matches(unknown[0], table.header)
        raise AmbiguityError(f"{cause} The nearest are: {nearest}.", {}, table.header)
    requested = set(map(normalize_name, config.label_columns or table.header))
    indices = [i for i, title in enumerate(table.header) if normalize_name(title) in requested]
    columns, notes = [Column(table, index, config) for index in indices], list[str]()
    if not config.label_columns:
        columns, notes = _choose_columns(table, columns, require_labels)
    for key, count in collections.Counter(column.key for column in columns).items():
        if count > 1:
            raise create_table_error(table.name, [f"{count} columns are called {key!r}"])
    for column in columns:
        _check_tags(table, column, config)
        _check_cells(table, column, config)
        reason = f"letter case or marks in {column.title!r}, which `exact_cells` keeps"
        if not column.is_boolean:
            notes += format_exclusions(list(map(repr, column.merged_texts)), reason)

    files, owners = factorize_values(table.files)
    firsts = np.unique(owners, return_index=True)[1]
    merged = [_merge_rows(table, c, owners, firsts, config) for c in _convert_columns(columns)]
    numbers = table.row_numbers[firsts]
    labelled = encode_columns(merged, files, config, lambda i: f"row {numbers[i]} ({files[i]})")
    return labelled.with_notes([*table.notes, *notes])


def _get_series_name(column: Column) -> str:
    """Return `type` for the numbered columns `type1` and `type2`."""
    return re.sub(r" ?\d+$", "", column.key)


def _format_examples(column: Column) -> str:
    warning = "; may identify people, in every export" * column.may_hold_identities()
    return f"{column.title}: {', '.join(column.present_values[:5]):.60}{warning}"


def _choose_columns(
    table: Table, columns: list[Column], require_labels: bool
) -> tuple[list[Column], list[str]]:
    """Return the only candidate or all the yes/no attributes, and notes on the other columns."""
    columns = [column for column in columns if column.title or column.words]
    is_only_column = sum(bool(column.title) for column in columns) == 1
    reasons = {column: column.get_exclusion_reason(is_only_column) for column in columns}
    are_attributes = all(column.is_boolean for column in columns if not reasons[column])
    for column in () if are_attributes else columns:
        if column.is_boolean and len(column.values) == 1:
            reasons[column] = reasons[column] or "it has only one value"
    candidates = [column for column in columns if not reasons[column]]
    notes = [f"the column {c.title!r}: {reason}" for c, reason in reasons.items() if reason]
    safe = [column for column in candidates if not column.may_hold_identities()]
    is_settled = safe == candidates and (are_attributes or len({*map(_get_series_name, safe)}) == 1)
    has_nested = any(column.is_nested and not column.is_coordinate for column in columns)
    if is_settled and not has_nested if candidates else not require_labels:
        return candidates, notes

    options = {_format_examples(column): [column] for column in safe}
    options |= ({"all of those": safe} if safe[1:] else {}) | {"no labels from the table": []}
    for column in candidates or [c for c in columns if c.title and c.words and not c.is_nested]:
        options.setdefault(_format_examples(column), [column])
    titles = {text: tuple(c.title for c in group) or ("none",) for text, group in options.items()}
    choices: Choices = {text: dict(label_columns=names) for text, names in titles.items()}
    cause = f"No convention chooses the label columns of {table.name}."
    cause += f" These are not candidates:{format_list(notes)}" * bool(notes)
    raise AmbiguityError(cause, choices, table.header)


def _check_tags(table: Table, column: Column, config: DataConfig) -> None:
    location = f"In {table.name}, column {column.title!r}"
    if not column.labels or not column.words or column.is_nested:
        problem = "holds nested data" if column.is_nested else "is empty"
        raise create_table_error(table.name, [f"the column {column.title!r} {problem}"])
    if column.separator != "auto" or column.is_literal:
        return
    if column.tag_lists and cells.is_vector(list(column.tag_lists.values())):
        raise AmbiguityError(
            f"{location} holds vectors of numbers. If each position is a category, give it a "
            "column of its own.",
            {"the numbers are tags": dict(tag_separator="," if "," in column.values[-1] else "|")},
        )
    is_text = column.kind == "category" and not all(map(cells.NUMBER.fullmatch, column.words))
    values = column.present_values if is_text and not config.tag_columns else []
    if match := cells.find_ambiguous_separator(values):
        scope = dict(tag_columns=(column.title,)) if len(config.label_columns) > 1 else {}
        as_tags, as_names = dict(tag_separator=match[0]) | scope, dict(tag_separator="none")
        choices: Choices = {"tags": as_tags, "names": as_names}
        raise AmbiguityError(f"{location}, {match[1]!r} may be several tags or one name.", choices)


def _check_cells(table: Table, column: Column, config: DataConfig) -> None:
    def list_problems(mask: np.ndarray, cause: str) -> Iterator[str]:
        for number, code in sorted(zip(table.row_numbers[mask], column.codes[mask], strict=True)):
            yield f"row {number}, column {column.title!r}: {column.values[code]!r} {cause}"

    is_invalid = column.get_invalid_mask()
    if is_invalid.any() and not (config.label_columns and is_invalid.mean() >= 0.1):
        raise create_table_error(table.name, [*list_problems(is_invalid, "is neither yes nor no")])
    if config.exact_cells or column.is_literal or column.is_boolean:
        return
    letter = min((text for text in column.merged_texts if len(text) == 1), default="")
    if letter and not (config.ignore_case or column.words <= {"m", "f"}):
        raise AmbiguityError(
            f"In {table.name}, {column.title!r} has both {letter!r} and {letter.swapcase()!r}.",
            {"two labels": dict(exact_cells=True), "one label": dict(ignore_case=True)},
        )
    problems: list[str] = []
    for rare, frequent in cells.find_near_duplicates(column.label_counts)[:20]:
        mask = np.array([rare in (labels or ()) for labels in column.value_labels])[column.codes]
        problems += list_problems(mask, f"may be a typo for {frequent!r}")
    if problems:
        raise create_table_error(table.name, problems, {"they differ": dict(exact_cells=True)})


def _convert_columns(columns: Sequence[Column]) -> Iterator[LabelColumn]:
    """A category's labels are `colour=red`. Tags have no prefix while their names are distinct."""
    plain_names = (name for c in columns if c.kind != "category" for name in c.labels)
    name_counts = collections.Counter(map(normalize_name, plain_names))
    descending = sorted(columns, key=lambda column: get_natural_sort_key(column.key), reverse=True)
    firsts = {_get_series_name(column): column for column in descending}
    for column in columns:
        has_prefix = len(columns) > 1 or column.key not in LABEL_TITLES
        if column.kind == "tags":
            clashes = (name_counts[normalize_name(t)] > 1 or t.isdigit() for t in column.labels)
            has_prefix = len(columns) > 1 and any(clashes)
        # In numbered categories after the first, such as `type2`, a missing value means none.
        is_optional = column.kind == "category" and column not in firsts.values()
        indices, missing = {n: i for i, n in enumerate(column.labels)}, () if is_optional else None
        label_sets, codes = factorize_values(
            missing if labels is None else tuple(sorted(indices[label] for label in labels))
            for labels in column.value_labels
        )
        encoding = disambiguate_names(column.labels), label_sets, codes[column.codes]
        yield LabelColumn(column.title, column.kind, *encoding, has_prefix)


def _merge_rows(
    table: Table, column: LabelColumn, owners: np.ndarray, firsts: np.ndarray, config: DataConfig
) -> LabelColumn:
    """Return `column` with one row for each file. A file's rows must agree, or be boxes.

    `owners` holds the index of each row's file, and `firsts` the index of each file's first row.
    """
    conflicts = np.flatnonzero(column.codes != column.codes[firsts[owners]])
    if not len(conflicts):
        return column._replace(codes=column.codes[firsts])
    if not (config.merge_rows or any(is_coordinate(title, table.header) for title in table.header)):
        problems = [
            f"row {table.row_numbers[row]}, column {column.title!r}: {table.files[row]} has "
            f"another value in row {table.row_numbers[firsts[owners[row]]]}"
            for row in conflicts
        ]
        choices = {"an image has the labels of all its rows": dict(merge_rows=True)}
        raise create_table_error(table.name, problems, choices)
    unions: list[set[int]] = [set() for _ in firsts]
    for index, code in zip(owners.tolist(), column.codes.tolist(), strict=True):
        unions[index].update(column.label_sets[code] or ())
    encoding = factorize_values(tuple(sorted(indices)) for indices in unions)
    has_prefix = column.has_prefix and len(config.label_columns) > 1 and column.kind != "attribute"
    return LabelColumn(column.title, "tags", column.names, *encoding, has_prefix)
