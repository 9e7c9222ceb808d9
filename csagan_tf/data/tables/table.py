"""A label table, joined to the image files by name."""

import array
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import format_exclusions
from csagan_tf.data.errors import JoinError, create_table_error
from csagan_tf.data.tables import formats, join
from csagan_tf.errors import format_list
from csagan_tf.utils.file_sources import FileSource

type JoinedRow = tuple[int, str, Iterable[str]]  # The row's number, its file, and its cells.


class Table(NamedTuple):
    """The rows that name a file. Cell `[i, j]` holds the text `texts[cells[i, j]]`."""

    name: str
    header: list[str]  # Without the file column, like `cells`.
    texts: np.ndarray
    cells: np.ndarray  # int [rows, columns]
    row_numbers: np.ndarray  # int [rows]
    files: np.ndarray  # str [rows], in the order of the images. Several rows may name one file.
    is_literal: bool = False  # As in `RawTable`.
    notes: Sequence[str] = ()

    @classmethod
    def from_rows(cls, name: str, header: list[str], rows: Iterable[JoinedRow]) -> Table:
        codes, cells, numbers, files = dict[str, int](), array.array("i"), [], []
        for number, file, row in rows:
            cells.extend([codes.setdefault(cell, len(codes)) for cell in row])
            numbers.append(number)
            files.append(file)
        grid = np.frombuffer(cells, np.intc).reshape(len(files), len(header))
        return cls(
            name,
            header,
            np.array(list(codes), object),
            grid,
            np.array(numbers),
            np.array(files, object),
        )

    def select_rows(self, rows: np.ndarray) -> Table:
        cells, numbers, files = self.cells[rows], self.row_numbers[rows], self.files[rows]
        return self._replace(cells=cells, row_numbers=numbers, files=files)


def read_table(
    files: FileSource, member: str, names: Sequence[str], config: DataConfig, prefix: str = ""
) -> Table:
    """Join the table `member` to the sorted images `names`, which all start with `prefix`."""
    name, raw_tables = str(files.path / member), formats.read_raw_tables(files, member, config)
    index, title = join.FileIndex([n.removeprefix(prefix) for n in names]), config.image_column
    raw_table, first_row, header, key = join.find_layout(name, raw_tables, index, title)
    problems, unmatched = list[str](), dict[int, str]()

    def format_cell(number: int, cell: str) -> str:
        return f"row {number}, column {header[key] or key + 1!r}: {cell!r}"

    def join_rows() -> Iterator[JoinedRow]:
        for number, row in raw_table.read_rows():
            if number < first_row or row == header[: len(row)]:
                continue  # Concatenated tables repeat their header.
            row += [""] * (len(header) - len(row))
            matches = index.find_files(cell := row.pop(key))
            if len(row) >= len(header):
                counts = f"row {number} has {len(row) + 1} cells, and the header {len(header)}"
                problems.append(f"{counts}; quote any cell that holds the delimiter")
            elif len(matches) == 1:
                yield number, names[matches[0]], row
            elif matches:
                both = f"both {names[matches[0]]} and {names[matches[1]]}; give its path"
                problems.append(f"{format_cell(number, cell)} fits {both}, or use `exclude`")
            else:
                unmatched[number] = cell

    titles = [re.sub(r"^'(?=[-=+@])", "", title) for title in header]  # Escaped formulas.
    table = Table.from_rows(name, titles[:key] + titles[key + 1 :], join_rows())
    if problems:
        raise create_table_error(name, problems)
    if not (listed := set(table.files)):
        examples = format_list([format_cell(*row) for row in unmatched.items()], 3)
        raise JoinError(f"No row of {name} names an image, such as {names[0]}.{examples}")
    if unmatched and not config.skip_unmatched and (unlisted := set(names) - listed):
        # A partial download explains extra rows, but not extra rows beside extra images.
        similar = {join.canonicalize_filename(file): file for file in sorted(unlisted)}
        default = min(unlisted) if len(listed) < min(len(unmatched), len(unlisted)) else ""
        for number, cell in unmatched.items():
            if file := similar.get(join.canonicalize_filename(cell), default):
                problems.append(f"{format_cell(number, cell)} names no image; {file} has no row")
        if problems:
            raise create_table_error(name, problems, {"exclude them": dict(skip_unmatched=True)})
    cells = [cell or f"row {number}" for number, cell in unmatched.items()]
    notes = format_exclusions(cells, "rows with no image")
    table = table._replace(is_literal=raw_table.is_literal, notes=notes)
    return table.select_rows(table.files.argsort(stable=True))


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Combine the tables of several directories. A column that one lacks is empty there."""

    if len(tables) == 1:
        return tables[0]
    header, rows = list(dict.fromkeys(title for table in tables for title in table.header)), []
    for table in tables:
        for index, file in enumerate(table.files):
            cells = dict(zip(table.header, table.texts[table.cells[index]], strict=True))
            rows.append((table.row_numbers[index], file, [cells.get(t, "") for t in header]))
    rows.sort(key=lambda row: row[1])
    combined = Table.from_rows(" + ".join(table.name for table in tables[:3]), header, rows)
    return combined._replace(notes=[note for table in tables for note in table.notes])
