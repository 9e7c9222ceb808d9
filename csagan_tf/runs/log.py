"""`log.jsonl`: one JSON object a line, in ascending steps."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

NAME = "log.jsonl"
type Row = Mapping[str, float]


def _read_rows(path: Path) -> Iterator[tuple[Row, int]]:
    """Yield each row with its length in bytes, up to any truncated line."""
    for line in path.read_bytes().splitlines(True) if path.exists() else ():
        try:
            row = json.loads(line)
        except ValueError:
            return
        if line.endswith(b"\n"):
            yield row, len(line)


def read_columns(run_dir: Path) -> dict[str, np.ndarray]:
    """Return an array for each name. It holds NaN at the steps that have no such value."""
    rows = [row for row, _ in _read_rows(run_dir / NAME)]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}


def truncate_log(run_dir: Path, step: int) -> float:
    """Remove the rows after `step`. Return the seconds of training up to `step`."""
    path = run_dir / NAME
    retained = [(row, size) for row, size in _read_rows(path) if row["step"] <= step]
    path.touch()
    os.truncate(path, sum(size for _, size in retained))
    return retained[-1][0]["seconds"] if retained else 0.0


def append_row(run_dir: Path, row: Row) -> None:
    with open(run_dir / NAME, "a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")
