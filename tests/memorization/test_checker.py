"""The check of training and export, on generators that are plain functions."""

import itertools

import numpy as np
import pytest
from PIL import Image, ImageDraw

from csagan_tf.memorization import checker
from csagan_tf.memorization.checker import CopyChecker
from tests.support import make_smooth_images, prepare_dataset


def prepare_arrays(images, labels):
    np.savez("data.npz", images=images, **{} if labels is None else dict(labels=labels))
    return prepare_dataset("data.npz")


def add_noise(images, seed=0):
    noise = np.random.default_rng(seed).normal(0, 3, images.shape)
    return (images + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("copy_fraction", "expected"), [(0, []), (0.08, ["2"])])
def test_copies_of_a_small_class_are_found_in_a_subsampled_set(
    monkeypatch, copy_fraction, expected
):
    def generate_images(z, labels):
        images = make_smooth_images(1 + len(z), len(z), 16)
        is_copy = (labels[:, 2] == 1) & (np.random.default_rng(0).random(len(z)) < copy_fraction)
        images[is_copy] = add_noise(training[-1 - np.arange(is_copy.sum()) % 2])
        return images

    monkeypatch.setattr(checker, "MAX_CACHED_IMAGES", 100)
    training = make_smooth_images(0, 1010, 16)
    data = prepare_arrays(training, np.repeat([0, 1, 2], [500, 500, 10]))
    check = CopyChecker(data, is_conditional=True).check_generator(generate_images, step=7)
    assert (check.step, check.memorized, list(check.label_shares)) == (7, bool(expected), expected)
    assert check.copied_share < 0.02 + copy_fraction / 3


@pytest.mark.parametrize("labels", [None, np.arange(24) % 3])
def test_unconditional_generator_is_checked(labels):
    def generate_images(z, condition):
        assert condition.shape == (len(z), 0)
        return add_noise(training[np.arange(len(z)) % 24])

    training = make_smooth_images(0, 24, 16)
    data = prepare_arrays(training, labels)
    assert CopyChecker(data, is_conditional=False).check_generator(generate_images, 0).memorized


def make_discs(random, count):
    images = [Image.new("RGB", (24, 24)) for _ in range(count)]
    for image in images:
        colour = tuple(random.integers(60, 256, 3).tolist())
        ImageDraw.Draw(image).circle(random.integers(9, 15, 2), random.integers(2, 10), colour)
    return np.stack(images)


def make_flat_colours(random, count):
    return np.tile(random.integers(0, 4, (count, 1, 1, 3), np.uint8) * 80, (1, 16, 16, 1))


def make_video_frames(random, count):
    scenes = itertools.islice(itertools.cycle(make_smooth_images(0, 3, 16)), count)
    frames = [np.roll(scene, random.integers(-1, 2, 2), (0, 1)) for scene in scenes]
    return add_noise(np.stack(frames), random.integers(1000))


@pytest.mark.parametrize("make_images", [make_discs, make_flat_colours, make_video_frames])
@pytest.mark.parametrize("count", [16, 200])
def test_perfect_generator_of_simple_data_is_not_memorized(make_images, count):
    random = np.random.default_rng(0)
    data = prepare_arrays(make_images(random, count), np.arange(count) % 2)
    check = CopyChecker(data, True).check_generator(lambda z, _: make_images(random, len(z)), 0)
    assert not check.memorized
