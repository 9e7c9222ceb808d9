"""One small table of labels, and a way to read variants of it."""

from pathlib import Path

import numpy as np

from csagan_tf.data.config import DataConfig
from csagan_tf.data.tables import selection, table
from csagan_tf.utils.file_sources import DirectorySource

FILES = ["a/café.png", "a/two.png", "b/three.png", "b/0004.png"]


CLEAN = (
    "file,colour,hat\na/café.png,red,1\na/two.png,blue,0\nb/three.png,red,0\nb/0004.png,blue,1\n"
)


EXPECTED = dict(
    zip(FILES, ["colour=red hat", "colour=blue", "colour=red", "colour=blue hat"], strict=True)
)


HEADER, *ROWS = CLEAN.splitlines()


def read_labels(text, files=FILES, label_columns=(), name="t.csv", **settings):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    config = DataConfig(label_columns=label_columns, **settings)
    joined = table.read_table(DirectorySource(Path(name)), name, files, config)
    labelled = selection.extract_labels(joined, config)
    names, combinations = np.array(labelled.labels.names), labelled.labels.combinations == 1
    rows = (" ".join(names[combinations[row]]) for row in labelled.rows)
    return dict(zip(labelled.files, rows, strict=True)), labelled.notes


def read_both_columns(text, files=FILES, **settings):
    """Read a variant of `CLEAN`, whose two candidate columns must be named."""
    return read_labels(text, files, ("colour", "hat"), **settings)


def add_column(title, values, first=False):
    cells = zip([HEADER, *ROWS], [title, *values], strict=True)
    return "\n".join(f"{cell},{line}" if first else f"{line},{cell}" for line, cell in cells)


NUMBERED = [f"{number}.png" for number in range(20)]


MANY = [f"{1000 + index}.png" for index in range(60)]
