from types import SimpleNamespace

import numpy as np

from csagan_tf.config import Config, Geometry
from csagan_tf.models import GAN
from csagan_tf.runs import checkpoints
from csagan_tf.training import transfer


def test_a_deep_discriminator_keeps_a_labels_channel_by_its_name(monkeypatch):
    config = Config(conditioning="deep", width=2, g_attention=(), d_attention=())
    parent, child = (GAN(config, Geometry(16, 3, len(n)), list(n)) for n in ("abc", "ca"))
    state = {name: weight.numpy() for name, weight in parent.get_named_weights().items()}
    monkeypatch.setattr(checkpoints, "load_state", lambda *_, **__: dict(state))
    transfer.transfer_weights(parent.create_snapshot(), SimpleNamespace(path=None), child, None)
    name = "discriminator/conv4/kernel"
    np.testing.assert_array_equal(child.get_named_weights()[name], state[name][:, :, [0, 1, 4, 2]])
