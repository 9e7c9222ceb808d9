"""Edits an image by label."""

from typing import Any, Protocol

import numpy as np

from csagan_tf.inference import class_editing
from csagan_tf.inference.blending import Edit, apply_gaussian_blur
from csagan_tf.inference.projector import Projection, Projector
from csagan_tf.inference.sampler import Sampler
from csagan_tf.labels import ANY, Labels
from csagan_tf.pretrained import hub
from csagan_tf.pretrained.efficientnet import EfficientNet
from csagan_tf.utils.transparency import premultiply_pixels

OVERSHOOT = 1.5  # How far an attribute moves past 0 or 1, in multiples of its variance.
NEIGHBOR_COUNT = 7  # Perturbed latents, which localize the effect of an attribute.
MASK_LOW, MASK_HIGH = 0.22, 0.42  # The mask rises from 0 to 1 between these relative changes.
MIN_CHANGE = 8.0  # In grey levels. A smaller maximum change scales the mask down.


class Editor(Protocol):
    def analyze_image(self, image: np.ndarray, condition: np.ndarray, /) -> Any:
        """Return an object with the estimated `labels` of `image`, and `is_in_distribution`."""

    def compute_edit(self, analysis: Any, target: np.ndarray, strength: float, /) -> Edit:
        """Give the analyzed image the labels that the condition `target` specifies."""


def create_editor(sampler: Sampler, pretrained_dir: str = "") -> Editor:
    if not class_editing.is_supported(sampler):
        return ProjectionEditor(sampler)
    backbone = EfficientNet(hub.EFFICIENTNET_WEIGHTS.load_arrays(pretrained_dir))
    return class_editing.ClassEditor(sampler, backbone)


class ProjectionEditor:
    """Copies into an image the regions of its projection that new labels change."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._projector = sampler, Projector(sampler)

    def analyze_image(self, image: np.ndarray, condition: np.ndarray) -> Projection:
        return self._projector.project_image(image, condition)

    def compute_edit(self, projection: Projection, target: np.ndarray, strength: float) -> Edit:
        sampler, image, labels = (
            self._sampler,
            premultiply_pixels(projection.image),
            projection.labels,
        )
        change = strength * (_compute_target_labels(sampler.labels, labels, target) - labels)
        # A class changes the whole subject, differently for each latent, so neighbors don't help.
        count = 1 if sampler.labels.is_multiclass else 1 + NEIGHBOR_COUNT
        offsets = np.random.default_rng(0).standard_normal((count, len(projection.z)))
        offsets[0] = 0
        before, after = (
            premultiply_pixels(
                sampler.generate_images(projection.z + offsets, np.tile(row, (count, 1)))
            ).astype(np.float32)
            for row in (labels, labels + change)
        )
        if projection.is_negative:
            before, after = 255 - before, 255 - after
        color_matched = after[0] + apply_gaussian_blur(image - before[0], 1 / 8)
        mask = _compute_mask(before, after)
        return Edit(image + mask * (color_matched - image), mask)


def _compute_mask(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return `[H,W,1]`: 1 where the labels change the images `[N,H,W,C]`, and 0 elsewhere.

    An attribute also perturbs unrelated regions, differently for each latent. The latent alone
    changes those regions as much, so the mean change is divided by that variance.
    """
    change = apply_gaussian_blur(np.square((after - before).mean(0)).mean(2, keepdims=True), 1 / 16)
    variance = apply_gaussian_blur(before.var(0).mean(2, keepdims=True), 1 / 16)
    effect = np.sqrt(change / (variance + 4))
    relative_effect = effect / (effect.max() + 1e-9) * min(change.max() ** 0.5 / MIN_CHANGE, 1)
    return np.clip((relative_effect - MASK_LOW) / (MASK_HIGH - MASK_LOW), 0, 1)


def _compute_target_labels(labels: Labels, current: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Overshoot 0 and 1, because the projected latent absorbs part of an image's attributes."""
    frequencies = labels.frequencies
    overshoot = 0 if labels.is_multiclass else OVERSHOOT * frequencies * (1 - frequencies)
    result = np.where(target == ANY, current, target + (2 * target - 1) * overshoot)
    for index in np.flatnonzero((target == 0) & (current > 1e-3)).tolist():
        # Distribute an excluded value's weight over the unspecified values of its category.
        if alternatives := [i for i in labels.get_exclusive_indices(index) if target[i] == ANY]:
            weights = current[alternatives] + 1e-6
            result[alternatives] += current[index] * weights / weights.sum()
    return result
