"""The benchmark's scores, all in DINOv2 features, which no training run uses."""

from collections.abc import Callable

import numpy as np

import csagan_tf
from csagan_tf.evaluation import metrics
from experiments.photos.datasets import Arrays

SAMPLE_COUNT, SAMPLES_PER_LABEL = 500, 20
SWITCHED = ("Smiling", "Eyeglasses", "Male", "Bangs", "Blond_Hair")
RIDGE_PENALTY = 300.0


class Scorer:
    """Scores models of one set. Its label classifier is linear, and fitted to the reference.

    `fit_classifier` replaces it where the reference has too few images of a class.
    """

    def __init__(
        self, train: Arrays, reference: Arrays, extract: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._extract, self._labels = extract, train["labels"][:SAMPLE_COUNT]
        self._train, self._reference = (
            extract(train["images"][:SAMPLE_COUNT]),
            extract(reference["images"]),
        )
        self._floor = metrics.compute_fid(self._reference, self._train)
        self._are_classes = bool((self._labels.sum(1) == 1).all())
        self.fit_classifier(self._reference, reference["labels"])

    def fit_classifier(self, features: np.ndarray, labels: np.ndarray) -> None:
        inputs = self._append_bias(features)
        # Each label's positives and negatives weigh the same, so that rare labels are predicted.
        weights = np.where(labels > 0, 0.5 / labels.mean(0).clip(1e-3), 0.5 / (1 - labels.mean(0)))
        penalty = RIDGE_PENALTY * np.eye(inputs.shape[1])
        self._kernel = np.transpose(
            [
                np.linalg.solve(inputs.T * w @ inputs + penalty, inputs.T * w @ (2 * y - 1))
                for w, y in zip(weights.T, labels.T, strict=True)
            ]
        )

    @staticmethod
    def _append_bias(features: np.ndarray) -> np.ndarray:
        return np.c_[features, np.full(len(features), 10.0)]

    def _compare_labels(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return whether each class `[N]`, or each attribute `[N,K]`, is read as in `labels`."""
        logits = self._append_bias(features) @ self._kernel
        return logits.argmax(1) == labels.argmax(1) if self._are_classes else (logits > 0) == labels

    def score_model(self, model: csagan_tf.Model) -> dict[str, float]:
        labels = np.resize(self._labels, (SAMPLE_COUNT, self._labels.shape[1]))
        z = np.random.default_rng(0).standard_normal((SAMPLE_COUNT, 128))
        features = self._extract(model.sampler.generate_images(z, labels))
        scores = dict(
            gap=metrics.compute_fid(self._reference, features) - self._floor,
            coverage=metrics.compute_prdc(self._reference, features)["coverage"],
            accuracy=float(self._compare_labels(features, labels).mean()),
        )
        if self._are_classes:  # The recall of the smallest class.
            rows = np.eye(labels.shape[1])[[self._labels.sum(0).argmin()] * 3 * SAMPLES_PER_LABEL]
            correct = self._compare_labels(
                self._extract(model.sampler.generate_images(z[: len(rows)], rows)), rows
            )
        else:  # How often an attribute shows when it alone is switched.
            columns = np.repeat([model.label_names.index(n) for n in SWITCHED], SAMPLES_PER_LABEL)
            rows, cells = labels[: len(columns)].copy(), (np.arange(len(columns)), columns)
            rows[cells] = 1 - rows[cells]
            correct = self._compare_labels(
                self._extract(model.sampler.generate_images(z[: len(rows)], rows)), rows
            )[cells]
        return scores | dict(steering=float(correct.mean()))
