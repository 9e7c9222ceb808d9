"""Images and labels in parquet files, as Hugging Face stores them."""

import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from csagan_tf.data import decoding
from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import Dataset, LabelledFiles, format_exclusions
from csagan_tf.data.errors import AmbiguityError, DataError
from csagan_tf.data.readers import features
from csagan_tf.data.readers.features import Feature
from csagan_tf.data.tables import cells, selection, splits
from csagan_tf.data.tables.table import Table
from csagan_tf.utils import archives, table_files
from csagan_tf.utils.file_sources import FileSource, get_parent

MAX_GROUP_BYTES = 2**32  # One uncompressed row group, which may have to fit in memory.
IMAGE_TYPE = re.compile(r"(large_)?binary(_view)?|struct<([^<>]*, )?bytes: (large_)?binary[^<>]*>")


class Shard(NamedTuple):
    name: str
    row_count: int
    titles: list[str]
    image_keys: list[str]
    declared: list[Feature]  # The columns whose class names Hugging Face wrote into the file.


def read_footer(files: FileSource, name: str) -> Shard:
    with table_files.open_parquet(files, name) as file:
        schema, metadata = file.schema_arrow, file.metadata
    sizes = [metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)]
    archives.check_limits(files.path / name, metadata.num_rows, files.get_size(name), sum(sizes))
    if max(sizes, default=0) > MAX_GROUP_BYTES:
        raise DataError(f"{name} has a row group over the limit of {MAX_GROUP_BYTES:,} bytes.")
    declared = []
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        for title, spec in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            item = spec[0] if isinstance(spec, list) else spec.get("feature", spec)
            if title in schema.names and item.get("_type") == "ClassLabel" and item.get("names"):
                names = list(map(str, item["names"]))
                declared.append(Feature(title, "category" if item is spec else "tags", names))
    image_keys = [field.name for field in schema if IMAGE_TYPE.fullmatch(str(field.type))]
    return Shard(name, metadata.num_rows, schema.names, image_keys, declared)


def _select_shards(shards: list[Shard], config: DataConfig) -> tuple[list[Shard], DataConfig]:
    """Select the split by the files' paths. Also return the settings for the rows in them."""
    words = {shard.name: set(cells.normalize_title(shard.name).split()) for shard in shards}
    requested = set(map(str.lower, config.split)) or splits.TRAINING_WORDS
    held_out = sorted(set().union(*words.values()) & splits.HELD_OUT_WORDS)
    if selected := [shard for shard in shards if words[shard.name] & requested]:
        shards, config = selected, dataclasses.replace(config, split=config.split and splits.ALL)
    elif held_out and not config.split and config.dataset.lower().endswith(".parquet"):
        config = dataclasses.replace(config, split=splits.ALL)  # The path selects the split.
    elif held_out and not config.split:
        choices = {f"read {word}": dict(split=(word,)) for word in (*held_out, "all")}
        raise AmbiguityError(f"No parquet file of {config.dataset} is for training.", choices)
    directories = sorted({get_parent(shard.name) for shard in shards})
    if len({re.sub(r"part[-_ ]?\d+", "", name) for name in directories}) > 1:
        raise DataError(
            f"There are parquet files in both ./{directories[0]} and ./{directories[1]}, which may "
            f"be two versions of the data. Give one directory as `dataset`."
        )
    for shard in shards:
        if (set(shard.titles), shard.declared) != (set(shards[0].titles), shards[0].declared):
            cause = f"{shard.name} and {shards[0].name} have different columns or classes."
            raise DataError(f"{cause} Remove one with `exclude`.")
    return shards, config


def read_dataset(files: FileSource, all_shards: list[Shard], config: DataConfig) -> Dataset:
    if config.labels:
        raise DataError("`labels` goes with image files. Parquet has its own labels.")
    shards, config = _select_shards(all_shards, config)
    archives.check_limits(config.dataset, sum(shard.row_count for shard in shards))
    key, image_notes = features.choose_image(shards[0].image_keys, config)
    names = [f"{s.name}, row {row + 1}" for s in shards for row in range(s.row_count)]

    def read_column(title: str) -> Iterator[Any]:
        batch_size = 32 if title == key else 4096
        for shard in shards:
            with table_files.open_parquet(files, shard.name) as file:
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(batch_size, [group], [title], use_threads=False):
                        yield from batch.column(0).to_pylist()

    labelled = _read_labels(read_column, shards[0], names, config)
    images = files.enter_context(archives.OffsetFileSource(files.path))
    contents = ((c["bytes"] if isinstance(c, dict) else c) or b"" for c in read_column(key))
    images.store_files(names, contents, sum(files.get_size(shard.name) for shard in shards))
    unused = [shard.name for shard in all_shards if shard not in shards]
    notes = format_exclusions(unused, "outside the training split") + image_notes
    return decoding.create_dataset(images, labelled.with_notes(notes))


def _read_labels(
    read_column: Callable[[str], Iterator[Any]], shard: Shard, names: list[str], config: DataConfig
) -> LabelledFiles:
    """Use the declared labels if they cover `label_columns`, and else read a table."""
    titles = [title for title in shard.titles if title not in shard.image_keys]
    class_names = {feature.path: dict(enumerate(feature.names)) for feature in shard.declared}

    def read_texts(title: str) -> Iterator[str]:
        for value in read_column(title):
            if title in class_names:
                get_name = class_names[title].get
                value = list(map(get_name, value)) if isinstance(value, list) else get_name(value)
            yield table_files.format_cell(value).strip()

    def read_table(header: list[str]) -> Table:
        table_files.check_cell_count(config.dataset, len(header) * len(names))
        texts = zip(*map(read_texts, header), strict=True) if header else itertools.repeat(())
        return Table.from_rows(config.dataset, header, zip(itertools.count(1), names, texts))

    is_declared = all(any(f.matches_name(n) for f in shard.declared) for n in config.label_columns)
    if not (shard.declared and is_declared):
        return selection.extract_labels(read_table(titles), config, require_labels=False)
    split_titles = [title for title in titles if splits.is_split_title(title, config)]
    table = splits.select_split(read_table(split_titles), config)
    is_selected = list(map(set(table.files).__contains__, names))
    selected = features.choose_labels(shard.declared, config)
    values = [(f, itertools.compress(read_column(f.path), is_selected)) for f in selected]
    paths, files = [title for title in titles if title not in split_titles], list(table.files)
    return features.encode_features(values, paths, files, config).with_notes(table.notes)
