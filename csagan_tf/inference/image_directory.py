"""Writes labelled images as a directory that csagan, Keras and Hugging Face `datasets` can read."""

import contextlib
import csv
import json
import ntpath
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from csagan_tf.labels import Labels
from csagan_tf.utils import image_grid, outputs
from csagan_tf.utils.tables import escape_formula

# Columns of metadata.jsonl that mean something else. An attribute of such a name gets a final `_`.
RESERVED_COLUMN = re.compile(r"(generated|images?|(.*_)?file_names?)_*", re.S)
type Example = tuple[np.ndarray, np.ndarray, bool]  # uint8 image, labels, whether it is generated.


def is_portable_name(name: str) -> bool:
    return (
        name[:1].isalnum()
        and len(name) < 60
        and name == name.rstrip(" .")
        and all(c.isalnum() or c in " _-.,=()'" for c in name)
        and not ntpath.isreserved(name)  # Such as `aux` and `con`.
        and "?" not in os.fsdecode(name.encode(sys.getfilesystemencoding(), "replace"))
    )


def list_class_directories(labels: Labels) -> list[str]:
    """Return each class's name or, if that isn't portable, a form such as `_3_a_b` for `a/b`."""
    return [
        name if is_portable_name(name) else f"_{index}_{re.sub(r'\W+', '_', name, flags=re.A):.40}"
        for index, name in enumerate(labels.names if labels.is_multiclass else ())
    ]


def write_examples(
    directory: Path, labels: Labels, class_directories: Sequence[str], examples: Iterable[Example]
) -> None:
    """Write PNG files and, if there are labels, their tables.

    Hugging Face's table is JSON, since its CSV reader turns the names `007` and `NA` into numbers.
    """
    # One column of two class names such as 0 and 1 would be read back as a boolean.
    has_class_column = len(labels.names) > 2 and tuple(class_directories) == labels.names
    columns = [f"{name}_" if RESERVED_COLUMN.fullmatch(name) else name for name in labels.names]
    with contextlib.ExitStack() as stack:
        csv_file, json_file = (
            stack.enter_context(
                open(
                    directory / name if labels.names else os.devnull,
                    "w",
                    encoding="utf-8",
                    newline="",
                )
            )
            for name in ("labels.csv", outputs.METADATA_TABLE)
        )
        table = csv.writer(csv_file)
        table.writerow(
            ["file", *(["label"] if has_class_column else map(escape_formula, labels.names))]
        )
        for index, (image, row, is_generated) in enumerate(examples):
            parent = class_directories[int(row.argmax())] if class_directories else ""
            name, values = Path(parent, f"{index:06d}.png").as_posix(), row.astype(int).tolist()
            (directory / parent).mkdir(exist_ok=True)
            (directory / name).write_bytes(image_grid.encode_png(image))
            table.writerow([name, *([parent] if has_class_column else values)])
            cells = (
                {"label": labels.format_labels(row)}
                if labels.is_multiclass
                else dict(zip(columns, values, strict=True))
            )
            print(
                json.dumps({"file_name": name, **cells, "generated": is_generated}), file=json_file
            )
    if any(labels.groups):
        groups = json.dumps(dict(zip(labels.names, labels.groups, strict=True)))
        (directory / outputs.LABEL_GROUPS_FILE).write_text(groups, encoding="utf-8")
