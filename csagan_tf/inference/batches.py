"""Streams many samples to a grid, an `.npz` or a directory."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from csagan_tf.config import LATENT_DIM
from csagan_tf.errors import UserError, format_option
from csagan_tf.inference import image_directory
from csagan_tf.inference.options import SampleOptions
from csagan_tf.inference.sampler import Sampler
from csagan_tf.inference.scaling import render_scaled_grid, scale_images
from csagan_tf.options import LatentOptions
from csagan_tf.utils import image_grid, outputs
from csagan_tf.utils.progress_bars import ProgressBar

DEFAULT_COUNT, DEFAULT_COUNT_PER_ROW, MAX_COLUMNS = 64, 8, 16
SIZE_PROBE_COUNT, DISK_BLOCK_BYTES = 16, 4096


@dataclasses.dataclass(frozen=True)
class ConditionGroup:
    name: str
    condition: np.ndarray
    num: int
    seed: int


def create_request(
    sampler: Sampler, options: SampleOptions, latent: LatentOptions
) -> SampleRequest:
    """Request `num` images of each condition from the same latents, or `num` over all labels."""
    names, seed, num = sampler.label_names, latent.seed, options.num
    if not options.balanced:
        texts = options.condition or [""]
        num = num or (DEFAULT_COUNT_PER_ROW if len(texts) > 1 else DEFAULT_COUNT)
        pairs = zip(texts, options.counts or [num] * len(texts), strict=True)
        groups = [ConditionGroup(t, sampler.parse_condition(t), count, seed) for t, count in pairs]
        return SampleRequest(sampler, groups, latent.truncation, options.scale)
    count, remainder = divmod(num or DEFAULT_COUNT_PER_ROW * len(names), len(names))
    conditions = map(sampler.labels.make_condition, range(len(names) if count else remainder))
    groups = [
        ConditionGroup(names[index], condition, count + (index < remainder), seed + (index << 40))
        for index, condition in enumerate(conditions)
    ]
    return SampleRequest(sampler, groups, latent.truncation, options.scale, pooled=True)


@dataclasses.dataclass(frozen=True)
class SampleRequest:
    sampler: Sampler
    groups: Sequence[ConditionGroup]
    truncation: float
    scale: int | None = None  # Of the outputs. Default: 1, or automatic in a grid.
    pooled: bool = False  # Batches span groups. Faster, but rounding depends on the group sizes.

    @property
    def total(self) -> int:
        return sum(group.num for group in self.groups)

    def iterate_inputs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for group in self.groups:
            yield from self.sampler.iterate_inputs(
                group.condition, group.num, group.seed, self.truncation, self.sampler.batch_size
            )

    def iterate_images(self) -> Iterator[np.ndarray]:
        with ProgressBar(
            total=self.total, desc="Sampling", unit=" images", leave=False, delay=2
        ) as progress:
            for images in self.generate_batches():
                progress.update(len(images))
                yield images

    def _iterate_scaled_images(self) -> Iterator[np.ndarray]:
        """Yield `[H,W,C]`. A whole scaled batch could exceed the memory."""
        for batch in self.iterate_images():
            yield from (scale_images(image, self.scale or 1) for image in batch)

    def generate_batches(self) -> Iterator[np.ndarray]:
        sampler = self.sampler
        if self.pooled:
            rows = (row for batch in self.iterate_inputs() for row in zip(*batch, strict=True))
            for batch in itertools.batched(rows, sampler.batch_size, strict=False):
                yield sampler.generate_images(*map(np.stack, zip(*batch, strict=True)))
        else:
            for g in self.groups:
                yield from sampler.iterate_images(g.condition, g.num, g.seed, self.truncation)

    def render_grid(self, title: str = "") -> image_grid.EncodedImage:
        if self.total > image_grid.MAX_IMAGES:
            raise UserError(
                f"A grid holds at most {image_grid.MAX_IMAGES:,} images. Received: {self.total:,}. "
                f"Lower {format_option('num')}, or write a directory/ or an .npz."
            )
        images, rows, row_labels = np.concatenate(list(self.iterate_images())), [], []
        if len(self.groups) == 1:
            title = title or self.groups[0].name
            rows = image_grid.split_rows(images)
            return render_scaled_grid(rows, self.scale, title=title, data=images)
        for group, end in zip(self.groups, np.cumsum([g.num for g in self.groups]), strict=True):
            column_count = math.ceil(group.num / math.ceil(group.num / MAX_COLUMNS))
            group_rows = image_grid.split_rows(images[end - group.num : end], column_count)
            rows += group_rows
            row_labels += [group.name] + [""] * (len(group_rows) - 1)
        return render_scaled_grid(rows, self.scale, row_labels=row_labels, title=title, data=images)

    def write_npz(self, path: Path) -> None:
        float_count = LATENT_DIM + len(self.sampler.label_names)
        image_bytes = math.prod(self.sampler.generator.geometry.shape) * (self.scale or 1) ** 2
        outputs.require_disk_space(path, self.total * (image_bytes + 4 * float_count))
        z, labels = (z for z, _ in self.iterate_inputs()), (y for _, y in self.iterate_inputs())
        arrays = dict(images=(x[None] for x in self._iterate_scaled_images()), labels=labels, z=z)
        outputs.write_npz(path, self.total, self.sampler.labels, **arrays)

    def _estimate_directory_bytes(self) -> int:
        """Extrapolate from the first few images, each of which takes whole file system blocks."""
        z, labels = next(self.iterate_inputs())
        images = self.sampler.generate_images(z[:SIZE_PROBE_COUNT], labels[:SIZE_PROBE_COUNT])
        files = (image_grid.encode_png(scale_images(image, self.scale or 1)) for image in images)
        block_counts = [math.ceil(len(file) / DISK_BLOCK_BYTES) for file in files]
        table_row_bytes = 128 + sum(len(name) + 9 for name in self.sampler.label_names)
        return round(self.total * (np.mean(block_counts) * DISK_BLOCK_BYTES + table_row_bytes))

    def write_directory(self, path: Path, overwrite: bool) -> None:
        """Classes get subdirectories if all their names are portable."""
        outputs.require_disk_space(path, self._estimate_directory_bytes())
        labels = self.sampler.labels
        names = image_directory.list_class_directories(labels)
        images = self._iterate_scaled_images()
        rows = (row for _, batch in self.iterate_inputs() for row in batch)
        examples = ((image, row, True) for image, row in zip(images, rows, strict=True))
        with outputs.create_directory_atomic(path, "samples", overwrite) as directory:
            class_directories = names if tuple(names) == labels.names else []
            image_directory.write_examples(directory, labels, class_directories, examples)


def render_preview(sampler: Sampler, title: str = "") -> image_grid.EncodedImage:
    """Return a grid with a row for each of the 12 labels whose frequency is nearest to 0.5."""
    labels = sampler.labels
    indices = sorted(np.argsort(abs(labels.frequencies - 0.5), kind="stable")[:12].tolist())
    groups = [ConditionGroup(labels.names[i], labels.make_condition(i), 16, i) for i in indices]
    groups = groups or [ConditionGroup("", labels.parse_condition(None), DEFAULT_COUNT, 0)]
    return SampleRequest(sampler, groups, 1.0, pooled=True).render_grid(title)
