"""The real images on which the downstream test scores. None of them trained the GAN."""

import dataclasses

import numpy as np

from csagan_tf.augmentation.options import DownstreamOptions
from csagan_tf.augmentation.run_inputs import RunInputs
from csagan_tf.data import cache
from csagan_tf.errors import UserError, format_option
from csagan_tf.evaluation import generated
from csagan_tf.memorization.search import CopySearch
from csagan_tf.utils.progress_bars import TransientProgressBar

CHUNK_SIZE = 2000


@dataclasses.dataclass(frozen=True)
class UnseenImages:
    images: np.ndarray  # uint8 [N,H,W,C]
    rows: np.ndarray  # bool [N,K], in the order of the training labels.
    notes: list[str]


def _find_training_images(images: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Return which `images` are training images, also if mirrored, resized or compressed again."""
    search, is_seen = CopySearch(training), np.zeros(len(images), bool)
    for start in TransientProgressBar(range(0, len(images), CHUNK_SIZE), "Checking the test set"):
        indices = start + search.screen_samples(images[start : start + CHUNK_SIZE])
        is_seen[indices] = [match.is_pixel_copy for match in search.match_samples(images[indices])]
    return is_seen


def load_test_images(inputs: RunInputs, options: DownstreamOptions) -> UnseenImages:
    """Read `test_dataset` or the run's holdout, without training images and unknown classes."""
    real = inputs.real
    if options.test_dataset:
        config = dataclasses.replace(inputs.config, exclude=(), split=options.test_split)
        source = options.test_dataset, options.test_labels, options.test_split
        data = generated.read_like(real, config, "test_dataset", *source)
    elif inputs.config.holdout:
        data = cache.prepare_dataset(inputs.config, is_held_out=True)
    else:
        raise UserError(
            f"The downstream test needs real images that the GAN never saw. Give them as "
            f"{format_option('test_dataset')}, or train with {format_option('holdout', 0.2)}."
        )
    matrix, _ = generated.match_labels(data.labels, real.labels)
    images, rows = data.get_examples(slice(None))
    images, rows = (
        images.repeat(real.geometry.channels // data.geometry.channels, 3),
        rows @ matrix > 0,
    )
    if not matrix.any() or (real.labels.is_multiclass and rows.sum(1).max() > 1):
        raise UserError(
            f"The test images must have the run's labels, such as {real.labels.names[0]!r}. "
            f"Received: {data.labels.format_summary()} {data.labels.names[:3]}. Check "
            f"{format_option('test_labels')}."
        )
    is_seen = _find_training_images(images, real.images)
    is_unknown = ~rows.any(1) & real.labels.is_multiclass & ~is_seen
    exclusions = {
        "are training images of the GAN": is_seen,
        "have a class that the run lacks": is_unknown,
    }
    notes = [
        f"{mask.sum():,} of the {len(images):,} test images {reason}, and are left out."
        for reason, mask in exclusions.items()
        if mask.any()
    ]
    if not (is_kept := ~is_seen & ~is_unknown).any():
        raise UserError(f"No test image remains. {' '.join(notes)}")
    return UnseenImages(images[is_kept], rows[is_kept], notes)
