"""Starting from the bundled base, and from a model of another size."""

import numpy as np
import pytest
import tensorflow as tf

import csagan_tf
from csagan_tf import bundled_models, presets
from csagan_tf.config import Config, Geometry
from csagan_tf.errors import UserError
from csagan_tf.models import GAN
from csagan_tf.pretrained import hub
from csagan_tf.training import inheritance, transfer
from csagan_tf.training.logs import monitor
from tests.support import assert_same_state, use_random_backbone

CLASSES = np.arange(40) % 2
# Red and blue images, with coarse noise.
IMAGES = (
    np.random.default_rng(0).integers(0, 60, (40, 4, 4, 3), np.uint8).repeat(16, 1).repeat(16, 2)
)
IMAGES += np.uint8([[180, 0, 0], [0, 0, 180]])[CLASSES, None, None]


def test_base_is_small_and_holds_no_path():
    files = [path for path in bundled_models.BASE_DIRECTORY.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 15e6
    assert "/" not in (bundled_models.BASE_DIRECTORY / "config.flags").read_text("utf-8")


def test_labels_steer_from_the_first_step_and_resuming_is_exact(monkeypatch):
    monkeypatch.setattr(monitor, "EXAMPLE_COUNT", 32)
    try:
        hub.EFFICIENTNET_WEIGHTS.load_arrays()
    except hub.WeightsUnavailableError as error:
        pytest.skip(str(error))
    settings = dict(batch_size=2, verbose=False)
    model = csagan_tf.train(IMAGES, CLASSES, run_dir="resumed", steps=1, **settings)
    red, blue = (model.sample(label, num=8).mean((1, 2)) for label in "01")
    assert (red.argmax(1) == 0).all() and (blue.argmax(1) == 2).all()
    csagan_tf.train(run_dir="resumed", steps=3)
    csagan_tf.train(IMAGES, CLASSES, run_dir="unbroken", steps=3, **settings)
    assert_same_state("resumed", "unbroken")

    geometry = Geometry(64, 3, 2)
    gan = GAN(presets.configure(geometry, len(IMAGES)), geometry)
    gan.adapt(IMAGES, CLASSES)  # As `fit` does.
    generated = gan(np.zeros((2, 128), "float32"), np.arange(2)).numpy()
    assert generated.mean((1, 2)).argmax(1).tolist() == [0, 2]


# Tolerances are in standard deviations. A dropped stage loses more than an added one.
@pytest.mark.parametrize(
    ("size", "channels", "tolerance"),
    [(256, 3, 0.25), (32, 1, 0.55), (64, 4, 0.05), ("96x64", 3, 0.4)],
)
def test_generator_of_another_size_starts_with_the_parents_images(
    monkeypatch, size, channels, tolerance
):
    monkeypatch.setattr(transfer, "_renormalize_generator", lambda *_: None)  # Keeps the output.
    parent, _ = inheritance.open_parent("photos")
    geometry = Geometry(size, channels, 0)
    gan = GAN(Config(**inheritance.get_architecture(parent, geometry)), geometry)
    gan.set_labels(parent.labels)
    transfer.transfer_weights(parent, None, gan, None)
    inputs = np.random.default_rng(1).standard_normal((4, 128), "float32"), np.zeros((4, 0))
    expected = csagan_tf.Model(parent).generate(*inputs)[..., :channels] / 127.5 - 1
    actual, expected = (
        tf.image.resize(x[..., :3], (32, 32), "area") for x in (gan.generator(*inputs), expected)
    )
    assert np.abs(actual - expected).mean() < tolerance * np.std(expected)


def test_base_trains_on_another_shape_with_alpha(monkeypatch):
    use_random_backbone(monkeypatch)
    monkeypatch.setattr(transfer, "_renormalize_generator", lambda *_: None)
    geometry = Geometry("50x70", 4, 2)
    images = np.random.default_rng(0).integers(0, 256, (2, *geometry.shape), np.uint8)
    gan = GAN(presets.configure(geometry, 2, spectrum_weight=1, anchor_weight=1), geometry)
    gan.adapt(images, CLASSES[:2])
    terms = gan.train_step((images, CLASSES[:2]))
    assert gan.config.init_from == "photos" and np.isfinite(list(terms.values())).all()
    assert GAN.from_config(gan.get_config()).geometry == geometry


def test_width_that_cannot_be_halved_is_rejected():
    parent = GAN(
        Config(width=3, g_attention=(), d_attention=()), Geometry(16, 1, 0)
    ).create_snapshot()
    with pytest.raises(UserError, match="can't grow from 16 to 32"):
        inheritance.get_architecture(parent, Geometry(32, 1, 0))
