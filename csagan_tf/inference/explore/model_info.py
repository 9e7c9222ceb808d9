"""Describes a model to the page's scripts."""

from typing import Any

from csagan_tf.inference.sampler import Sampler
from csagan_tf.labels import Labels

GRID_SIZE = 24
UNSEEN_MESSAGE = "No training image has all of these labels, so the result may not show them."
type Message = dict[str, Any]  # JSON. In a request, a condition maps exact label names to 0 or 1.


def describe_model(sampler: Sampler, name: str, step: int) -> Message:
    height, width, _ = sampler.generator.geometry.shape
    return dict(
        name=name,
        step=step,
        width=width,
        height=height,
        has_alpha=sampler.generator.geometry.has_alpha,
        labels=sampler.labels.format_summary(),
        groups=_describe_groups(sampler.labels),
        grid_size=GRID_SIZE,
    )


def _describe_groups(labels: Labels) -> list[Message]:
    """Return each category or attribute, with the name and the display text of its labels."""
    groups, seen = [], set()
    for index, name in enumerate(labels.names):
        if index not in seen:
            seen.update(members := sorted([index, *labels.get_exclusive_indices(index)]))
            title = (labels.groups[index] or "Class") if len(members) > 1 else name
            values = [(labels.names[i], labels.values[i]) for i in members]
            groups.append(dict(title=title, values=values))
    return groups
