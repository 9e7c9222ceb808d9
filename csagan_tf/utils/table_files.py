"""Rows of text from CSV, workbooks, JSON lines and parquet, within size limits."""

import contextlib
import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from csagan_tf.errors import UserError
from csagan_tf.utils.file_sources import FileSource
from csagan_tf.utils.warning_filters import suppress_warnings

MAX_WORKBOOK_BYTES = 2**28  # Uncompressed.
MAX_CELLS = 50_000_000  # Of a workbook, or of JSON or parquet, including empty cells.
UNCOMPUTED_FORMULA = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^<]*(</f>)?(<v ?/>|<v></v>)?</c>'
)

type Row = tuple[int, list[str]]  # Its number, as a spreadsheet shows it, and its cells.


def format_cell(value: Any) -> str:
    """Return a typed value as a cell of text would hold it."""
    if isinstance(value, str):
        return value
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if str(value) in ("None", "nan", "<NA>", "NaT") else str(value)


def check_cell_count(name: str, count: int) -> None:
    if count > MAX_CELLS:
        raise UserError(f"The table {name} is over the limit of {MAX_CELLS:,} cells.")


def number_rows(rows: Iterable[Iterable[str]]) -> Iterator[Row]:
    for number, cells in enumerate(rows, 1):
        row = list(map(str.strip, cells))
        while row and not row[-1]:
            row.pop()
        if row:
            yield number, row


def parse_csv(name: str, text: str, delimiter: str) -> Iterator[Row]:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from number_rows(reader)
    except csv.Error as error:
        problem = f"line {reader.line_num}: {error}; is a quote left open?"
        raise UserError(f"Can't read the table {name}, {problem}") from None


def read_workbook(name: str, data: bytes, title: str) -> dict[str, list[list[str]]]:
    """Return the rows of the sheet `title` or, if that is empty, of each visible sheet."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = (part for part in archive.infolist() if "/media/" not in part.filename)
        if sum(part.file_size for part in parts) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it is over the limit of {MAX_WORKBOOK_BYTES:,} bytes; use CSV")
        if b"purl.oclc.org/ooxml" in archive.read("_rels/.rels"):
            raise ValueError("it is in Strict Open XML; save it as an Excel Workbook or as CSV")
    with suppress_warnings():
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        if title and title not in book.sheetnames:
            raise ValueError(f"it has no sheet {title!r}, only {', '.join(book.sheetnames)}")
        visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        return {s.title: _read_sheet(name, s) for s in ([book[title]] if title else visible)}


def _read_sheet(name: str, sheet: Any) -> list[list[str]]:
    """Return a sheet's rows. A cell that is merged down a column counts for each of its rows."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # The streaming reader omits formulas and merged cells.
        xml = source.read()
    if formula := UNCOMPUTED_FORMULA.search(xml):
        raise ValueError(
            f"the formula in {sheet.title}!{formula[1].decode()} has no stored value; open the "
            "workbook in a spreadsheet program and save it"
        )
    sheet.reset_dimensions()  # The dimensions that a sheet states are often wrong.
    rows, count = [], 0
    for values in sheet.iter_rows(values_only=True):
        check_cell_count(name, count := count + max(len(values), 16))
        rows.append(list(map(format_cell, values)))
    for area in re.findall(rb'mergeCell ref="(\w+:\w+)"', xml):
        column, top, _, bottom = range_boundaries(area.decode())
        for row in rows[top:bottom]:
            check_cell_count(name, count := count + column)
            row += [""] * (column - len(row))
            row[column - 1] = "".join(rows[top - 1][column - 1 : column])
    return rows


@contextlib.contextmanager
def open_parquet(files: FileSource, name: str) -> Iterator[Any]:
    """Yield a `ParquetFile` that streams the file `name`."""
    import pyarrow
    from pyarrow import parquet

    try:
        with files.open_file(name) as file:
            yield parquet.ParquetFile(
                file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
            )
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        cause = str(error).splitlines()[0]
        raise UserError(f"{files.path / name} is not a valid parquet file ({cause}).") from None


def parse_json_lines(text: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            yield json.loads(line) if line.strip() else {}
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not JSON: {error.msg}") from None
