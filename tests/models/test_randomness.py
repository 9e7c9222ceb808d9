import numpy as np
import scipy.stats
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.models import augment, randomness
from csagan_tf.models.batch import normalize_images
from csagan_tf.models.randomness import Stream

IMAGES = np.random.default_rng(0).uniform(-1, 1, (1, 16, 16, 3)).astype("float32")


@given(st.integers(0, 2**62), st.integers(0, 2**50), st.integers(1, 9), st.integers(1, 9))
def test_a_row_depends_only_on_its_index(seed, first, count, width):
    rows = randomness.sample_uniform(
        tf.constant(seed, tf.int64), Stream.NOISE, tf.constant(first, tf.int64), count, width
    )
    last = randomness.sample_uniform(
        tf.constant(seed, tf.int64),
        Stream.NOISE,
        tf.constant(first + count - 1, tf.int64),
        1,
        width,
    )
    np.testing.assert_array_equal(rows[-1:], last)


def test_noise_is_normal_and_differs_by_seed_and_stream():
    tables = [
        randomness.sample_normal(seed, stream, 0, 200, 128).numpy().ravel()
        for seed in (0, 1)
        for stream in Stream
    ]
    assert scipy.stats.kstest(tables[0], "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(tables) - np.eye(len(tables))).max() < 0.03


def augment_with(*numbers):
    return augment.augment_images(
        tf.constant(IMAGES), tf.constant([numbers], tf.float32), 0.5
    ).numpy()[0]


@given(st.integers(-2, 2), st.integers(-2, 2), st.floats(0, 1, width=32))
def test_gentle_augmentation_mirrors_the_edges_and_blanks_nothing(down, right, brightness):
    uniform = [0, 0, 0, brightness, 0.5, 0.5, 0.5 + down / 4, 0.5 + right / 4, 0.5, 0.5]
    actual = augment.augment_images(
        tf.constant(IMAGES), tf.constant([uniform], tf.float32), 0.5, gentle=1
    )
    padded = np.pad(IMAGES[0], [(2, 2), (2, 2), (0, 0)], "reflect")
    expected = padded[2 + down :, 2 + right :][:16, :16] + 0.4 * (brightness - 0.5)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


@given(st.integers(-4, 4), st.integers(-2, 2), st.booleans())
def test_shift_and_cutout_follow_each_side(down, right, is_gentle):
    image = np.concatenate([IMAGES[0], -IMAGES[0]])  # 16x32.
    uniform = [1, 0, 0, 0, 0, 0, 0.5 + down / 8, 0.5 + right / 4, 0.5, 0.25]
    actual = augment.augment_images(
        tf.constant(image[None]), tf.constant([uniform]), 0.5, is_gentle
    )
    padded = np.pad(image, [(4, 4), (2, 2), (0, 0)], "reflect" if is_gentle else "constant")
    expected = padded[4 + down :, 2 + right :][:32, :16]
    expected[8:24, :8] *= is_gentle
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


def test_color_jitter_keeps_alpha_and_transparent_pixels():
    rgba = np.random.default_rng(0).integers(0, 256, (1, 16, 16, 4), np.uint8)
    rgba[:, :8, :, 3], rgba[:, 8:, :, 3] = 0, 255
    images, uniform = normalize_images(rgba), tf.constant([[0, 1, 1, 0.9, 0.8, 0.2, 0, 0, 0, 0]])
    actual = augment.augment_images(images, uniform, 0.5).numpy()
    opaque = augment.augment_images(images[..., :3], uniform, 0.5).numpy()
    np.testing.assert_allclose(actual[:, :8], 0, atol=1e-6)
    np.testing.assert_allclose(actual[0, 8:], np.dstack([opaque[0, 8:], np.ones((8, 16))]), 0, 1e-6)


def test_each_augmentation_equals_numpy():
    image = IMAGES[0]
    np.testing.assert_allclose(augment_with(1, 1, 1, *[0.9] * 7), image, atol=1e-6)

    grey = image.mean(2, keepdims=True)
    vivid = (image - grey) * 1.6 + grey
    expected = (vivid - vivid.mean()) * 0.7 + vivid.mean() + 0.4
    np.testing.assert_allclose(
        augment_with(0, 1, 1, 0.9, 0.8, 0.2, 0, 0, 0, 0), expected, atol=1e-5
    )

    expected = np.pad(image[2:, :-1], [(0, 2), (1, 0), (0, 0)])
    np.testing.assert_allclose(augment_with(1, 0, 1, 0, 0, 0, 1, 0.25, 0, 0), expected, atol=1e-6)

    expected = image.copy()
    expected[4:12, :8] = 0
    np.testing.assert_allclose(augment_with(1, 1, 0, 0, 0, 0, 0, 0, 0.5, 0.25), expected, atol=1e-6)
