"""What `fast` adds for photos: the projected discriminator and the anchors."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import csagan_tf
from csagan_tf.config import Config, Geometry
from csagan_tf.models import Generator
from csagan_tf.models.batch import Batch
from csagan_tf.models.thumbnail_encoder import ThumbnailEncoder
from csagan_tf.models.whitening import make_thumbnails
from csagan_tf.pretrained import efficientnet, hub
from csagan_tf.pretrained.efficientnet import EfficientNet
from csagan_tf.runs import checkpoints
from csagan_tf.training.logs import monitor
from tests.models.test_gan import create_gan, run_steps
from tests.support import assert_same_state, use_random_backbone

RANDOM = np.random.default_rng(0)
PHOTOS, CLASSES = RANDOM.integers(0, 256, (10, 48, 48), np.uint8), np.arange(10) % 2
SMALL = dict(width=2, batch_size=4, critic_size=32, verbose=False)


def raise_unavailable(*_):
    raise hub.WeightsUnavailableError("There is no network.")


def test_the_networks_maps_equal_timms():
    try:
        network = EfficientNet(hub.EFFICIENTNET_WEIGHTS.load_arrays())
    except hub.WeightsUnavailableError as error:
        pytest.skip(str(error))
    image = (np.arange(48 * 48 * 3) * 7 % 256).astype(np.float32).reshape(1, 48, 48, 3) / 127.5 - 1
    # From timm 1.1.0: create_model("efficientnet_lite0.ra_in1k", True, features_only=True).
    from_timm = [[9.73, 7.924], [4.725, -7.147], [-4.642, -12.195], [-0.65, 5.11]]
    maps = network(tf.constant(image), 48)
    np.testing.assert_allclose([x[0, 1, 0, :2] for x in maps], from_timm, atol=5e-3)


def test_backbone_resize_and_thumbnails_follow_each_side():
    images = tf.random.stateless_normal([2, 32, 48, 3], [0, 0])
    expected = tf.image.resize(images, (48, 72), antialias=True)
    np.testing.assert_allclose(efficientnet._resize_images(images, 48), expected, atol=1e-5)
    expected = tf.image.resize(images, (8, 8), "area")
    np.testing.assert_allclose(make_thumbnails(images, 8), expected, atol=1e-5)


def test_photo_preset_resumes_exactly_and_samples_without_the_network(monkeypatch):
    monkeypatch.setattr(monitor, "EXAMPLE_COUNT", 32)
    use_random_backbone(monkeypatch)
    csagan_tf.train(PHOTOS, CLASSES, run_dir="unbroken", steps=3, **SMALL)
    csagan_tf.train(PHOTOS, CLASSES, run_dir="broken", steps=1, **SMALL)
    model = csagan_tf.train(run_dir="broken", steps=3)
    assert_same_state("broken", "unbroken")
    state = checkpoints.load_state(model.run_dir)
    assert state["d_optimizer/head32.kernel.v"].any() and state["anchors/encoder"].any()

    monkeypatch.setattr(hub.Weights, "load_arrays", raise_unavailable)
    np.testing.assert_array_equal(csagan_tf.load("unbroken").sample(), model.sample())
    with pytest.raises(hub.WeightsUnavailableError):  # A run never changes its settings.
        csagan_tf.train(run_dir="broken", steps=4)


def test_a_new_run_without_the_network_stops_and_names_the_offline_flag(monkeypatch):
    monkeypatch.setattr(hub.Weights, "load_arrays", raise_unavailable)
    with pytest.raises(hub.WeightsUnavailableError, match="critic_weight=0 trains without it"):
        csagan_tf.train(PHOTOS, CLASSES, run_dir="run", steps=1, **SMALL)
    assert not Path("run").exists()


def test_projected_discriminator_alone_moves_the_generator_and_tracks_float32_in_float16(
    monkeypatch,
):
    use_random_backbone(monkeypatch)
    settings = dict(critic_weight=1.0, critic_size=32, pixel_weight=0.0, anchor_weight=0.0)
    settings |= dict(encoder_weight=1, critic_aux_weight=1, latent_map=True, freeze_norm=True)
    settings |= dict(spectrum_weight=1, saturation_weight=1)  # As after the base.
    (gan, batch), (half, _) = (
        create_gan(precision=p, **settings) for p in ("float32", "mixed_float16")
    )
    gan.adapt(*batch)
    half.adapt(*batch)
    before = gan.generator.to_image.kernel.numpy()
    assert run_steps(half, batch, 1, jit_compile=True)[0] == pytest.approx(
        run_steps(gan, batch, 1)[0], abs=0.1
    )
    assert not gan.d_optimizer.moments[0][1].numpy().any()  # The pixel discriminator is skipped.
    assert not np.array_equal(before, gan.generator.to_image.kernel.numpy())


@pytest.mark.parametrize("count", [20, 400])
def test_encodings_are_white_and_independent_of_the_labels(count):
    labels = np.eye(2, dtype="float32")[np.arange(count) % 2]
    images = RANDOM.uniform(-0.5, 0.5, (count, 32, 32, 1)) + 0.4 * labels[:, :1, None, None]
    images, anchors = (
        tf.constant(images, tf.float32),
        ThumbnailEncoder(Geometry(32, 1, 2), True),
    )
    anchors.adapt(images, tf.constant(labels))
    thumbnails = images.numpy().reshape(count, 16, 2, 16, 2).mean((2, 4)).reshape(count, -1)
    encodings = np.c_[thumbnails, labels, np.ones(count)] @ anchors.kernel.numpy()
    rank = min(count - 2, 128)
    np.testing.assert_allclose(
        encodings.T @ encodings / count, np.diag(np.arange(128) < rank), atol=1e-3
    )
    np.testing.assert_allclose(labels.T @ encodings, 0, atol=1e-2)

    batch = Batch(images[:8], *[tf.constant(labels[:8])] * 3, 0, tf.constant(3, tf.int64))
    z = RANDOM.normal(size=(8, 128)).astype("float32")
    latents = anchors.substitute_latents(z, batch).numpy()
    assert (latents != z).any(1).tolist() == [True, False, False, False] * 2
    assert np.corrcoef(latents[4, :rank], encodings[4, :rank])[0, 1] > 0.999
    distance = anchors.compute_error(tf.zeros_like(images[:8]), batch)
    assert float(distance) == pytest.approx(np.abs(thumbnails[[0, 4]]).mean(), rel=1e-4)


def test_headroom_reaches_pure_white_with_a_gradient_left():
    generator = Generator(Config(width=1, g_attention=(), headroom=0.1), Geometry(16, 1, 0))
    generator.to_image.set_weights([0 * generator.to_image.kernel, np.float32([1.6])])
    inputs = tf.zeros([2, 128]), tf.zeros([2, 0])
    assert np.all(generator(*inputs) == 1)
    np.testing.assert_allclose(generator(*inputs, training=True), 1.1 * np.tanh(1.6), rtol=1e-5)
