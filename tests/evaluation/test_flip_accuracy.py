import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.evaluation import attribute_flip
from csagan_tf.labels import Labels


def make_labels(names, rows, groups=()):
    return Labels.from_table(names, np.array(rows, np.uint8), np.arange(len(rows)), groups)[0]


class FakeSampler:
    """A sampler whose image is a known function of its condition."""

    def __init__(self, labels, render_images):
        self.labels, self.render_images, self.image_count = labels, render_images, 0

    def iterate_inputs(self, condition, num, seed, truncation):
        yield np.random.default_rng(seed).normal(size=(num, 128)), None

    def generate_images(self, z, condition):
        self.image_count += len(z)
        return self.render_images(z, condition)


def measure_flips(sampler, num=2000):
    return attribute_flip.compute_flip_accuracy(
        sampler, num, 2**62, 1.0, lambda images: images - 0.5
    )


def test_generator_that_uses_a_correlated_attribute_fails_the_flip():
    """It reproduces every training row, so its condition accuracy is perfect."""
    labels = make_labels(["smile", "open", "hat", "human"], [[1, 1, 0, 1], [0, 0, 1, 1]] * 9)

    def render_images(z, condition):
        smile, _, hat, human = condition.T
        return np.c_[smile, smile, hat * (z[:, 0] > 0), human]

    results = measure_flips(FakeSampler(labels, render_images))
    assert list(results) == ["smile", "open", "hat"]
    assert [results[name]["switch_accuracy"] for name in ("smile", "open")] == [1, 0]
    assert results["hat"]["switch_off"] == 1
    assert results["hat"]["switch_on"] == pytest.approx(0.5, abs=0.1)


def test_classes_are_skipped_and_many_attributes_cost_about_num_images():
    assert measure_flips(FakeSampler(make_labels(["a", "b"], np.eye(2)), None)) == {}
    rows = np.random.default_rng(0).random((50, 40)) < 0.5
    sampler = FakeSampler(make_labels([f"a{i}" for i in range(40)], rows), lambda z, rows: rows)
    assert {r["switch_accuracy"] for r in measure_flips(sampler, 1000).values()} == {1}
    assert 900 < sampler.image_count <= 1000


@given(st.integers(0, 99), st.integers(0, 4), st.integers(0, 1))
def test_flip_changes_one_attribute_or_one_category(seed, index, value):
    table = np.uint8([[1, 0, 0, 1, 0], [0, 1, 0, 0, 0], [0, 0, 1, 1, 1], [0, 1, 0, 0, 1]])
    labels = make_labels(
        ["c=red", "c=green", "c=blue", "big", "old"], table, ["c", "c", "c", "", ""]
    )
    rows = attribute_flip.sample_flipped_labels(
        labels, index, value, 20, np.random.RandomState(seed)
    )
    assert (rows[:, index] == value).all() and (rows[:, :3].sum(1) == 1).all()
    fixed = [3, 4] if index < 3 else [k for k in range(5) if k != index]
    sources = table[table[:, index] != value][:, fixed].tolist()
    assert all(row in sources for row in rows[:, fixed].tolist())
