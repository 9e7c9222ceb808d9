"""A trained generator as plain arrays. Holding one doesn't start TensorFlow."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from csagan_tf.config import Config, Geometry
from csagan_tf.errors import UserError
from csagan_tf.labels import Labels


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """All that sampling needs: the EMA generator, its settings and its data's labels."""

    config: Config
    geometry: Geometry
    data_labels: Labels
    weights: Mapping[str, np.ndarray]
    step: int

    @property
    def labels(self) -> Labels:
        return get_conditioning_labels(self.config, self.data_labels)


def get_conditioning_labels(config: Config, labels: Labels) -> Labels:
    """Return the labels that condition a generator: none, if it ignores those of its data."""
    if config.conditional:
        return labels
    return Labels((), np.zeros((1, 0), np.uint8), labels.counts.sum(keepdims=True))


def restore_weights(
    weights: Mapping[str, Any], state: Mapping[str, np.ndarray], prefix: str = ""
) -> None:
    """Assign every one of `weights`. A missing one is an error."""
    for name, weight in weights.items():
        array = state.get(prefix + name)
        if array is None or array.shape != tuple(weight.shape):
            raise UserError(
                f"The stored weights don't fit the stored settings at {prefix}{name}. Undo any "
                "edit to config.flags."
            )
        weight.assign(array)
