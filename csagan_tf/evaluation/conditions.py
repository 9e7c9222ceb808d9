"""The accuracy of a classifier's logits against labels."""

import numpy as np

type Scores = dict[str, float | None]


def compute_mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None


def compute_accuracy(
    logits: np.ndarray, labels: np.ndarray, is_multiclass: bool
) -> tuple[float | None, list[Scores]]:
    """Return the overall and per-label accuracy for classes, or balanced accuracy for attributes.

    Plain accuracy would be 0.98 for a rare attribute that is never generated.
    """
    targets = labels > 0.5
    if is_multiclass:
        hits = logits.argmax(1) == targets.argmax(1)
        return compute_mean(hits), [dict(accuracy=compute_mean(hits[mask])) for mask in targets.T]
    scores: list[Scores] = []
    for target, predicted in zip(targets.T, logits.T > 0, strict=True):
        balanced, positive_count = None, target.sum() + predicted.sum()
        if target.any() and not target.all():
            balanced = float(predicted[target].mean() + 1 - predicted[~target].mean()) / 2
        f1 = float(2 * (target & predicted).sum() / positive_count) if positive_count else None
        scores.append(dict(balanced_accuracy=balanced, f1=f1))
    values = np.array([score["balanced_accuracy"] for score in scores], float)
    return compute_mean(values[~np.isnan(values)]), scores
