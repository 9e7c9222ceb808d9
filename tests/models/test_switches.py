import numpy as np
import pytest
import tensorflow as tf

from csagan_tf.config import Geometry
from csagan_tf.labels import Labels
from csagan_tf.models.batch import Batch
from csagan_tf.models.gan import Images
from csagan_tf.models.switches import Switches, estimate_separability
from tests.models.test_gan import create_gan

COUNT = 800
NAMES = ("bright", "goes_with_bright", "unseen", "always", "side=left", "side=right", "side=top")


def create_examples():
    random = np.random.default_rng(0)
    bright, unseen = random.integers(0, 2, (2, COUNT))
    sides = np.eye(3)[random.integers(0, 3, COUNT)]
    rows = np.c_[bright, bright ^ (random.random(COUNT) < 0.1), unseen, np.ones(COUNT), sides]
    images = random.normal(0, 0.1, (COUNT, 16, 16, 1))
    for k, label in enumerate((bright, *sides.T)):
        images[:, 4 * k : 4 * k + 4] += 0.5 * label[:, None, None, None]
    return images.astype("float32"), rows.astype("float32")


def apply_switches(names, images, rows, encodes=False):
    switches = Switches(len(names))
    groups = ["side" if name.startswith("side=") else "" for name in names]
    labels, _ = Labels.from_table(names, rows.astype("uint8"), np.arange(COUNT), groups)
    switches.adapt(labels, images, rows, encodes)
    batch = Batch.from_data(
        (images, rows), Geometry(16, 1, len(names)), 0, tf.zeros((), "int64"), False
    )
    return switches, switches.switch_labels(batch)


def test_label_is_separable_if_visible_and_not_explained_by_a_clearer_one():
    images, rows = create_examples()
    bright, follower, unseen, always = estimate_separability(images, rows)[:4]
    r_squared = np.corrcoef(rows[:, :2].T)[0, 1] ** 2
    assert bright > 0.95 and unseen < 0.06 and always == 0
    assert follower == pytest.approx(r_squared * (1 - r_squared), abs=0.03)


def test_every_other_example_changes_one_label_and_a_category_keeps_one_value():
    images, rows = create_examples()
    switches, batch = apply_switches(NAMES, images, rows)
    g_labels, d_labels = batch.g_labels.numpy(), batch.d_labels.numpy()
    changes = g_labels != rows
    changed = changes.any(1)
    assert not changed[::2].any() and not changes[:, 3].any()
    assert (changes[:, :4].sum(1) + changes[:, 4:].any(1) <= 1).all()
    assert (g_labels[:, 4:].sum(1) == 1).all() and changes[:, 4:].any(0).all()
    np.testing.assert_allclose(changes[1::2, :3].mean(0), switches.probabilities[:3], atol=0.06)
    np.testing.assert_array_equal(d_labels[~changed], rows[~changed])
    np.testing.assert_allclose(d_labels[changed] - rows.mean(0), 0, atol=1e-6)


def test_classes_are_not_switched_without_an_encoder():
    images, rows = create_examples()
    _, batch = apply_switches(("a", "b", "c"), images, rows[:, 4:])
    assert np.array_equal(batch.g_labels, rows[:, 4:]) and np.array_equal(
        batch.d_labels, rows[:, 4:]
    )


def test_with_an_encoder_small_classes_receive_the_examples_that_they_lack():
    rows = np.eye(4, dtype="float32")[np.repeat(range(4), [560, 200, 32, 8])]
    _, batch = apply_switches("abcd", create_examples()[0], rows, encodes=True)
    g_labels = batch.g_labels.numpy()
    gained = np.maximum(g_labels - rows, 0)[1::2].mean(0)
    np.testing.assert_allclose(gained, [0, 0, 0.25 - 0.04, 0.25 - 0.01], atol=0.05)
    assert (g_labels.sum(1) == 1).all() and np.array_equal(g_labels[::2], rows[::2])


def test_switched_example_is_scored_on_its_switch_alone():
    gan, (images, _) = create_gan(switch_weight=3.0, aux_weight=0.5, augment=0.0)
    images = images.numpy()[:2] / np.float32(127.5) - 1
    labels, g_labels = np.float32([[1, 1, 0], [1, 0, 0]]), np.float32([[1, 1, 0], [1, 0, 1]])
    batch = Batch(images, labels, g_labels, labels, 0, tf.zeros((), "int64"))
    scores, logits = map(np.asarray, gan.discriminator(images, labels))
    errors = np.logaddexp(0, logits) - g_labels * logits
    terms = gan.compute_g_losses(batch, Images(images, images, []), dict(pixels=(scores, scores)))
    expected = -scores.mean(), 0.5 * errors[0].sum() / 2 / 2, 3 * errors[1, 2] / 2
    np.testing.assert_allclose(list(terms.values()), expected, rtol=1e-5)
