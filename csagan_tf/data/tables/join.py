"""Joining a table to images: the file that a cell names, and the layout that follows from it."""

import collections
import decimal
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from csagan_tf.data.errors import AmbiguityError, DataError, JoinError, create_table_error
from csagan_tf.data.tables.cells import GROUPED_NUMBER
from csagan_tf.data.tables.formats import RawTable
from csagan_tf.errors import UserError
from csagan_tf.labels import MAX_LABELS, normalize_name
from csagan_tf.utils.file_sources import normalize_path
from csagan_tf.utils.image_files import EXTENSIONS
from csagan_tf.utils.table_files import Row

LABEL_STUDIO_UPLOAD = re.compile(r"/data/upload/(?:\d+/)?([0-9a-f]{8}-(.+))")
MAX_HEADER_ROWS, PREVIEW_ROWS = 20, 200
# Titles of the file column, in order of precedence.
FILE_TITLES = (
    r"(image|img|file|photo|picture|pic)s? ?(id|name|no|number|index|path|file|filename)?|path",
    r"id",
    r"name",
)

# The raw table, the number of its first data row, the header, and the index of the file column.
type Layout = tuple[RawTable, int, list[str], int]


def _split_path(name: str) -> list[str]:
    return [part for part in normalize_path(name.strip()).split("/") if part not in ("", ".")]


def _parse_number(text: str) -> str:
    """Spreadsheets turn the name 001200 into 1200, 1200.0, 1,200 or 1.2E+03. Return `1200`."""
    digits = text.removesuffix(".0")
    if grouped := GROUPED_NUMBER.fullmatch(text):
        digits = text.replace(grouped[1], "")
    elif re.fullmatch(r"[0-9](\.[0-9]+)?[eE]\+?[0-9]{1,2}", text):
        digits = format(decimal.Decimal(text).normalize(), "f")
    return digits.lstrip("0") or "0" if digits.isascii() and digits.isdigit() else ""


def canonicalize_filename(name: str) -> str:
    """Return `name` without its directory, extension, accents and punctuation."""
    file_name = "".join(_split_path(name.casefold())[-1:])
    stem = file_name.rpartition(".")[0] if file_name.endswith(EXTENSIONS) else file_name
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", stem))


