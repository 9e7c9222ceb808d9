"""Images and labels in an `.npz`. The images are streamed, and nothing is unpickled."""

from functools import partial
from typing import Any

import numpy as np

from csagan_tf.data import decoding
from csagan_tf.data.array_cache import is_cached_array_path
from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import Dataset, LabelledFiles, name_images
from csagan_tf.data.errors import DataError
from csagan_tf.data.label_columns import LabelColumn, assign_classes, encode_columns
from csagan_tf.data.tables import selection
from csagan_tf.data.tables.table import Table
from csagan_tf.errors import UserError, format_option
from csagan_tf.labels import Labels, get_natural_sort_key
from csagan_tf.utils import archives, npz_files
from csagan_tf.utils.file_sources import FileSource

# The usual names of the images, each with that of its labels. `array_cache` writes `file_sizes`.
KEYS = {
    "images": "labels", "x_train": "y_train", "x": "y", "arr_0": "arr_1", "X_train": "y_train",
    "train_images": "train_labels", "X": "y", "file_sizes": "labels",
}  # fmt: skip
METADATA_KEYS = ("label_names", "label_groups", "column_titles", "file_bytes", "z")


def read_dataset(files: FileSource, config: DataConfig) -> Dataset:
    path = files.path / files.names[0]
    location = "" if is_cached_array_path(str(path)) else f" in {path}"
    with npz_files.open_npz(path) as arrays:
        key = next((key for key in KEYS if key in arrays), None)
        if key is None:
            raise UserError(f"{path} has no array `images`. It has: {', '.join(arrays)}.")
        with arrays.zip.open(f"{key}.npy") as file:
            stored_shape, _, dtype = npz_files.read_header(file)
        shape: Any = (*stored_shape, 1)[:4]
        is_valid = dtype == np.uint8 and len(stored_shape) in (3, 4) and shape[3] <= 4 < shape[2]
        if 0 in shape or not (is_valid or key == "file_sizes"):
            raise UserError(
                f"`{key}`{location} must be uint8 [N,H,W] or [N,H,W,C], with W > 4 and C <= 4, so "
                f"one image is [1,H,W,C]. Received: {dtype} {list(stored_shape)}"
            )
        names = name_images(shape[0])
        notes = [f"the array `{n}`" for n in arrays if n not in (key, KEYS[key], *METADATA_KEYS)]
        labelled = _read_labels(arrays, KEYS[key], location, names, config).with_notes(notes)
        if key == "file_sizes":
            contents = np.split(arrays["file_bytes"], np.cumsum(arrays[key])[:-1])
            images = files.enter_context(archives.OffsetFileSource(path))
            images.store_files(names, map(bytes, contents), path.stat().st_size)
            return decoding.create_dataset(images, labelled)
    if shape[1] * shape[2] > config.max_megapixels * 10**6:
        limit = format_option("max_megapixels", config.max_megapixels)
        raise UserError(f"`{key}`{location}, {list(stored_shape)}, is over the limit {limit}.")
    read = partial(npz_files.read_batches, path, key, labelled.get_mask(names))
    return Dataset(labelled, lambda options: decoding.resize_arrays(read(), options))


def _read_labels(
    arrays: Any, key: str, location: str, files: list[str], config: DataConfig
) -> LabelledFiles:
    """Read a table, rows of 0 and 1, class numbers or class names."""
    count, labels = len(files), arrays.get(key)
    names, groups, titles = (np.ravel(arrays.get(k, ())).astype(str) for k in METADATA_KEYS[:3])
    for name in ("label_columns", "split"):
        if getattr(config, name) and not len(titles):
            raise DataError(f"`{name}` goes with a table, not with arrays.")
    if labels is None:
        if len(names) and not location:
            raise UserError("`label_names` goes with `labels`, which is None.")
        return assign_classes(files)

    def create_error(rule: str) -> UserError:
        return UserError(f"`{key}`{location} must {rule}. Received: {labels.dtype} {labels.shape}")

    if labels.ndim not in (1, 2) or len(labels) != count:
        raise create_error(f"be [N] or [N,K] for the N = {count} images")
    if len(titles):
        rows = zip(range(count), files, np.char.strip(labels).tolist(), strict=True)
        table = Table.from_rows("the DataFrame", titles.tolist(), rows)
        return selection.extract_labels(table, config)
    is_numeric, width = labels.dtype.kind in "biuf", labels.size // count
    is_binary = is_numeric and any(np.isin(labels, (no, 1)).all() for no in (0, -1))
    if labels.ndim == 2 and is_binary and (width > 1 or len(names) == 1):
        if len(names) not in (0, width):
            raise create_error(f"have a column for each of the {len(names)} `label_names`")
        label_names = names.tolist() or list(map(str, range(width)))
        encoding = Labels.from_table(label_names, labels == 1, np.arange(count), groups.tolist())
        return LabelledFiles(files, *encoding)
    if width != 1:
        raise create_error("hold only 0 and 1")

    values, codes = np.unique(labels.reshape(count), return_inverse=True)
    if is_numeric and not (np.isnan(values) | (values % 1 == 0)).all():
        raise create_error("be whole class numbers")
    texts = [f"{value:.0f}" for value in values] if is_numeric else values.astype(str).tolist()
    classes = sorted({t for t in texts if t.strip() not in ("", "nan")}, key=get_natural_sort_key)
    indices = {text: index for index, text in enumerate(classes)}
    if len(names) and (is_numeric or not set(classes) <= set(names)):
        classes, numbers = names.tolist(), {str(index): index for index in range(len(names))}
        if not indices.keys() <= numbers.keys():
            raise create_error(f"be from 0 to {len(names) - 1}, or names in `label_names`")
        indices = numbers
    label_sets = [(indices[text],) if text in indices else None for text in texts]
    return encode_columns([LabelColumn(key, "category", classes, label_sets, codes)], files, config)
