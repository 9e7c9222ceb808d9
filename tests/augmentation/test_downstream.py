import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
from PIL import Image

from csagan_tf.augmentation import classifier, downstream, intervals
from csagan_tf.augmentation.intervals import Stratum
from csagan_tf.augmentation.options import DownstreamOptions
from csagan_tf.augmentation.targets import Target
from csagan_tf.augmentation.unseen_images import load_test_images
from csagan_tf.data.config import DataConfig
from csagan_tf.data.holdout import select_held_out
from tests.support import make_smooth_images, prepare_dataset, run_command


def test_intervals_cover_the_true_recall():
    """Seeds and images both shift the chance of a hit, around a mean of 0.6."""
    random, strata = (
        np.random.default_rng(0),
        [Stratum(np.arange(15), 0), Stratum(np.arange(15, 200), 0)],
    )
    scores = []
    for _ in range(400):
        chances = 0.6 + random.uniform(-0.1, 0.1, (3, 1, 1)) + random.uniform(-0.3, 0.3, (200, 1))
        scores.append(intervals.estimate_recall(random.random((3, 200, 1)) < chances, strata))
    assert np.mean([score["low"] < 0.6 < score["high"] for score in scores]) > 0.94
    assert np.mean([score["high"] - score["low"] for score in scores]) < 0.5
    assert np.mean([score["mean"] for score in scores]) == pytest.approx(0.6, abs=0.01)
    assert intervals.estimate_recall(np.zeros((2, 15, 1)), strata[:1])["high"] > 0.1
    np.testing.assert_allclose(
        intervals.T_QUANTILES, scipy.stats.t.ppf(0.975, range(1, 10)), atol=1e-3
    )


@pytest.mark.parametrize("hit_count, verdict", [(90, "better"), (62, "no_better"), (40, "worse")])
def test_verdict_compares_with_the_best_control(hit_count, verdict):
    def make_hits(rare_hit_count):
        return np.tile(np.arange(1100) < 1000 + rare_hit_count, (3, 1))[..., None].astype(np.int8)

    counts = dict(real=10, oversampled=60, oversampled_transformed=50, real_and_samples=hit_count)
    targets = [Target("common", 0, 1, 90, 90), Target("rare", 1, 1, 9, 90)]
    hits, rows = (
        {name: make_hits(n) for name, n in counts.items()},
        np.eye(2).repeat([1000, 100], 0),
    )
    record = downstream.summarize_hits(hits, rows, targets, targets[1:], is_multiclass=True)
    assert (record["verdict"], record["margins"]["rare_recall"]["control"]) == (
        verdict,
        "oversampled",
    )
    assert record["margins"]["rare_recall"]["mean"] == pytest.approx((hit_count - 60) / 100)
    assert record["training_sets"]["real"]["balanced_accuracy"]["mean"] == pytest.approx(0.55)


@pytest.mark.parametrize("mirror", [False, True])
def test_transforms_stay_in_range_and_mirror_only_on_request(mirror):
    images = np.zeros((200, 61, 41, 1), np.uint8)
    images[:, 29:32, 29:32] = 255  # Ten pixels right of the center.
    moved = classifier.transform_images(images, np.random.RandomState(0), mirror).numpy()[..., 0]
    y, x = (
        (moved * grid).sum((1, 2)) / moved.sum((1, 2)) - grid.mean()
        for grid in np.indices((61, 41))
    )
    assert abs(x).min() > 3 and abs(x).max() < 17 and 4 < abs(y).max() < 11
    assert np.mean(x < 0) == pytest.approx(0.5 * mirror, abs=0.1)


@pytest.mark.usefixtures("_accept_all_samples")
def test_command_scores_only_unseen_images(trained_run, shapes_dir, run_failing_command, capsys):
    flags = ["evaluate", f"--run_dir={trained_run}", "--downstream"]
    assert "--test_dataset" in run_failing_command(*flags)
    assert "--num has no effect with" in run_failing_command(*flags, "--num=9")
    assert "--per_class has no effect without" in run_failing_command(*flags[:2], "--per_class=9")
    test = shutil.copytree(shapes_dir, Path("unseen"))
    flags += [f"--test_dataset={test}/images", "--classifier_seeds=2", "--classifier_steps=25"]
    assert "must have the run's labels" in run_failing_command(*flags)
    flags += [f"--test_labels={test}/labels.csv"]
    assert "48 of the 48 test images are training images" in run_failing_command(*flags)

    for path in sorted(test.glob("images/*"))[:36]:
        Image.open(path).transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(path)
    run_command(*flags, "--output=scores.json")
    record, printed = json.loads(Path("scores.json").read_text()), capsys.readouterr().out
    assert 30 <= record["num_test"] <= 36 and record["rare_labels"] == ["Is_Big"]
    assert "are training images of the GAN" in printed and "recall of Is_Big (12)" in printed
    accuracies = {k: v["balanced_accuracy"]["mean"] for k, v in record["training_sets"].items()}
    assert len(accuracies) == 5 and accuracies["real"] > 0.7 > accuracies["samples_only"]


def test_holdout_is_the_default_test_set_without_duplicates_of_training_images():
    images, classes = make_smooth_images(0, 40, 16), np.arange(40) % 2
    np.savez("data.npz", images=images, labels=classes)
    whole = prepare_dataset("data.npz")
    is_held_out = select_held_out(whole.labels, whole.rows, 0.2)
    duplicate, *unseen = np.flatnonzero(is_held_out)
    images[duplicate] = images[~is_held_out][0, :, ::-1]
    np.savez("data.npz", images=images, labels=classes)
    config = DataConfig(dataset="data.npz", holdout=0.2)
    inputs = SimpleNamespace(config=config, real=prepare_dataset("data.npz", holdout=0.2))
    test = load_test_images(inputs, DownstreamOptions())
    np.testing.assert_array_equal(test.images, images[unseen])
    assert (
        test.rows.argmax(1).tolist() == classes[unseen].tolist() and "1 of the 8" in test.notes[0]
    )
