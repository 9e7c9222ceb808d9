"""What every reader returns to the cache."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np

from csagan_tf.data.images import Chunk, DecodeOptions
from csagan_tf.labels import Labels

type Chunks = Generator[Chunk | str]  # A string is the cause of one image's failure.


class LabelledFiles(NamedTuple):
    """The image `files[i]` has the labels `labels.combinations[rows[i]]`."""

    files: list[str]  # Images that aren't files have names such as `image 7`.
    labels: Labels
    rows: np.ndarray
    notes: Sequence[str] = ()  # What was excluded, and why. See `errors.expand_options`.

    def get_mask(self, names: Sequence[str]) -> np.ndarray:
        """Return which of `names` are among `files`."""
        return np.fromiter(map(set(self.files).__contains__, names), bool)

    def with_notes(self, notes: Sequence[str]) -> LabelledFiles:
        return self._replace(notes=[*notes, *self.notes])


class Dataset(NamedTuple):
    labelled: LabelledFiles
    decode: Callable[[DecodeOptions], Chunks]
    face: bool = False  # The images are aligned CelebA faces.


class Source(NamedTuple):
    fingerprint: str  # Changes whenever any file that `read` would open changes.
    read: Callable[[], Dataset]
    close: Callable[[], None] = lambda: None


def name_images(count: int) -> list[str]:
    return [f"image {index}" for index in range(count)]


def format_exclusions(names: Sequence[str], reason: str) -> list[str]:
    """Return a note on the excluded `names`, or no note if there are none."""
    examples = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
    return [f"{reason} ({len(names):,}): {examples}"] if names else []
