"""A directory or an archive, labelled by its subdirectories, by a table in it, or by `labels`."""

import collections
import contextlib
import dataclasses
import glob
import json
import re
from collections.abc import Collection
from pathlib import Path

from csagan_tf.data import decoding
from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import Dataset, LabelledFiles, format_exclusions
from csagan_tf.data.errors import AmbiguityError, Choices, DataError, JoinError
from csagan_tf.data.label_columns import assign_classes
from csagan_tf.data.readers import directory_layout, parquet, yolo
from csagan_tf.data.tables import cells, formats, selection, splits
from csagan_tf.data.tables.table import Table, concatenate_tables, read_table
from csagan_tf.errors import UserError, format_close_matches, format_option
from csagan_tf.utils import archives, file_sources, outputs
from csagan_tf.utils.file_sources import DirectorySource, FileSource, get_parent

# Tables that are read without `labels`.
EMBEDDED_TABLE = re.compile(
    r"(?i)(.*/)?(((\w+_)?metadata|labels|_classes)\.(csv|tsv|jsonl|parquet|xlsx)|dataset\.json)"
)


class DirectoryReader:
    """`names` holds the images that remain, and `others` the other files that are still unused."""

    def __init__(self, files: FileSource, config: DataConfig) -> None:
        self.files, self.config, self.names, self.notes = files, config, files.names, list[str]()
        for pattern in config.exclude:
            if not (matches := file_sources.match_pattern(self.names, pattern)):
                parts = "/".join(self.names[:: len(self.names) // 1000 + 1]).split("/")
                raise DataError(
                    f"{format_option('exclude', (pattern,))} matches nothing in the data. The "
                    f"nearest are: {format_close_matches(pattern, parts)}."
                )
            self._exclude_images(matches, f"excluded as {pattern}")
        images = list(filter(self._is_input_image, self.names))
        generated = file_sources.find_directories(self.names, outputs.MANIFEST)
        self.is_generated = bool(images) and all(name.startswith(generated) for name in images)
        ignored = () if self.is_generated else tuple(filter(None, generated))
        self.notes += format_exclusions(ignored, "directories that csagan wrote")
        others = (name for name in self.names if not name.endswith(outputs.MANIFEST))
        self.others = {name for name in others if not name.startswith(ignored)}.difference(images)
        self.names = [name for name in images if not name.startswith(ignored)]

    def _exclude_images(self, excluded: Collection[str], reason: str) -> None:
        self.notes += format_exclusions(sorted(excluded), reason)
        self.names = sorted(set(self.names).difference(excluded)) if excluded else self.names

    def _is_input_image(self, name: str) -> bool:
        """Grids and animations that a command wrote are not input images."""
        if name.endswith((".png", ".gif")):
            with contextlib.suppress(Exception), self.files.open_file(name) as file:
                return outputs.MARKER.encode() not in file.read(2048)  # Decoding reports errors.
        return decoding.is_image(self.files, name)

    def read_dataset(self) -> Dataset:
        files, config, others = self.files, self.config, sorted(self.others)
        shards = [parquet.read_footer(files, n) for n in others if n.lower().endswith(".parquet")]
        shards = [shard for shard in shards if shard.image_keys]
        if sum(shard.row_count for shard in shards) > len(self.names):
            self._exclude_images(self.names, "image files")
            dataset = parquet.read_dataset(files, shards, config)
            return dataset._replace(labelled=dataset.labelled.with_notes(self.notes))
        if not self.names:
            packed = [name for name in others if archives.is_archive(name) or name.endswith(".npz")]
            advice = f"Give {files.path / packed[0]} itself as" if packed else "Check"
            raise DataError(f"There are no images in {config.dataset}. {advice} `dataset`.")

        if not (config.labels or self.is_generated):
            held_out = directory_layout.find_held_out(self.names, config)
            self._exclude_images(held_out, "outside the training split")
        if config.folders != "classes" and not self.is_generated:
            masks = directory_layout.find_masks(self.names, config)
            self._exclude_images(masks, "masks, which `folders=classes` would keep")
        table = self._read_table()
        labelled = self._read_labels(table)
        tables = [name for name in others if name.lower().endswith(formats.EXTENSIONS)]
        if tables and not table:
            self.notes.append(f"{files.path.name}/{tables[0]}, which `labels` would read")
        notes = format_exclusions(sorted(self.others), "not images") + self.notes
        return decoding.create_dataset(files, labelled.with_notes(notes))

    def _read_table(self) -> Table | None:
        """`labels` may be inside the archive, as `photos.zip/train.csv` is."""
        files, config, path = self.files, self.config, Path(self.config.labels)
        if not config.labels:
            if config.folders == "classes":
                return None
            if (table := self._read_embedded_tables()) or config.label_columns == ("none",):
                return table
            return yolo.read_table(files, self.names, self.others)
        name = path.relative_to(files.path).as_posix() if path.is_relative_to(files.path) else ""
        self.others.discard(name := file_sources.normalize_path(name))
        if path.exists() and not path.is_dir():
            files, name = DirectorySource(path), path.name
        elif name not in files.names:
            raise DataError(f"{format_option('labels', path)} is not a file. Check its path.")
        return read_table(files, name, self.names, config)

    def _read_embedded_tables(self) -> Table | None:
        """Join each table to the images in its directory. An only table with none joins all."""
        members = sorted(filter(EMBEDDED_TABLE.fullmatch, self.others))
        if self.is_generated:  # Its other table repeats labels.csv.
            members = [name for name in members if not name.endswith(outputs.METADATA_TABLE)]
        tables, directories, uncovered = list[Table](), list[str](), set(self.names)
        for member in members:
            names = file_sources.list_below(self.names, prefix := get_parent(member))
            is_held_out = splits.HELD_OUT_WORDS.intersection(cells.normalize_title(prefix).split())
            if not names and len(members) == 1 and not is_held_out:
                prefix, names = "", self.names
            if names:
                with contextlib.suppress(JoinError):  # It describes something else.
                    tables.append(read_table(self.files, member, names, self.config, prefix))
                    directories.append(f"./{glob.escape(prefix)}")
                    uncovered.difference_update(names)
                    self.others.remove(member)
        counts = collections.Counter(file for table in tables for file in set(table.files))
        if overlapping := [t.name for t in tables if any(counts[file] > 1 for file in t.files)]:
            choices: Choices = {f"use {name}": dict(labels=name) for name in overlapping}
            raise AmbiguityError("Several tables describe the same images.", choices)
        if tables and uncovered:
            raise AmbiguityError(
                f"{tables[0].name} labels only the images in its own directory, and "
                f"{len(uncovered):,} are elsewhere, such as {min(uncovered)}.",
                {
                    "exclude that directory": dict(exclude=(*self.config.exclude, *directories)),
                    "read no table": dict(folders="classes"),
                    "read only the table's images": dict(labels=tables[0].name),
                },
            )
        return concatenate_tables(tables) if tables else None

    def _read_labels(self, table: Table | None) -> LabelledFiles:
        config, directories = self.config, file_sources.list_subdirectories(self.names).values()
        if not config.labels and set(config.split) & set().union(*directories):
            config = dataclasses.replace(config, split=splits.ALL)  # It has selected directories.
        if table and self.is_generated:
            return self._read_sample_labels(table, config)
        if table:
            labelled = selection.extract_labels(table, config, require_labels=bool(config.labels))
            if labelled.labels.names or config.labels:
                if config.folders == "auto" and not config.labels:
                    _check_agreement(table.name, labelled, config)
                self._exclude_images(set(self.names) - set(table.files), "with no row in the table")
                return labelled
            held_out = set(table.files).difference(labelled.files)
            self.names = [name for name in self.names if name not in held_out]
            self.notes += labelled.notes
        elif config.label_columns not in ((), ("none",)):
            raise DataError("`label_columns` needs a table. Give it as `labels`.")
        elif config.split not in ((), splits.ALL):
            raise DataError(f"`split` names no directory and no column. Received: {config.split}")
        if config.folders == "ignore":
            return assign_classes(self.names)
        return directory_layout.read_classes(self.names, config)

    def _read_sample_labels(self, table: Table, config: DataConfig) -> LabelledFiles:
        """`sample` writes exact names: `label` beside class directories, or 0/1 columns."""
        if Path(table.name).name == "labels.csv":
            has_classes = Path(table.files[0]).parent.name in table.texts
            table = table._replace(is_literal=has_classes and table.header == ["label"])
            columns = config.label_columns or tuple(table.header)
            config = dataclasses.replace(config, label_columns=columns, split_column="none")
        files, labels, rows, notes = selection.extract_labels(table, config)
        for name in sorted(self.others):
            if Path(name).name == outputs.LABEL_GROUPS_FILE:
                stored = json.loads(self.files.read_file(name, formats.MAX_BYTES))
                groups = tuple(map(stored.get, labels.names, labels.groups, strict=True))
                labels = dataclasses.replace(labels, groups=groups)
        self.others.clear()
        return LabelledFiles(files, labels, rows, notes)


def _check_agreement(name: str, labelled: LabelledFiles, config: DataConfig) -> None:
    """An embedded table overrides class directories only if its labels determine the class."""
    try:
        classes = directory_layout.read_classes(labelled.files, config)
    except UserError:
        return
    pairs = set(zip(labelled.rows.tolist(), classes.rows.tolist(), strict=True))
    if len(pairs) > len(labelled.labels.counts):
        raise AmbiguityError(
            f"The directories ({classes.labels.names[0]}, ...) and {name} give different labels.",
            {"the directories": dict(folders="classes"), "the table": dict(folders="ignore")},
        )
