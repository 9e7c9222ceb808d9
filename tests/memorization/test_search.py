import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from csagan_tf.data.readers import mnist
from csagan_tf.memorization import alignment, search
from csagan_tf.memorization.search import CopySearch, TrainingFeatures
from tests.support import make_smooth_images


def compute_copy_rate(samples, training, features=(None, None), is_detailed=True):
    sample_features, values = features
    indices = np.arange(len(training))
    searcher = CopySearch(training, TrainingFeatures(values, indices, is_detailed))
    return np.mean([match.is_copy for match in searcher.match_samples(samples, sample_features)])


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(search, "BLOCK_SIZE", 13)


@given(st.integers(0, 99), st.sampled_from([16, 28, 64, 100]), st.sampled_from([1, 3]), st.data())
def test_shifted_recoloured_mirrored_copy_is_traced_to_its_source(seed, size, channels, data):
    training, max_shift = make_smooth_images(seed, 14, size, channels), size // 9
    shift = data.draw(st.tuples(*[st.integers(-max_shift, max_shift)] * 2))
    mixing = np.random.default_rng(seed).dirichlet(np.ones(channels), channels).T * 0.7
    copies = (np.roll(training[[3, 13]], shift, (1, 2)) @ mixing + 50).astype(np.uint8)
    copies[1] = copies[1, :, ::-1]
    matches = CopySearch(training).match_samples(copies)
    assert [match.source for match in matches if match.is_copy] == [3, 13]


@given(st.integers(0, 99), st.sampled_from([(48, 24), (16, 64), (64, 96)]), st.data())
@settings(max_examples=8)
def test_shifted_copy_of_another_shape_is_traced_whatever_its_invisible_colors(seed, shape, data):
    height, width = shape
    training = make_smooth_images(seed, 14, max(shape), 4)[:, :height, :width]
    training[..., 3] = 255 * (training[..., 3] > 100)
    shift = [data.draw(st.integers(-(side // 9), side // 9)) for side in shape]
    copies = np.roll(training[[3, 13]], shift, (1, 2))
    copies[..., :3] ^= 255 - copies[..., 3:]
    matches = CopySearch(training).match_samples(copies)
    assert [match.source for match in matches if match.is_copy] == [3, 13]


def test_new_and_blank_images_are_not_copies():
    images = make_smooth_images(0, 100, 32)
    images[:3] = np.uint8([0, 128, 255])[:, None, None, None]
    images[-2:] = np.uint8([60, 128])[:, None, None, None]
    assert compute_copy_rate(images[:50], images[50:]) == 0
    with np.load(mnist.SMALL) as file:
        digits, labels = file["images"].reshape(-1, 28, 28, 1), file["labels"]
    assert compute_copy_rate(digits[:300], digits[300:1300]) < 0.005
    ones = digits[100:][labels[100:] == 1][:150]
    for start in (0, 20, 40):  # With few examples, a new 1 is far nearer to one than to the next.
        assert compute_copy_rate(ones, digits[start : start + 20]) < 0.01


@pytest.mark.parametrize(("repeat_count", "expected"), [(1, 1), (3, 1), (4, 0)])
def test_few_duplicates_count_as_one_image_and_many_as_a_mode(repeat_count, expected):
    images = make_smooth_images(0, 5, 16)
    training = np.concatenate([images[:, :, :: (-1) ** index] for index in range(repeat_count)])
    noisy = images + np.random.default_rng(0).integers(0, 8, images.shape, np.uint8)
    assert compute_copy_rate(noisy, training) == expected
    assert compute_copy_rate(images, training) == 1


def test_features_reveal_an_enlarged_copy_only_if_the_pixels_agree():
    training, values = make_smooth_images(0, 30, 32), np.random.default_rng(1).normal(size=(30, 16))
    enlarged = ndimage.zoom(training[:10], (1, 1.25, 1.25, 1), order=1)[:, 4:36, 4:36]
    features = values[:10], values
    assert compute_copy_rate(enlarged, training) < 0.5
    assert compute_copy_rate(enlarged, training, features) > 0.8
    assert compute_copy_rate(enlarged, training, features, is_detailed=False) < 0.5
    assert compute_copy_rate(make_smooth_images(1, 10, 32), training, features) < 0.3


def test_the_aligned_distance_equals_a_least_squares_fit_at_every_shift():
    sample, *others = make_smooth_images(0, 4, 16)
    grey, expected = sample.mean(2), []
    for other in others:
        basis = np.c_[other[2:14, 2:14].reshape(-1, 3), np.ones(144)]
        windows = [
            view[y : y + 12, x : x + 12].ravel()
            for view in (grey, grey[:, ::-1])
            for y, x in np.ndindex(5, 5)
        ]
        errors = (np.linalg.lstsq(basis, window)[1][0] / 144 for window in windows)
        expected.append(min((e + 4) / (w.var() + 4) for e, w in zip(errors, windows, strict=True)))
    actual = alignment.compute_aligned_distances(sample, np.stack(others))
    np.testing.assert_allclose(actual, np.sqrt(expected), rtol=1e-3)
