"""Read a data set as train would, and show what is in it.

Example: csagan inspect --dataset=photos/ --labels=photos.csv --output=sheet.png
"""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from csagan_tf.commands import flags
from csagan_tf.data.config import DataConfig
from csagan_tf.settings import Overrides, Settings, define_setting
from csagan_tf.utils import outputs

if TYPE_CHECKING:
    from csagan_tf.data.cache import CachedDataset
    from csagan_tf.utils.image_grid import EncodedImage

MAX_ROWS, COLUMN_COUNT = 50, 12
SHEET_PURPOSE = "a contact sheet"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """The output."""

    output: str = define_setting("inspect.png", "A .png, .pdf or .svg sheet, or an .npz of images.")
    overwrite: bool = define_setting(False, "Replace an .npz that an earlier inspect wrote.")


FLAGS = (DataConfig, Options)


def run_command(parsed: flags.ParsedFlags) -> None:
    from csagan_tf.data import cache
    from csagan_tf.runs import overwrite_guard

    config, options = (
        Overrides(DataConfig, parsed).apply_to(),
        Overrides(Options, parsed).apply_to(),
    )
    output = options.output
    purpose = "a data set" if output.lower().endswith(".npz") else SHEET_PURPOSE
    inputs = [config.dataset, config.labels]
    path, kind = overwrite_guard.validate_output_path(
        output, [".png", ".pdf", ".svg", ".npz"], purpose, None, inputs, options.overwrite
    )
    data = cache.prepare_dataset(config)
    # The file comes first, since a reader such as `head` may close the pipe at any line.
    if kind != ".npz":
        render_contact_sheet(data).write_file(path)
    else:
        parts = [slice(start, start + 256) for start in range(0, len(data.images), 256)]
        images, labels = (data.images[p] for p in parts), (data.get_examples(p)[1] for p in parts)
        outputs.write_npz(path, len(data.images), data.labels, images=images, labels=labels)
    print(data.format_summary())
    for name, total in zip(data.labels.names, data.labels.totals, strict=True):
        print(f"{total:>9,}  {name if name.isprintable() else repr(name)}")
    for note in data.notes:
        print(f"Left out: {note}")
    print(f"Wrote {path}")


def render_contact_sheet(data: CachedDataset) -> EncodedImage:
    """Return a PNG with a row of examples for each label, evenly spaced over the data."""
    from csagan_tf.utils import image_grid

    def sample_images(indices: np.ndarray, count: int) -> np.ndarray:
        positions = np.linspace(0, len(indices), min(count, len(indices)), endpoint=False)
        return data.images[indices[positions.astype(int)]]

    labels = data.labels
    if not labels.names:
        images = sample_images(np.arange(len(data.images)), COLUMN_COUNT**2)
        return image_grid.render_grid(image_grid.split_rows(images), purpose=SHEET_PURPOSE)
    count = min(len(labels.names), MAX_ROWS)
    masks = (labels.combinations[data.rows, index] for index in range(count))
    rows = [sample_images(np.flatnonzero(mask), COLUMN_COUNT) for mask in masks]
    names = [f"{labels.names[index]} ({labels.totals[index]})" for index in range(count)]
    title = f"the first {count} of {len(labels.names):,} labels" * (count < len(labels.names))
    return image_grid.render_grid(rows, names, title=title, purpose=SHEET_PURPOSE)
