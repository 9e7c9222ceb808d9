import numpy as np
import pytest
import tensorflow as tf

from csagan_tf import presets
from csagan_tf.commands import flags
from csagan_tf.config import Config, Geometry
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError
from csagan_tf.layers import SelfAttention
from csagan_tf.models import Discriminator, Generator
from csagan_tf.settings import Overrides
from tests.support import ROOT


def get_layer_shapes(network, x):
    """Each layer's output shape, with the attention map's where it has one."""
    maps = network.compute_activations(x, tf.zeros([1, network.geometry.num_labels]))
    shapes, shape = [], (1, 1, 1, None) if network.is_generator else x.shape
    for layer in network.layers:
        if isinstance(layer, SelfAttention):
            assert maps[layer.name].shape == shape
            shapes.append(tuple(layer.attention_map(maps[layer.name]).shape[1:]))
        elif layer.name.startswith(("conv", "image")):
            shape = layer.compute_output_shape((*shape[:3], 1))
            shapes.append(tuple(shape[1:]))
    assert maps["output"].shape == shape
    return shapes


@pytest.mark.parametrize(
    ("labels", "conditioning"), [(0, "concat"), (40, "concat"), (40, "deep"), (40, "cbn")]
)
def test_the_papers_shapes_attention_maps_and_sizes(labels, conditioning):
    geometry = Geometry(64, 3, labels)
    config = presets.configure(geometry, preset="paper", conditioning=conditioning)
    generator, discriminator = Generator(config, geometry), Discriminator(config, geometry)
    assert get_layer_shapes(generator, tf.zeros([1, 128])) == [
        (4, 4, 512), (8, 8, 256), (16, 16, 128), (256, 256),
        (32, 32, 64), (1024, 1024), (64, 64, 3),
    ]  # fmt: skip
    assert get_layer_shapes(discriminator, tf.zeros([1, 64, 64, 3])) == [
        (32, 32, 64), (16, 16, 128), (8, 8, 256), (64, 64), (4, 4, 512), (16, 16),
    ]  # fmt: skip
    assert discriminator(tf.zeros([2, 64, 64, 3]), tf.zeros([2, labels]))[0].shape == (2,)
    if not labels:
        sizes = [
            sum(np.prod(w.shape) for w in n.trainable_weights) for n in (generator, discriminator)
        ]
        assert sizes == [3_832_885, 3_175_299]


@pytest.mark.parametrize(("conditioning", "entry"), [("concat", 16), ("deep", 4)])
def test_the_condition_joins_the_discriminator_as_planes_at_one_stage(conditioning, entry):
    geometry, random = Geometry(32, 3, 5), np.random.default_rng(0)
    config = presets.configure(geometry, conditioning=conditioning, preset="paper", width=32)
    discriminator = Discriminator(config, geometry)  # Its attention starts as the identity.
    images = random.uniform(-1, 1, (64, 32, 32, 3)).astype("f4")  # Enough for Winograd's form.
    labels = random.integers(2, size=(64, 5)).astype("f4")
    weights = {name: w.numpy() for name, w in discriminator.get_named_weights().items()}

    x = images
    for side in (16, 8, 4):
        if side == entry:
            x = np.concatenate([x, np.tile(labels[:, None, None], (1, *x.shape[1:3], 1))], 3)
        kernel = weights[f"conv{side}/kernel"]
        sigma = np.linalg.norm(kernel.reshape(-1, kernel.shape[3]) @ weights[f"conv{side}/u"])
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (4, 4), (1, 2))[:, ::2, ::2]
        x = np.einsum("nyxcij,ijcf->nyxf", windows, kernel / sigma, optimize=True)
        x = np.maximum(x, 0.1 * x)
    expected = x.reshape(64, -1) @ weights["score/kernel"][:, 0]
    np.testing.assert_allclose(discriminator(images, labels)[0], expected, atol=1e-4)


def test_sizes_and_attention_that_cannot_work_are_rejected_by_name():
    with pytest.raises(UserError, match="image_size=300"):
        Geometry(300, 3, 0)
    with pytest.raises(UserError, match=r"g_attention=\(128,\)"):
        presets.configure(Geometry(256, 3, 0), g_attention=(128,))


@pytest.mark.parametrize(
    ("name", "geometry", "count"),
    [("celeba", (64, 3, 40), 162_770), ("mnist", (28, 1, 10), 60_000)],
)
def test_the_flagfiles_spell_out_the_paper_preset(name, geometry, count):
    given = flags.parse_flags(
        [f"--flagfile={ROOT}/experiments/{name}_paper.flags"], [DataConfig, Config]
    )
    assert Overrides(Config, given).apply_to() == presets.configure(
        Geometry(*geometry), count, name
    )
