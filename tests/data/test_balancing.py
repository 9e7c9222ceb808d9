from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from csagan_tf.config import Config
from csagan_tf.data import balancing, pipeline
from csagan_tf.data.config import DataConfig
from csagan_tf.labels import Labels
from csagan_tf.models import GAN
from csagan_tf.settings import split_overrides
from csagan_tf.training import run_setup, trainer
from tests.support import prepare_dataset

CLASSES = np.repeat([0, 1, 2], [40, 10, 1])
IMAGES = np.random.default_rng(0).integers(0, 256, (51, 16, 16, 1), np.uint8)


@pytest.fixture
def imbalanced_dataset():
    np.savez("set.npz", images=IMAGES, labels=CLASSES)
    return prepare_dataset("set.npz")


def read_examples(imbalanced_dataset, first_step, step_count, **settings):
    batches = pipeline.create_dataset(
        imbalanced_dataset, Config(batch_size=2, warp=0.2, **settings), first_step
    )
    return [np.concatenate(parts) for parts in zip(*batches.take(step_count), strict=True)]


def test_an_epoch_holds_every_image_once_unchanged_and_warps_the_repeats(imbalanced_dataset):
    images, labels = read_examples(imbalanced_dataset, 0, (40 + 40 + 16) // 2, balance=1.0)
    assert labels.sum(0).tolist() == [40, 40, 16]
    assert balancing.get_oversampled_labels(imbalanced_dataset.labels, 1.0).totals.tolist() == [
        40,
        40,
        16,
    ]
    same = (images[:, None] == IMAGES).all((2, 3, 4))
    assert (same.sum(0) == 1).all() and len(np.unique(images, axis=0)) == len(images)
    np.testing.assert_array_equal(imbalanced_dataset.images, IMAGES)


def test_the_sequence_is_independent_of_first_step(imbalanced_dataset, monkeypatch):
    expected, _ = read_examples(imbalanced_dataset, 0, 80, seed=3, balance=0.7)
    monkeypatch.setattr(pipeline, "INDEX_CHUNK_SIZE", 14)
    np.testing.assert_array_equal(
        read_examples(imbalanced_dataset, 35, 45, seed=3, balance=0.7)[0], expected[70:]
    )


def test_order_without_balance_is_a_permutation(imbalanced_dataset):
    images, labels = read_examples(imbalanced_dataset, 20, 15, seed=3)
    order = np.concatenate([np.random.RandomState([3, epoch]).permutation(51) for epoch in (0, 1)])
    np.testing.assert_array_equal(images, IMAGES[order[40:70]])
    np.testing.assert_array_equal(labels.argmax(1), CLASSES[order[40:70]])


def test_attributes_are_not_balanced():
    rows = np.uint8([[1, 1], [0, 1], [0, 0]])
    assert (
        balancing.compute_repeat_counts(Labels(("a", "b"), rows, np.array([900, 9, 1])), 1.0) == 1
    ).all()


@given(st.integers(0, 999), *[st.sampled_from([16, 21])] * 2, st.sampled_from([1, 3]))
def test_a_warp_is_scipys_affine_transform(seed, height, width, channels):
    random, size = np.random.default_rng(seed), np.array([height, width])
    smooth = ndimage.gaussian_filter(random.normal(128, 200, (*size, channels)), (3, 3, 0))
    image, amounts = smooth.clip(0, 255).astype(np.uint8), random.uniform(-0.4, 0.4, (2, 3))
    matrix, centre = (np.eye(2) + amounts[:, :2])[::-1, ::-1], (size - 1) / 2
    offset = centre - matrix @ centre + amounts[::-1, 2] * size / 4
    expected = [
        ndimage.affine_transform(plane.astype(float), matrix, offset, mode="reflect")
        for plane in np.moveaxis(image, 2, 0)
    ]
    assert np.abs(balancing.apply_affine(image, amounts) - np.stack(expected, 2)).max() < 5


def test_calibration_uses_oversampled_counts_and_sampling_uses_real_counts(imbalanced_dataset):
    choices = split_overrides(dict(dataset="set.npz", width=2), DataConfig, Config)
    config = run_setup.create_run(Path("run"), *choices)[0].config
    assert config.balance and not config.warp
    trainer.adapt_gan(gan := GAN(config, imbalanced_dataset.geometry), imbalanced_dataset)
    np.testing.assert_allclose(
        gan.ema.get_calibration_labels().mean(0) * 83, [40, 30, 13], atol=0.2
    )
    assert gan.labels.totals.tolist() == [40, 10, 1]
