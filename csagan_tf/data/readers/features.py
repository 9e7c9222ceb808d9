"""Labels that a data set declares, as tensorflow-datasets and Hugging Face do."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import LabelledFiles, format_exclusions
from csagan_tf.data.errors import AmbiguityError, DataError
from csagan_tf.data.label_columns import ColumnKind, LabelColumn, encode_columns, factorize_values
from csagan_tf.errors import format_close_matches
from csagan_tf.labels import normalize_name


class Feature(NamedTuple):
    """Each image's value is a class number, a list of tag numbers, or a boolean."""

    path: str  # Such as `label` or `attributes/Male`.
    kind: ColumnKind
    names: Sequence[str] = ()

    def matches_name(self, name: str) -> bool:
        group, _, title = self.path.rpartition("/")
        return normalize_name(name) in map(normalize_name, (self.path, group, title))

    def _convert_value(self, value: Any) -> tuple[int, ...] | None:
        if self.kind == "attribute":
            return (0,) if value else ()
        indices = tuple(value or ()) if self.kind == "tags" else (value,)
        if any(index is None or index < 0 for index in indices):
            return None
        if max(indices, default=0) >= (count := len(self.names) or 1):
            raise DataError(f"The feature {self.path!r} has {count} names. Received: {value}")
        return indices

    def create_column(self, values: Iterable[Any], has_prefix: bool) -> LabelColumn:
        title, encoding = (
            self.path.rpartition("/")[2],
            factorize_values(map(self._convert_value, values)),
        )
        return LabelColumn(title, self.kind, self.names or [title], *encoding, has_prefix)


def choose_image(keys: Sequence[str], config: DataConfig) -> tuple[str, list[str]]:
    """Return the feature that holds the images, and a note on any others."""
    if not keys:
        raise DataError(f"{config.dataset} holds no images. Check `dataset`.")
    requested = [config.image_column] if config.image_column else ["image", "img"]
    matches = [key for key in keys if key in requested] or ([] if config.image_column else keys)
    if len(matches) != 1:
        choices = {key: dict(image_column=key) for key in keys}
        raise AmbiguityError(f"The data has images in: {', '.join(keys)}.", choices)
    unused = [key for key in keys if key not in matches]
    return matches[0], format_exclusions(unused, "other images, which `image_column` chooses")


def choose_labels(features: Sequence[Feature], config: DataConfig) -> list[Feature]:
    """Return those in `label_columns`. The default is the class, else attributes, else tags."""
    for name in config.label_columns:
        if name != "none" and not any(feature.matches_name(name) for feature in features):
            nearest = format_close_matches(name, [f.path for f in features]) or "none"
            raise DataError(f"Unknown `label_columns` {name!r}. The nearest are: {nearest}.")
    if config.label_columns:
        return [f for f in features if any(map(f.matches_name, config.label_columns))]
    classes, attributes, tags = (
        [f for f in features if f.kind == kind] for kind in ("category", "attribute", "tags")
    )
    candidates = classes or ([] if attributes else tags)
    candidates = [f for f in candidates if f.path in ("label", "labels")] or candidates
    if len(paths := [feature.path for feature in candidates]) > 1:
        choices = {f"use {path}": dict(label_columns=(path,)) for path in paths}
        raise AmbiguityError(f"The data has several labels: {', '.join(paths)}.", choices)
    return candidates or attributes


def encode_features(
    values: list[tuple[Feature, Any]], paths: Iterable[str], files: list[str], config: DataConfig
) -> LabelledFiles:
    """Label `files` by each feature's values. A note lists the unused features among `paths`."""
    columns = [feature.create_column(column, len(values) > 1) for feature, column in values]
    unused = [path for path in paths if all(path != feature.path for feature, _ in values)]
    notes = format_exclusions(unused, "other labels, which `label_columns` chooses")
    return encode_columns(columns, files, config).with_notes(notes)
