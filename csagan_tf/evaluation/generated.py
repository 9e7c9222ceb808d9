"""The images to score: a run's samples, or files."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from csagan_tf.data import cache
from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.config import DataConfig
from csagan_tf.data.errors import AmbiguityError
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.errors import UserError, format_option
from csagan_tf.evaluation import attribute_flip
from csagan_tf.evaluation.options import EvaluateOptions
from csagan_tf.labels import Labels
from csagan_tf.options import LatentOptions
from csagan_tf.utils import paths

if TYPE_CHECKING:
    from csagan_tf.inference.sampler import Sampler

BALANCED_NOTE = (
    "Each label has as many samples. If the real labels are unequal, that worsens the overall "
    "distances and neighbour scores, even for a perfect generator."
)


@dataclasses.dataclass(frozen=True)
class GeneratedImages:
    count: int
    is_labelled: bool
    batches: Iterable[tuple[np.ndarray, np.ndarray]]  # Images, and labels in the real data's order.
    get_names: Callable[[], Sequence[str]]  # Of the images in `batches`, in order.
    measure_flips: Callable[[attribute_flip.Classifier], attribute_flip.Results] | None = None
    notes: Sequence[str] = ()

    @classmethod
    def from_sampler(
        cls, sampler: Sampler, real: CachedDataset, options: EvaluateOptions, latents: LatentOptions
    ) -> GeneratedImages:
        """Sample the model. Of its classes, only those that the real data has are sampled."""
        from csagan_tf.inference.batches import ConditionGroup, SampleRequest

        labels, condition, num = sampler.labels, sampler.parse_condition(None), options.num
        matrix, is_labelled = match_labels(labels, real.labels)
        is_missing = ~matrix.any(1)
        if labels.is_multiclass and real.labels.is_multiclass and not is_missing.all():
            condition[is_missing], is_labelled = 0, True
        groups = [ConditionGroup("", condition, num, latents.seed)]
        notes = _format_missing_labels(labels, real.labels)
        if options.balanced:
            indices = np.flatnonzero(~is_missing & (labels.totals > 0)).tolist()
            if not is_labelled or num < len(indices):
                raise UserError(
                    f"{format_option('balanced')} needs a model with the real data's labels, and "
                    f"a sample of each. Received: {labels.format_summary()}, "
                    f"{format_option('num', num)}"
                )
            conditions = [labels.make_condition(index) for index in indices]
            conditions += [np.zeros(1, np.int32)] * (len(labels.names) == 1)  # Also without it.
            groups = [
                ConditionGroup("", target, num // len(conditions), latents.seed + (number << 40))
                for number, target in enumerate(conditions)
            ]
            notes.append(BALANCED_NOTE)
        request = SampleRequest(sampler, groups, latents.truncation, pooled=options.balanced)
        rows = (row for _, block in request.iterate_inputs() for row in block @ matrix)
        batches = (
            (images, np.array(list(itertools.islice(rows, len(images)))))
            for images in request.generate_batches()
        )
        measure_flips = functools.partial(
            attribute_flip.compute_flip_accuracy, sampler, num, latents.seed, latents.truncation
        )
        return cls(
            request.total,
            is_labelled,
            batches,
            lambda: [f"sample {index}" for index in range(request.total)],
            measure_flips if labels.names == real.labels.names else None,
            notes,
        )

    @classmethod
    def from_path(
        cls, path: str, real: CachedDataset, real_config: DataConfig, num: int
    ) -> GeneratedImages:
        data = read_like(real, real_config, "generated", path)
        matrix, is_labelled = match_labels(data.labels, real.labels)
        indices = sample_indices(len(data.images), num)

        def iterate_batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for start in range(0, len(indices), 64):
                images, labels = data.get_examples(indices[start : start + 64])
                repeat_count = real.geometry.channels // data.geometry.channels
                yield images.repeat(repeat_count, 3), labels @ matrix

        def get_names() -> list[str]:
            names = data.read_image_names()
            return [names[index] for index in indices]

        notes = _format_missing_labels(data.labels, real.labels)
        return cls(len(indices), is_labelled, iterate_batches(), get_names, notes=notes)


def read_like(
    real: CachedDataset,
    real_config: DataConfig,
    option: str,
    path: str,
    table: str = "",
    split: tuple[str, ...] = (),
) -> CachedDataset:
    """Read `path`, the value of `option`, with the size and the preprocessing of `real`."""
    resolved_path = paths.expand_path(path).resolve()
    if not resolved_path.exists():
        raise UserError(f"{format_option(option, path)} doesn't exist.")
    own_table = resolved_path / "labels.csv"
    source = dict(
        dataset=str(resolved_path),
        labels=table or (str(own_table) if own_table.is_file() else ""),
        holdout=None,
        image_size=real.geometry.size,
        skip_damaged=real_config.skip_damaged,
        max_megapixels=real_config.max_megapixels,
        **real.preprocessing.get_data_settings(),
    )
    data = None
    if not table:
        with contextlib.suppress(AmbiguityError):
            data = cache.prepare_dataset(DataConfig(**source, split=split))
    # That error names flags, so the flags must reach these images. A table is like the real one.
    data = data or cache.prepare_dataset(dataclasses.replace(real_config, data_dir="", **source))
    if data.geometry.channels > real.geometry.channels:
        raise UserError(f"{path} must hold grey images, as the real data does. Received: colour.")
    return data


def match_labels(generated: Labels, real: Labels) -> tuple[np.ndarray, bool]:
    """Return the matrix that maps generated labels to real ones, and whether they can be scored.

    They can if each generated class is a real one, or if each real attribute is a generated one.
    """
    matrix = (generated.match_labels(real)[:, None] == np.arange(len(real.names))).astype("f4")
    return matrix, bool(matrix.size and matrix.any(int(real.is_multiclass)).all())


def _format_missing_labels(generated: Labels, real: Labels) -> list[str]:
    notes = []
    for subject, labels, other in (("real", generated, real), ("generated", real, generated)):
        missing = np.array(labels.names)[labels.match_labels(other) < 0].tolist()
        if missing and other.names:
            notes.append(f"The {subject} images lack the labels: {', '.join(missing)}.")
    return notes