class FileIndex:
    """Finds files by their names in tables.

    A name may lack its extension or directories, have more directories, use backslashes, or
    differ in letter case. The closest match wins. A name that fits several files returns them all.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        file_names = [name.rpartition("/")[2] for name in names]
        counts = collections.Counter(map(str.casefold, file_names))
        self._exact = {n: index for index, n in enumerate(file_names) if counts[n.casefold()] == 1}
        self._exact |= {name: index for index, name in enumerate(names)}

    @functools.cached_property
    def _suffixes(self) -> dict[tuple[str, str], list[int]]:
        """Maps each suffix of each path, with and without its extension, to files."""
        indices = collections.defaultdict(list)
        for index, name in enumerate(self.names):
            *directories, file_name = name.casefold().split("/")
            stem = file_name.rpartition(".")[0] or file_name
            number = (stem.lstrip("0") or "0") * stem.isdigit()
            for form, text in dict(name=file_name, stem=stem, number=number).items():
                for start in range(len(directories) + 1 if text else 0):
                    indices[form, "/".join([*directories[start:], text])].append(index)
        return indices

    def find_files(self, cell: str) -> list[int]:
        if cell in self._exact:
            return [self._exact[cell]]
        if upload := LABEL_STUDIO_UPLOAD.fullmatch(cell):  # It prefixes the original name.
            return self.find_files(upload[1]) or self.find_files(upload[2])
        *directories, file_name = _split_path(cell.casefold()) or [""]
        forms = dict(name=file_name, stem=file_name, number=_parse_number(file_name))
        for form, text in forms.items():
            for start in range(len(directories) + 1 if text else 0):
                suffix = "/".join([*directories[start:], text])
                matches = self._suffixes.get((form, suffix), [])
                # Only directories above the data's root may be dropped from the cell:
                # `test/1.png` doesn't name `train/1.png`.
                complete = [i for i in matches if self.names[i].count("/") == suffix.count("/")]
                if matches := complete if start else complete or matches:
                    exact = [i for i in matches if self.names[i].endswith(_split_path(cell)[-1])]
                    return exact or matches
        return []

    def is_file_name(self, cell: str) -> bool:
        has_extension = cell.lower().endswith(EXTENSIONS) and not cell.startswith("#")
        return has_extension or bool(self.find_files(cell))


class _Candidate(NamedTuple):
    """A column that names files. Candidates are ranked by their first three fields."""

    has_names: bool  # Bare numbers might be an index, or ages.
    is_delimited: bool  # By something other than spaces.
    match_count: int
    raw_table: RawTable
    key: int
    rows: list[Row]


def _find_candidates(
    raw_tables: Sequence[RawTable], index: FileIndex, skip_unmatched: bool
) -> Iterator[_Candidate]:
    """Preview the first rows or, with `skip_unmatched`, the first that name a file."""
    is_file_name = functools.lru_cache(2**16)(index.is_file_name)
    for raw_table in raw_tables:
        try:
            remainder = iter(raw_table.read_rows())
            rows = list(itertools.islice(remainder, MAX_HEADER_ROWS))
            if skip_unmatched:
                remainder = (r for r in remainder if r[1][1:] and any(map(is_file_name, r[1])))
            rows += itertools.islice(remainder, PREVIEW_ROWS - MAX_HEADER_ROWS)
        except UserError:  # The wrong delimiter.
            continue
        cells = [row for _, row in rows if raw_table.header or 1 < len(row) <= 2 * MAX_LABELS]
        row_count = len(cells) - (MAX_HEADER_ROWS if skip_unmatched else 3)
        for key, column in enumerate(itertools.zip_longest(*cells, fillvalue="")):
            if matches := list(filter(is_file_name, column)):
                has_names = 2 * len(matches) > row_count and not all(map(_parse_number, matches))
                is_delimited = raw_table.delimiter != " "
                yield _Candidate(has_names, is_delimited, len(set(matches)), raw_table, key, rows)


def find_layout(name: str, raw_tables: list[RawTable], index: FileIndex, title: str) -> Layout:
    """`title` is that of the file column, or empty to find the column."""
    candidates = list(_find_candidates(raw_tables, index, False))
    if not any(candidate.has_names for candidate in candidates):
        candidates = list(_find_candidates(raw_tables, index, True))
    if not candidates:
        raise JoinError(
            f"No column of {name} names the images (such as {index.names[0]!r}) beside a column of "
            "labels. In a text file, separate the columns with commas, semicolons or tabs."
        )
    best = max(candidates, key=lambda candidate: candidate[:3])
    tied = [c for c in candidates if c[:2] == best[:2] and 2 * c.match_count > best.match_count]
    if len(sheets := list(dict.fromkeys(candidate.raw_table.sheet for candidate in tied))) > 1:
        choices = {f"read {sheet}": dict(sheet=sheet) for sheet in sheets}
        raise AmbiguityError(f"Several sheets of {name} name images.", choices)
    header = best.raw_table.header
    start, header = (0, header) if header else _find_header(name, best, index)

    keys = [candidate.key for candidate in tied if candidate.raw_table is best.raw_table]
    if title:
        if not (keys := _find_titles(header, [re.escape(normalize_name(title))])):
            raise DataError(f"{name} has no column {title!r}. It has: {', '.join(header)}.")
    elif not best.has_names:
        keys = _find_titles(header) or keys
        if keys[0] >= len(header) or keys[0] in _find_titles(header, [r"|index|unnamed: \d+"]):
            problem = "only the row numbers match the images; call the file column 'file'"
            raise create_table_error(name, [problem])
    key = best.key if best.key in keys else keys[0]
    for other, (_, row) in itertools.product(keys, best.rows[start:]):
        is_complete = max(key, other) < min(len(row), len(header)) and row != header
        if is_complete and index.find_files(row[other]) not in ([], index.find_files(row[key])):
            choices = {f"join on {header[i]}": dict(image_column=header[i]) for i in (key, other)}
            raise AmbiguityError(f"Two columns of {name} both name images.", choices)
    return best.raw_table, best.rows[start][0], header, key


def _find_titles(row: list[str], patterns: Sequence[str] = FILE_TITLES) -> list[int]:
    """Return the indices of the cells that match the first of `patterns` that any cell matches."""
    titles = list(map(normalize_name, row))
    matches = ([i for i, title in enumerate(titles) if re.fullmatch(p, title)] for p in patterns)
    return next(filter(None, matches), [])


def _find_header(name: str, candidate: _Candidate, index: FileIndex) -> tuple[int, list[str]]:
    """Return the index of the first data row in the preview, and the header."""
    rows, key = candidate.rows, candidate.key
    cells = [row[key] if len(row) > max(key, 1) else "" for _, row in rows]
    start = next(i for i, cell in enumerate(cells) if index.is_file_name(cell))
    # Earlier rows whose names differ only in their numbers are data for absent files.
    forms = [re.sub(r"[0-9a-f]{8,}|\d+", "0", cell) for cell in cells]
    start = forms.index(forms[start], min(start, 1))
    above = [row for _, row in rows[:start]]
    data = [row for _, row in rows[start:] if row not in above]
    width = sorted(map(len, data))[len(data) // 2]
    for position, row in reversed(list(enumerate(above))):
        titles = row[key : key + 1] if candidate.has_names else row
        if len(row) >= width and _find_titles(titles):
            return position + 1, row
    numbers = list(map(str, range(width)))  # The titles that pandas gives unnamed columns.
    if candidate.has_names and above and above[-1] in (numbers, ["", *numbers[:-1]]):
        return start, above[-1]

    # Otherwise the header is the nearest full row whose cells don't recur in their columns.
    columns = itertools.zip_longest(*data, fillvalue="")
    values = [set(map(normalize_name, column)) - {""} for column in columns]
    for position, row in reversed(list(enumerate(above))):
        repeat_count = sum(map(set.__contains__, values, map(normalize_name, row), strict=False))
        previous = above[position - 1] if position else []
        follows_count = len(previous) == 1 and previous[0].isdigit()  # As CelebA's header does.
        if len(row) >= width and 2 * repeat_count >= max(len(row) - 1, 1):
            start = position
        elif len(row) >= width and follows_count:
            problem = f"row {rows[position][0]} has one name too many; write spaces as _"
            raise create_table_error(name, [problem])
        elif len(row) >= width:
            return start, row
        elif len(row) == width - 1 and (width > 2 or position):
            return start, ["file", *row]  # CelebA's header doesn't name its first column.
    if width == 2:
        return start, ["label", "file"] if key else ["file", "label"]
    problem = f"row {rows[start][0]} is data, and no row above it names all {width} columns"
    raise create_table_error(name, [problem])
