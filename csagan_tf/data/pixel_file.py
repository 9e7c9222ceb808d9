"""Decoding a data set into one file of uint8 `[N,H,W,C]`, with settings that follow from it."""

import array
import contextlib
from collections.abc import Callable, Collection
from typing import IO, Any

import numpy as np

from csagan_tf.data.config import FULL_RANGE, DataConfig, Preprocessing
from csagan_tf.data.dataset import Dataset
from csagan_tf.data.errors import DataError
from csagan_tf.data.image_statistics import ImageStatistics
from csagan_tf.data.images import Chunk, DecodeOptions
from csagan_tf.errors import format_list, format_option
from csagan_tf.image_size import parse_size
from csagan_tf.utils.progress_bars import TransientProgressBar
from csagan_tf.utils.transparency import RGBA_CHANNELS

PROBE_COUNT = 16  # The first images, which predict the settings of the whole set.
BLOCK_SIZE = 2**20


class PixelWriter:
    """One pass over `dataset`. Without alpha, `file` has one channel until the first colour image.

    The pass ends early, with `is_complete` false, if `accepts_probe` rejects the first images.
    """

    def __init__(
        self,
        file: IO[bytes],
        dataset: Dataset,
        options: DecodeOptions,
        accepts_probe: Callable[[ImageStatistics], bool] | None = None,
    ) -> None:
        self._file, self.options, self.is_complete = file, options, False
        self.channels = RGBA_CHANNELS if options.has_alpha else 1
        self.checksums, self.failures = array.array("I"), dict[int, str]()
        self.statistics, self.extrema = ImageStatistics(), set[int]()
        names = dataset.labelled.files
        file.truncate(file.seek(0))
        progress = TransientProgressBar(total=len(names), desc="Preparing", unit=" images")
        with progress, contextlib.closing(dataset.decode(options)) as chunks:
            for chunk in chunks:
                index = len(self.checksums) + len(self.failures)
                progress.update(index - progress.n)
                if isinstance(chunk, str):
                    self.failures[index] = f"{names[index]}: {chunk}"
                else:
                    self._write_chunk(chunk)
                if accepts_probe and len(self.checksums) >= PROBE_COUNT:
                    if not accepts_probe(self.statistics):
                        return
                    accepts_probe = None
        self.is_complete = True

    @property
    def shape(self) -> list[int]:
        width, height = parse_size(self.options.size or 0)
        return [len(self.checksums), height, width, self.channels]

    def _write_chunk(self, chunk: Chunk) -> None:
        pixels = chunk.pixels
        if self.channels < pixels.shape[3] and (pixels != pixels[..., :1]).any():
            self._expand_to_rgb()
        if pixels.shape[3] != self.channels:
            pixels = pixels[..., :1].repeat(self.channels, 3)
        self._file.write(pixels.tobytes())
        self.checksums.extend(chunk.checksums)
        self.statistics.update(chunk.traits)
        self.extrema.update(chunk.extrema)

    def _expand_to_rgb(self) -> None:
        """Repeat each byte three times, in place, starting at the end."""
        file, length, self.channels = self._file, self._file.tell(), 3
        for start in reversed(range(0, length, BLOCK_SIZE)):
            file.seek(start)
            block = np.frombuffer(file.read(min(BLOCK_SIZE, length - start)), np.uint8)
            file.seek(3 * start)
            file.write(block.repeat(3).data)
        file.seek(3 * length)


def write_pixels(
    file: IO[bytes], dataset: Dataset, config: DataConfig
) -> tuple[PixelWriter, Preprocessing]:
    """Decode with predicted settings, and again if the whole set resolves others."""
    levels: dict[str, Any] = dict(black_level=config.black_level, white_level=config.white_level)
    given = Preprocessing(face=dataset.face, resize_mode=config.resize_mode, **levels)

    def create_options(statistics: ImageStatistics, extrema: Collection[int] = ()) -> DecodeOptions:
        extrema = extrema or FULL_RANGE
        settings = vars(given.resolve_levels(min(extrema), max(extrema)))
        settings = settings | statistics.resolve_settings(config)
        return DecodeOptions(max_megapixels=config.max_megapixels, **settings)

    initial = create_options(ImageStatistics())
    is_special = isinstance(initial.size, str) or initial.has_alpha or initial.resample != "bicubic"
    if dataset.face and is_special:
        raise DataError(
            "CelebA's face crop is square, opaque and bicubic. For another `image_size`, "
            "`background` or `resample`, give its image directory as `dataset`, with `labels`."
        )
    writer = PixelWriter(file, dataset, initial, lambda probe: create_options(probe) == initial)
    if not writer.is_complete:
        writer = PixelWriter(file, dataset, create_options(writer.statistics))
    causes = list(writer.failures.values())
    if causes and not (config.skip_damaged and writer.checksums):
        advice = f", or add {format_option('skip_damaged', True)}" * bool(writer.checksums)
        advice += ", or raise `max_megapixels`" * any("megapixels" in cause for cause in causes)
        raise DataError(
            f"{len(causes):,} of {len(dataset.labelled.files):,} images can't be read. Fix or "
            f"remove them{advice}.{format_list(causes, len(causes))}"
        )
    if (resolved := create_options(writer.statistics, writer.extrema)) != writer.options:
        writer = PixelWriter(file, dataset, resolved)
    settings = {name: getattr(resolved, name) for name in vars(given)}
    return writer, Preprocessing(**settings if writer.extrema else settings | levels)
