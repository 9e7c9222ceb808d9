"""Small models that need no training."""

import numpy as np

import csagan_tf
from csagan_tf.config import Config, Geometry
from csagan_tf.models import Generator
from csagan_tf.snapshot import Snapshot


def create_untrained_model(labels, max_offset=0.05, g_attention=()):
    """Add uniform noise up to `max_offset` to the initial weights, many of which are zero."""
    config, geometry = Config(width=2, g_attention=g_attention), Geometry(16, 1, len(labels.names))
    rng = np.random.default_rng(0)
    weights = {
        name: weight.numpy() + rng.uniform(0, max_offset, weight.shape)
        for name, weight in Generator(config, geometry).get_named_weights().items()
    }
    return csagan_tf.Model(Snapshot(config, geometry, labels, weights, 0))
