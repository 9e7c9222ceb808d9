"""From a table's bytes to rows of text, by its format."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from csagan_tf.data.config import DataConfig
from csagan_tf.data.errors import AmbiguityError, DataError
from csagan_tf.data.tables import annotations
from csagan_tf.errors import UserError
from csagan_tf.utils import table_files
from csagan_tf.utils.file_sources import FileSource
from csagan_tf.utils.table_files import Row, check_cell_count, format_cell, number_rows

DELIMITERS = (",", ";", "\t", "|", " ")
MAX_BYTES = 2**30
EXTENSIONS = (".csv", ".tsv", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson", ".parquet")


class RawTable(NamedTuple):
    """One way to split a file into rows: with one delimiter, or as one sheet."""

    read_rows: Callable[[], Iterable[Row]]  # Without empty rows and trailing empty cells.
    delimiter: str = ""
    sheet: str = ""
    header: list[str] | None = None  # If the format itself names the columns.
    is_literal: bool = False  # The format declares that the cells are label names.


def read_raw_tables(files: FileSource, member: str, config: DataConfig) -> list[RawTable]:
    name, extension = str(files.path / member), member.rpartition(".")[2].lower()
    if config.sheet and extension not in ("xlsx", "xlsm"):
        raise DataError(f"`sheet` goes with an .xlsx table, not {name}.")
    if extension in ("xls", "ods", "numbers"):
        raise DataError(f"Can't read this type of workbook: {name}. Save it as .xlsx.")
    try:
        data = files.read_file(member, MAX_BYTES)
        if extension in ("xlsx", "xlsm"):
            sheets = table_files.read_workbook(name, data, config.sheet)
            return [RawTable(partial(number_rows, rows), sheet=s) for s, rows in sheets.items()]
        if extension == "parquet":
            with table_files.open_parquet(files, member) as file:
                check_cell_count(name, file.metadata.num_rows * file.metadata.num_columns)
                return [_convert_records(name, file.read(use_threads=False).to_pylist())]
        text = data.decode(config.encoding).removeprefix("\ufeff")
        if extension == "json":
            return [_convert_records(name, *annotations.read_records(json.loads(text)))]
        if extension in ("jsonl", "ndjson"):
            return [_convert_records(name, list(table_files.parse_json_lines(text)))]
    except UnicodeError:
        cause = f"The table {name} is not {config.encoding.upper()} text. Save it as UTF-8."
        choices = {"Excel's CSV on Western Windows, in Windows-1252": dict(encoding="cp1252")}
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            choices = {"Excel's Unicode Text, in UTF-16": dict(encoding="utf-16")}
        raise AmbiguityError(cause, choices) from None
    except UserError, MemoryError:
        raise
    except Exception as error:  # Each library raises its own types.
        cause = f"it lacks the field or id {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"Can't read the table {name}: {cause}.") from None
    return [RawTable(partial(table_files.parse_csv, name, text, mark), mark) for mark in DELIMITERS]


def _convert_records(name: str, records: list[Any], is_literal: bool = False) -> RawTable:
    if invalid := [number for number, row in enumerate(records, 1) if not isinstance(row, dict)]:
        raise ValueError(f'row {invalid[0]} is not like {{"file": "1.png", "label": "cat"}}')
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_cell_count(name, len(keys) * len(records))

    def read_rows() -> Iterator[Row]:
        return number_rows([format_cell(record.get(key)) for key in keys] for record in records)

    return RawTable(read_rows, header=[key.strip() for key in keys], is_literal=is_literal)
