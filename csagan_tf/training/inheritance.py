"""`init_from`: opening the parent model, and the settings that a new run takes from it."""

from typing import Any

import numpy as np

from csagan_tf import bundled_models
from csagan_tf.config import INHERITED_SETTINGS, Config, Geometry
from csagan_tf.errors import UserError, format_list, format_option
from csagan_tf.inference import loading
from csagan_tf.labels import Labels
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import Overrides
from csagan_tf.snapshot import Snapshot

SCRATCH = ("", "none")


def open_parent(init_from: str) -> tuple[Snapshot, Run | None] | None:
    """Return the model that `init_from` names, or None for a start from random weights."""
    if init_from in SCRATCH:
        return None
    source = bundled_models.BASE_DIRECTORY if init_from == bundled_models.BASE_NAME else init_from
    return loading.load_snapshot(source, "latest")


def get_architecture(parent: Snapshot, geometry: Geometry) -> dict[str, Any]:
    """Return the settings that give each stage at `geometry` the parent's channels and layers."""
    config, top = parent.config, geometry.resolutions[-1]
    settings = {name: getattr(config, name) for name in INHERITED_SETTINGS}
    for name in ("g_attention", "d_attention"):
        settings[name] = tuple(size for size in getattr(config, name) if size <= top)
    max_channels = config.g_max_channels
    if top != parent.geometry.resolutions[-1]:
        max_channels = parent.geometry.get_channel_count(4, config.width, max_channels)
    width = parent.geometry.get_channel_count(top, config.width, max_channels)
    if width * top < config.width * parent.geometry.resolutions[-1] and width < max_channels:
        raise UserError(
            f"A model of {format_option('width', config.width)} can't grow from "
            f"{parent.geometry.size} to {geometry.size} pixels: each added stage halves it exactly."
        )
    return settings | dict(width=width, g_max_channels=max_channels)


def inherit_settings(
    parent: Snapshot, overrides: Overrides[Config], geometry: Geometry
) -> Overrides[Config]:
    """Add the parent's settings to `overrides`, which must not contradict its architecture."""
    source = format_option("init_from", overrides.get("init_from"))
    networks = parent.config.generator, parent.config.discriminator, parent.config.attention
    if networks != ("spectral", "spectral", "self_attention"):
        raise UserError(f"{source} must have the paper's networks. Received: {', '.join(networks)}")
    architecture = get_architecture(parent, geometry)
    if conflicts := overrides.find_conflicts(Config(**architecture), architecture):
        raise UserError(
            f"{source} was made with other settings. Leave these out.{format_list(conflicts)}"
        )
    return overrides.with_values(**architecture)


def format_label_matches(labels: Labels, parent_labels: Labels) -> str:
    unmatched = np.array(labels.names)[labels.match_labels(parent_labels) < 0].tolist()
    summary = (
        f"{len(labels.names) - len(unmatched):,} of {len(labels.names):,} labels matched those of "
        f"{format_option('init_from')}."
    )
    return f"{summary} These start untrained:{format_list(unmatched, 5)}" if unmatched else summary
