import numpy as np
import pytest
import tensorflow as tf

from csagan_tf.config import Config, Geometry
from csagan_tf.errors import UserError
from csagan_tf.models import latent_encoder
from csagan_tf.pretrained.efficientnet import FEATURE_LEVELS

WIDTH = latent_encoder.POOLED_WIDTH + 3 * latent_encoder.THUMBNAIL_SIZE**2


def fit_encoder(count):
    random = np.random.default_rng(count)
    labels = np.eye(2, dtype="float32")[np.arange(count) % 2]
    features = (
        random.normal(size=(count, WIDTH)) * random.uniform(0.1, 9, WIDTH) + 5 * labels[:, :1]
    )
    layer = latent_encoder.LatentEncoder(Geometry(32, 3, 2), True)
    layer.adapt(features.astype("float32"), labels)
    return layer, features.astype("float32"), labels


@pytest.mark.parametrize("count", [20, 400])
def test_components_are_white_and_independent_of_the_labels(count):
    layer, features, labels = fit_encoder(count)
    components, rank = layer.project_features(features, labels).numpy(), min(count - 2, 128)
    expected = np.diag(np.arange(128) < rank)
    np.testing.assert_allclose(components.T @ components / count, expected, atol=1e-3)
    np.testing.assert_allclose(labels.T @ components, 0, atol=1e-2)


@pytest.mark.parametrize("count", [20, 400])
def test_training_latents_have_the_variance_of_sampling_noise(count):
    layer, features, labels = fit_encoder(count)
    features, labels = (np.tile(x, (4000 // count, 1)) for x in (features, labels))
    noise = np.random.default_rng(0).standard_normal((4000, 128), "float32")
    z = layer.compute_latents(features, labels, noise, 0.6).numpy()
    np.testing.assert_allclose(z.var(0), 1, atol=0.15)
    assert np.corrcoef(z[:, 0], noise[:, 0])[0, 1] == pytest.approx(0.6, abs=0.05)


def test_error_is_the_weighted_mean_square_over_the_fitted_components():
    layer, features, labels = fit_encoder(20)
    offsets = np.arange(128, dtype="float32")
    error = layer.compute_error(
        features, labels, layer.project_features(features, labels) + offsets
    )
    assert float(error) == pytest.approx(np.average(offsets**2, weights=layer.stds.numpy()), 1e-4)


def test_features_are_channel_means_and_a_colour_thumbnail():
    random = np.random.default_rng(0)
    images = random.uniform(-1, 1, (2, 32, 32, 1)).astype("float32")
    maps = [random.normal(size=(2, 3, 3, channels)) for _, channels in FEATURE_LEVELS.values()]
    thumbnails = images.reshape(2, 8, 4, 8, 4).mean((2, 4)).repeat(3).reshape(2, -1)
    expected = np.hstack([*(x.mean((1, 2)) for x in maps[1:]), thumbnails])
    np.testing.assert_allclose(
        latent_encoder.extract_features(tf.constant(images), maps), expected, atol=1e-5
    )


def test_encoder_without_the_pretrained_network_is_rejected():
    with pytest.raises(UserError, match="needs the pretrained network"):
        Config(encoder_weight=1)
