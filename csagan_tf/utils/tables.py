"""Tables for a terminal, a spreadsheet, Markdown or LaTeX. The first row is the header."""

import csv
import io
import re
from collections.abc import Sequence

type Rows = Sequence[Sequence[str]]

MAX_CELL_LENGTH = 60  # In a terminal.
LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, [ and * would be its arguments.
    "*": "{*}",
    "\u00b1": r"$\pm$",
}


def escape_formula(cell: str) -> str:
    """Stop a spreadsheet from evaluating `cell` as a formula. The table reader reverses this."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _make_printable(cell: str) -> str:
    return "".join(character if character.isprintable() else " " for character in cell)


def shorten_text(cell: str, max_length: int = MAX_CELL_LENGTH) -> str:
    """Return `cell` on one line, without control characters."""
    return _make_printable(cell if len(cell) <= max_length else f"{cell[: max_length - 3]}...")


def format_columns(rows: Rows) -> str:
    """Align the first column left, and the others right."""
    cells = [list(map(shorten_text, row)) for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([first.ljust(first_width), *map(str.rjust, rest, widths, strict=True)]).rstrip()
        for first, *rest in cells
    )


def format_csv(rows: Sequence[Sequence[str | float | None]]) -> str:
    file = io.StringIO()
    csv.writer(file).writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return file.getvalue()


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _make_printable(text))


def format_markdown(rows: Rows) -> str:
    header, *lines = (f"| {' | '.join(map(escape_markdown, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *lines])


def format_latex(rows: Rows) -> str:
    """Return a `tabular`, which needs no package."""
    table = str.maketrans(LATEX_ESCAPES)
    header, *lines = (
        " & ".join(_make_printable(cell).translate(table) for cell in row) + r" \\" for row in rows
    )
    begin = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *lines, r"\hline", r"\end{tabular}"])
