import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from csagan_tf.evaluation import conditions, metrics


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK_SIZE", 7)


@given(st.integers(0, 999), st.integers(8, 30), st.integers(8, 30))
def test_distances_equal_their_definitions(seed, n, m):
    random = np.random.default_rng(seed)
    real, fake = random.normal(size=(n, 4)), random.normal(0.5, 1.3, (m, 4))
    a, b = np.cov(real.T), np.cov(fake.T)
    expected = (
        np.square(real.mean(0) - fake.mean(0)).sum()
        + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b)).real
    )
    assert metrics.compute_fid(real, fake) == pytest.approx(expected)

    def compute_mean_kernel(x, y):
        return np.mean(
            [
                (p @ q / 4 + 1) ** 3
                for i, p in enumerate(x)
                for j, q in enumerate(y)
                if x is not y or i != j
            ]
        )

    assert metrics.compute_kid(real, fake) == pytest.approx(
        compute_mean_kernel(real, real)
        + compute_mean_kernel(fake, fake)
        - 2 * compute_mean_kernel(real, fake)
    )

    between = cdist(real, fake)
    inside = between < np.sort(cdist(real, real))[:, 5:6]
    recall = (between < np.sort(cdist(fake, fake))[:, 5]).any(1).mean()
    expected = dict(
        precision=inside.any(0).mean(),
        recall=recall,
        density=inside.sum() / 5 / m,
        coverage=inside.any(1).mean(),
    )
    assert metrics.compute_prdc(real, fake) == pytest.approx(expected)


@given(st.integers(0, 999), st.integers(2, 12), st.integers(2, 12))
def test_fid_with_fewer_and_more_images_than_features(seed, n, m):
    random = np.random.default_rng(seed)
    real, fake = random.normal(size=(n, 6)), random.normal(0.5, 1.3, (m, 6))
    a, b = np.cov(real.T), np.cov(fake.T)
    roots = np.sqrt(np.linalg.eigvals(a @ b).real.clip(0)).sum()
    expected = np.square(real.mean(0) - fake.mean(0)).sum() + np.trace(a + b) - 2 * roots
    assert metrics.compute_fid(real, fake) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("num", [30, 100, 3000])
def test_fid_baseline_matches_for_identical_distributions(num):
    random = np.random.default_rng(0)
    real, fake = random.normal(size=(200, 150)), random.normal(size=(num, 150))
    perfect, shifted = (
        metrics.compute_fid_baseline(real, fake),
        metrics.compute_fid_baseline(real, fake + 0.5),
    )
    assert perfect["generated_fid"] == pytest.approx(perfect["real_fid"], rel=0.08)
    assert perfect["num_scored"] + perfect["num_reference"] == 200
    assert shifted["generated_fid"] - shifted["real_fid"] == pytest.approx(150 / 4, rel=0.3)
    assert metrics.compute_fid_baseline(real[:3], fake) is None


@given(st.integers(0, 999), st.integers(8, 30), st.integers(8, 30))
def test_a_labels_coverage_counts_only_its_own_images(seed, n, m):
    random = np.random.default_rng(seed)
    real, fake = random.normal(size=(n, 3)), random.normal(size=(m, 3))
    real_labels, fake_labels = (
        random.random((n, 4)) < [0, 0.2, 0.5, 1],
        random.random((m, 4)) < [1, 0.2, 0.5, 1],
    )
    inside = cdist(real, fake) < np.sort(cdist(real, real))[:, 5:6]
    expected = [
        inside[a][:, b].any(1).mean() if a.any() else None
        for a, b in zip(real_labels.T, fake_labels.T, strict=True)
    ]
    assert metrics.compute_label_coverage(real, fake, real_labels, fake_labels) == pytest.approx(
        expected
    )
    assert expected[3] == metrics.compute_prdc(real, fake)["coverage"]


def test_fid_is_finite_for_ten_samples_and_zero_for_equal_sets():
    x, y = np.random.default_rng(0).normal(size=(2, 10, 200)).astype("float32")
    assert metrics.compute_fid(x, x) < 1e-3 < metrics.compute_fid(x, y) < np.inf


def test_attribute_that_is_never_generated_scores_chance():
    labels = np.array([[1, 1], [0, 1], [0, 0], [0, 0]])
    overall, scores = conditions.compute_accuracy(
        np.array([[-1, 1], [-1, 1], [-1, 1], [-1, -1]]), labels, is_multiclass=False
    )
    assert scores == [dict(balanced_accuracy=0.5, f1=0), dict(balanced_accuracy=0.75, f1=0.8)]
    assert overall == 0.625
