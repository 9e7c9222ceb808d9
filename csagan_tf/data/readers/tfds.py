"""Data sets from tensorflow-datasets."""

import contextlib
import functools
import operator
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from csagan_tf.data import decoding
from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import Chunks, Dataset, Source, name_images
from csagan_tf.data.errors import AmbiguityError, DataError
from csagan_tf.data.images import DecodeOptions
from csagan_tf.data.readers import features
from csagan_tf.data.readers.features import Feature
from csagan_tf.utils import runtime
from csagan_tf.utils.file_sources import compute_fingerprint


def open_source(name: str, config: DataConfig, hint: str, directory: Path | None = None) -> Source:
    """Open the prepared copy in `directory`, or else have tensorflow-datasets find or fetch one."""
    runtime.start_tensorflow()
    import tensorflow_datasets as tfds

    try:
        with contextlib.redirect_stdout(sys.stderr):
            if directory:
                builder = tfds.builder_from_directory(directory)
            else:
                builder = tfds.builder(name, data_dir=config.data_dir or None)
                builder.download_and_prepare()
    except Exception as error:  # Each data set's own code runs here, and may raise any type.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise DataError(f"tensorflow-datasets couldn't get {name}: {cause}\n{hint}") from None
    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        raise DataError(
            f"{builder.data_dir} is in the ArrayRecord format, which tf.data can't read. Prepare "
            "it again with `tfds build --file_format=tfrecord`."
        )
    fingerprint = compute_fingerprint(sorted(Path(builder.data_dir).glob("*")))
    return Source(fingerprint, lambda: _read_dataset(tfds.features, builder, config))


def _iterate_features(types: Any, group: Any, prefix: str = "") -> Iterator[Feature | str]:
    """Yield each label feature, and the path of each image."""
    for key in sorted(group.keys()):
        path, leaf = prefix + key, group[key]
        if isinstance(leaf, types.FeaturesDict):
            yield from _iterate_features(types, leaf, f"{path}/")
        elif isinstance(leaf, types.Image):
            yield path
        elif isinstance(leaf, types.ClassLabel):
            yield Feature(path, "category", leaf.names)
        elif isinstance(leaf, types.Sequence) and isinstance(leaf.feature, types.ClassLabel):
            yield Feature(path, "tags", leaf.feature.names)
        elif isinstance(leaf, types.Tensor) and leaf.shape == () and leaf.np_dtype == np.bool_:
            yield Feature(path, "attribute")


def _get_item(nested: Any, path: str) -> Any:
    return functools.reduce(operator.getitem, path.split("/"), nested)


def _read_dataset(types: Any, builder: Any, config: DataConfig) -> Dataset:
    import tensorflow as tf
    from tensorflow_datasets import decode

    from csagan_tf.data import faces

    name, splits = builder.name, builder.info.splits
    split_names = list(splits) if config.split == ("all",) else config.split or ["train"]
    if not set(split_names) <= set(splits):
        choices = {f"read {split}": dict(split=(str(split),)) for split in splits}
        raise AmbiguityError(f"{name} has no split {'+'.join(split_names)!r}.", choices)
    leaves = list(_iterate_features(types, builder.info.features))
    key, notes = features.choose_image([leaf for leaf in leaves if isinstance(leaf, str)], config)
    if (image_feature := _get_item(builder.info.features, key)).np_dtype != np.uint8:
        raise DataError(f"The images of {name} are not 8-bit.")

    def read_examples(paths: Sequence[str]) -> tf.data.Dataset:
        """Return tuples of the features `paths`, and decode no others."""
        decoders = decode.PartialDecoding({path.partition("/")[0]: True for path in paths})
        examples = builder.as_dataset(split="+".join(split_names), decoders=decoders)
        return examples.map(lambda example: tuple(_get_item(example, path) for path in paths))

    declared = [leaf for leaf in leaves if isinstance(leaf, Feature)]
    selected = features.choose_labels(declared, config)
    values = [(feature, list[Any]()) for feature in selected]
    for batch in read_examples([f.path for f in selected]).ragged_batch(4096) if selected else ():
        for (_, column), part in zip(values, batch, strict=True):
            column += part.to_list() if hasattr(part, "to_list") else part.numpy().tolist()
    files = name_images(sum(splits[split].num_examples for split in split_names))
    labelled = features.encode_features(values, [f.path for f in declared], files, config)
    mask, shape = labelled.get_mask(files), image_feature.shape[:2]

    def decode_images(options: DecodeOptions) -> Chunks:
        pairs = tf.data.Dataset.zip(read_examples([key]), tf.data.Dataset.from_tensor_slices(mask))
        images = pairs.filter(lambda _, is_retained: is_retained).map(lambda image, _: image[0])
        if options.face and config.celeba_decoder == "tensorflow":
            return faces.decode_examples(images, options)
        batches = images.batch(decoding.BATCH_SIZE if all(shape) else 1).as_numpy_iterator()
        return decoding.resize_arrays(batches, options)

    notes += [f"the split {split!r}" for split in splits if split not in split_names]
    return Dataset(labelled.with_notes(notes), decode_images, name == "celeb_a")
