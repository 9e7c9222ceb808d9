"""Each label's accuracy, diversity and coverage, and which labels have collapsed."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from csagan_tf.evaluation import conditions, metrics
from csagan_tf.memorization import alignment

if TYPE_CHECKING:
    from csagan_tf.evaluation.classifier import EvaluationClassifier

THUMBNAIL_SIZE = 16  # Edges are compared at this resolution, and pixels at half of it.
COLLAPSE_THRESHOLD = 0.5  # The samples' diversity relative to the real images'.
MIN_SAMPLE_COUNT = 5  # Of a label's real images and of its samples, to report a collapse.
MIN_REAL_ACCURACIES = dict(accuracy=0.5, balanced_accuracy=0.6)  # For a class, and an attribute.


@dataclasses.dataclass(frozen=True)
class FeatureSet:
    features: np.ndarray  # [N,D]
    thumbnails: np.ndarray  # uint8 [N,H,W,C]
    labels: np.ndarray  # [N,K]


def make_thumbnails(images: np.ndarray) -> np.ndarray:
    return alignment.downsample_images(images, THUMBNAIL_SIZE).round().astype(np.uint8)


def _flatten_images(images: np.ndarray) -> np.ndarray:
    return images.reshape(-1, math.prod(images.shape[1:]))  # There may be none.


def _flatten_pixels(thumbnails: np.ndarray) -> np.ndarray:
    return _flatten_images(alignment.pool_images(thumbnails, 2))


def _compute_edges(thumbnails: np.ndarray) -> np.ndarray:
    """Return the brightness gradients, normalized for contrast."""
    grey = thumbnails.mean(3, np.float32)
    edges = np.hstack([_flatten_images(np.diff(grey, axis=axis)) for axis in (1, 2)])
    return edges / (np.linalg.norm(edges, axis=1, keepdims=True) + 1)


def compute_label_diversity(real: FeatureSet, fake: FeatureSet, index: int) -> dict[str, Any]:
    """Has three measures: faint texture hides a collapse in features, and colour in pixels."""
    real_mask, fake_mask = real.labels[:, index] > 0, fake.labels[:, index] > 0
    thumbnails = real.thumbnails[real_mask], fake.thumbnails[fake_mask]
    layout = metrics.compute_diversity(*map(_compute_edges, thumbnails))
    ratios = dict(
        diversity=metrics.compute_diversity(real.features[real_mask], fake.features[fake_mask]),
        pixel_diversity=metrics.compute_diversity(*map(_flatten_pixels, thumbnails)),
        # The variance of unit vectors is one minus their mean correlation.
        layout_diversity=layout and layout**2,
    )
    is_low = any(ratio is not None and ratio < COLLAPSE_THRESHOLD for ratio in ratios.values())
    is_collapsed = is_low and min(map(len, thumbnails)) >= MIN_SAMPLE_COUNT
    return dict(ratios, collapsed=is_collapsed, count=int(fake_mask.sum()))


def withhold_unreliable(
    scores: conditions.Scores, real_scores: conditions.Scores
) -> dict[str, Any]:
    """Merge a label's scores. The samples' are None if the classifier fails on the real images."""
    key = next(key for key in MIN_REAL_ACCURACIES if key in real_scores)
    is_withheld = (real_scores[key] or 0) < MIN_REAL_ACCURACIES[key]
    entries = dict.fromkeys(scores) if is_withheld else scores
    return (
        entries
        | {f"real_{k}": v for k, v in real_scores.items()}
        | dict(accuracy_withheld=is_withheld)
    )


def compute_label_scores(
    classifier: EvaluationClassifier, real: FeatureSet, fake: FeatureSet, logits: np.ndarray
) -> dict[str, Any]:
    """Return the report's entries on labels. `logits` are the classifier's, for `fake`."""
    data, labels = classifier.data, classifier.data.labels
    indices = classifier.validation_indices
    blocks = np.array_split(indices, len(indices) // 256 + 1)
    real_logits = np.concatenate([classifier.compute_logits(data.images[x]) for x in blocks])
    targets = labels.combinations[data.rows[indices]]
    overall, accuracies = conditions.compute_accuracy(logits, fake.labels, labels.is_multiclass)
    real_overall, real_accuracies = conditions.compute_accuracy(
        real_logits, targets, labels.is_multiclass
    )
    coverage = metrics.compute_label_coverage(
        real.features, fake.features, real.labels, fake.labels
    )
    per_label = {
        name: withhold_unreliable(accuracies[index], real_accuracies[index])
        | dict(compute_label_diversity(real, fake, index), coverage=coverage[index])
        for index, name in enumerate(labels.names)
    }
    return dict(
        condition_accuracy=overall, real_condition_accuracy=real_overall, per_label=per_label
    )
