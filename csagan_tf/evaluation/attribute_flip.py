"""Whether flipping one attribute shows in the image, with all other labels fixed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from csagan_tf.evaluation.conditions import Scores
from csagan_tf.labels import Labels
from csagan_tf.utils.progress_bars import TransientProgressBar

if TYPE_CHECKING:
    from csagan_tf.inference.sampler import Sampler

MIN_TRIAL_COUNT, MAX_TRIAL_COUNT = 4, 256  # For each attribute and direction.
type Classifier = Callable[[np.ndarray], np.ndarray]  # uint8 images to logits [N,K].
type Results = dict[str, Scores]  # By label name.


def sample_flipped_labels(
    labels: Labels, index: int, value: int, count: int, random: np.random.RandomState
) -> np.ndarray:
    """Sample `count` training rows in which label `index` isn't `value`, and set it to `value`.

    A category keeps exactly one of its values.
    """
    weights = labels.counts * (labels.combinations[:, index] != value)
    rows = labels.combinations[random.choice(len(weights), count, p=weights / weights.sum())]
    exclusive = labels.get_exclusive_indices(index)
    rows[:, exclusive], rows[:, index] = 0, value
    if not value and (totals := labels.totals[exclusive]).any():
        rows[np.arange(count), random.choice(exclusive, count, p=totals / totals.sum())] = 1
    return rows.astype(np.float32)


def compute_flip_accuracy(
    sampler: Sampler, num: int, seed: int, truncation: float, classify: Classifier
) -> Results:
    """Return how often `classify` predicts each attribute's new value, from about `num` images."""
    labels = sampler.labels
    indices = np.flatnonzero((labels.totals > 0) & (labels.totals < labels.counts.sum())).tolist()
    if labels.is_multiclass or not indices:
        return {}
    count = int(np.clip(num // (2 * len(indices)), MIN_TRIAL_COUNT, MAX_TRIAL_COUNT))
    random = np.random.RandomState(divmod(seed, 2**32))
    # Each trial has its own latent, so that the errors of different attributes are independent.
    request = labels.parse_condition(None), 2 * count * len(indices), seed, truncation
    latents = np.concatenate([z for z, _ in sampler.iterate_inputs(*request)])
    results: Results = {}
    progress = TransientProgressBar(indices, "Switching attributes")
    for index, z in zip(progress, np.split(latents, len(indices)), strict=True):
        rows = [sample_flipped_labels(labels, index, value, count, random) for value in (1, 0)]
        predicted = classify(sampler.generate_images(z, np.concatenate(rows)))[:, index] > 0
        on, off = float(predicted[:count].mean()), float(1 - predicted[count:].mean())
        results[labels.names[index]] = dict(
            switch_accuracy=(on + off) / 2, switch_on=on, switch_off=off, num_switched=2 * count
        )
    return results
