"""Splits a prepared data set into training images and held-out ones."""

import zlib
from typing import TYPE_CHECKING

import numpy as np

from csagan_tf.data.dataset import Chunk, Chunks, Dataset, LabelledFiles
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.errors import UserError, format_option
from csagan_tf.labels import Labels

if TYPE_CHECKING:
    from csagan_tf.data.cache import CachedDataset

CHUNK_SIZE = 128


def select_held_out(labels: Labels, rows: np.ndarray, fraction: float) -> np.ndarray:
    """Return a mask of about `fraction` of each label combination's images.

    It doesn't depend on a run's seed, so runs on one data set have one test set. Each label keeps
    a training image.
    """
    order = sample_indices(len(rows), len(rows))
    order = order[np.argsort(rows[order], kind="stable")]
    is_held_out = np.zeros(len(rows), bool)
    is_held_out[order] = np.diff(np.floor(fraction * np.arange(len(rows) + 1) + 0.5)) > 0
    has_training_image = labels.combinations[np.unique(rows[~is_held_out])].any(0)
    for index in np.flatnonzero(~has_training_image & (labels.totals > 0)):
        is_held_out[labels.combinations[rows, index].argmax()] = False
    return is_held_out


def read_part(data: CachedDataset, fraction: float, is_held_out: bool) -> Dataset:
    """Return the held-out images of `data`, or the others."""
    mask = select_held_out(data.labels, data.rows, fraction)
    if mask.all() or not mask.any():
        raise UserError(
            f"{format_option('holdout', fraction)} must leave images on both sides. It holds out "
            f"{mask.sum():,} of {len(mask):,}."
        )
    indices, names = np.flatnonzero(mask == is_held_out), data.read_image_names()
    table = data.labels.names, data.labels.combinations, data.rows[indices], data.labels.groups
    notes = [*data.notes, f"held out for `evaluate --downstream`: {mask.sum():,} images"]

    def iterate_chunks(_: object) -> Chunks:
        for part in np.split(indices, range(CHUNK_SIZE, len(indices), CHUNK_SIZE)):
            # These make the digest, which the pixels would tie to one JPEG library.
            checksums = [zlib.crc32(f"{data.digest} {index}".encode()) for index in part]
            yield Chunk(np.asarray(data.images[part]), checksums)

    labelled = LabelledFiles([names[i] for i in indices], *Labels.from_table(*table), notes)
    return Dataset(labelled, iterate_chunks, face=data.preprocessing.face)
