"""How many images each label is topped up to."""

import dataclasses

import numpy as np

from csagan_tf.labels import Labels


@dataclasses.dataclass(frozen=True)
class Target:
    """The images whose label `index` has `value`."""

    name: str
    index: int
    value: int
    real_count: int
    count: int  # After the top-up, at least.

    def get_mask(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.index] == self.value

    def make_condition(self, labels: Labels) -> np.ndarray:
        return labels.make_condition(self.index) if self.value else np.zeros(1, np.int32)


def list_targets(labels: Labels, per_class: int | None = None) -> list[Target]:
    """Return a target for each label that has a real image, in the order of `labels`.

    Without `per_class`, a class or a category's value is raised to the largest of its kind. An
    attribute is raised to the most frequent label, but not above the count of images without it.
    """
    totals, image_count = labels.totals.tolist(), int(labels.counts.sum())
    if len(totals) == 1:  # A single attribute is two classes.
        counts = {1: totals[0], 0: image_count - totals[0]}
        names = {1: labels.names[0], 0: f"{labels.names[0]}=0"}
        count = per_class or max(counts.values())
        return [Target(names[value], 0, value, n, count) for value, n in counts.items() if n]
    targets = []
    for index, (name, total) in enumerate(zip(labels.names, totals, strict=True)):
        count = min(max(totals), image_count - total)
        if exclusive := labels.get_exclusive_indices(index):
            count = max(total, *(totals[other] for other in exclusive))
        targets.append(Target(name, index, 1, total, per_class or count))
    return [target for target in targets if target.real_count]
