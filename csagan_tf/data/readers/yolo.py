"""YOLO's text files as a table: each image, and the classes of its boxes or polygons."""

import json
import re

from csagan_tf.data.tables.table import Table
from csagan_tf.errors import UserError
from csagan_tf.utils.file_sources import FileSource

MAX_BYTES = 2**26
NAMES_FILE = re.compile(r"(?i)(.*/)?([^/]*\.(ya?ml|names)|classes\.txt|_darknet\.labels)")
ANNOTATION = re.compile(r"(\d+)(\.0*)?(\s+[-+]?[\d.]+(e[-+]?\d+)?){4,}", re.IGNORECASE)


def _read_class_names(files: FileSource, name: str) -> dict[int, str]:
    import yaml

    try:
        text = files.read_file(name, MAX_BYTES).decode("utf-8-sig")
        if not name.lower().endswith((".yaml", ".yml")):
            return dict(enumerate(filter(None, map(str.strip, text.splitlines()))))
        document = yaml.load(text, yaml.BaseLoader)  # Scalars stay text, so `no` is not False.
        names = document.get("names") if isinstance(document, dict) else None
        if isinstance(names, dict):
            return {int(index): value for index, value in names.items()}
        return dict(enumerate(names)) if isinstance(names, list) else {}
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"Can't read the class names in {files.path / name}: {error}") from None


def read_table(files: FileSource, names: list[str], unused: set[str]) -> Table | None:
    """Read `labels/1.txt` for `images/1.jpg`, or else `1.txt` beside `1.jpg`.

    The files that it reads are removed from `unused`. An image with no text file has no objects.
    """
    text_files, lines = {n.lower(): n for n in unused if n.lower().endswith(".txt")}, {}
    for name in names if text_files else ():
        sibling = f"{name.rpartition('.')[0]}.txt"
        for path in (re.sub(r"^(.*/)?images/", r"\1labels/", sibling), sibling):
            if (path := text_files.get(path.lower(), "")) and name not in lines:
                lines[name] = path, files.read_file(path, MAX_BYTES).decode("utf-8-sig", "replace")
    if not any(ANNOTATION.match(text.strip()) for _, text in lines.values()):
        return None
    paths = sorted(filter(NAMES_FILE.fullmatch, unused))
    names_files = {path: classes for path in paths if (classes := _read_class_names(files, path))}
    class_names = next(iter(names_files.values()), {})
    if any(classes != class_names for classes in names_files.values()):
        raise UserError(f"{' and '.join(names_files)} list different class names. Exclude one.")

    def read_row(name: str) -> list[str]:
        (path, text), labels = lines.get(name, ("", "")), set()
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            match = ANNOTATION.fullmatch(line)
            if match and (not class_names or int(match[1]) in class_names):
                labels.add(class_names.get(int(match[1]), match[1]))
            elif line:
                raise UserError(
                    f"{files.path / path}, line {number}, must be the number of a listed class "
                    f"followed by coordinates. Received: {line!r:.80}"
                )
        return [json.dumps(sorted(labels))]

    unused.difference_update(names_files, (path for path, _ in lines.values()))
    rows = ((number, name, read_row(name)) for number, name in enumerate(names, 1))
    table = Table.from_rows(f"the YOLO labels of {files.path}", ["classes"], rows)
    return table._replace(is_literal=True)
