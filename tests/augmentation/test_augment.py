"""`augment` with a generator whose samples are known, so that each can be traced."""

import json
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pyarrow.json
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import csagan_tf
from csagan_tf.augmentation import sample_filter
from csagan_tf.augmentation.downstream import oversample_indices
from csagan_tf.augmentation.options import TopUpOptions
from csagan_tf.augmentation.targets import list_targets
from csagan_tf.augmentation.top_up import TopUp
from csagan_tf.errors import UserError
from csagan_tf.evaluation import features
from csagan_tf.inference import image_directory
from csagan_tf.labels import Labels
from csagan_tf.options import LatentOptions
from csagan_tf.utils import outputs
from tests.support import make_smooth_images, prepare_dataset, run_command, write_image


def make_tinted_images(seed, classes):
    """The class is the channel that is brighter."""
    tints = 70 * np.eye(3, dtype=np.uint8)[classes][:, None, None]
    return make_smooth_images(seed, len(classes), 16) // 2 + 40 + tints


def make_labels(names, rows, groups=()):
    return Labels.from_table(names, np.array(rows, np.uint8), np.arange(len(rows)), groups)[0]


class PlantingSampler:
    """Cycles through `kinds` of samples, and records the valid ones."""

    batch_size = 8

    def __init__(self, real, kinds):
        self._real, self._kinds, self.valid = real, kinds, set()

    def iterate_inputs(self, condition, num, seed, truncation, size):
        for start in range(0, num, size):
            yield np.arange(start, start + size), np.tile(condition, (size, 1))

    def generate_images(self, z, rows):
        return np.stack(list(map(self._generate_image, z, rows.argmax(1), strict=True)))

    def _generate_image(self, number, label):
        images, labels = self._real.get_examples(slice(None))
        source = images[labels[:, label] == 1][number % 3]
        candidates = dict(
            valid=make_tinted_images(100 + number, [label])[0],
            exact=source,
            shifted=np.roll(source[:, ::-1], 1, 0),
            mislabelled=make_tinted_images(100 + number, [(label + 1 + number % 2) % 3])[0],
            noise=np.random.default_rng(number).integers(0, 256, source.shape, np.uint8),
            blank=np.broadcast_to(source.mean((0, 1)).astype(np.uint8), source.shape),
            dark=make_tinted_images(100 + number, [label])[0] - 60,
        )
        self.valid.add(candidates["valid"].tobytes())
        return candidates[self._kinds[number % len(self._kinds)]]


@pytest.fixture
def create_top_up(monkeypatch):
    """The features are the mean colours of the quadrants."""

    def pool_quadrants(images):
        return tf.reshape(tf.nn.avg_pool2d(tf.cast(images, tf.float32), 8, 8, "VALID"), [-1, 12])

    def create_with_kinds(*kinds):
        sampler, targets = PlantingSampler(real, kinds), list_targets(real.labels)
        return sampler, TopUp(sampler, real, targets, TopUpOptions(), LatentOptions())

    extractor = features.FeatureExtractor("quadrants", "", pool_quadrants, is_detailed=False)
    monkeypatch.setattr(features, "load_extractor", lambda *_: extractor)
    classes = np.repeat([0, 1, 2], [30, 20, 10])
    np.savez("real.npz", images=make_tinted_images(0, classes), labels=classes)
    real = prepare_dataset("real.npz")
    return create_with_kinds


def test_planted_copies_mislabelled_samples_and_outliers_are_rejected(create_top_up):
    kinds = "exact", "shifted", "mislabelled", "noise", "blank", "dark", "valid"
    sampler, top_up = create_top_up(*kinds)
    top_up.add_samples()
    images, labels = top_up.get_examples(np.arange(90))
    assert labels.sum(0).tolist() == [30, 30, 30] and len(top_up.rows) == 90
    assert {image.tobytes() for image in images[60:]} <= sampler.valid
    assert (images.mean((1, 2)).argmax(1) == labels.argmax(1)).all()
    assert top_up.summarize_labels() == {
        name: dict(
            real=30 - n, generated=n, rejected=dict(copy=2 * n, outlier=3 * n, wrong_label=n)
        )
        for name, n in {"0": 0, "1": 10, "2": 20}.items()
    }
    top_up.add_samples(first_index=60)
    assert top_up.rows[60:].sum(0).tolist() == [30, 30, 30]
    np.testing.assert_array_equal(top_up.get_examples(np.arange(90))[0], images)
    top_up.close()


@pytest.mark.parametrize("kind, remedy", [("exact", "checkpoint"), ("mislabelled", "Train longer")])
def test_label_that_cannot_be_filled_is_an_error(create_top_up, kind, remedy):
    _, top_up = create_top_up(kind)
    with pytest.raises(UserError, match=f"'2' can't be filled: 0 of its 264 .*{remedy}"):
        top_up.add_samples()
    top_up.close()


@given(st.integers(0, 999), st.integers(2, 9))
def test_label_boundary_equals_explicit_leave_one_out(seed, count):
    random = np.random.default_rng(seed)
    members, others, samples = (
        random.normal(m, 1, (n, 4)) for m, n in [(1, count), (0, 3), (0, 50)]
    )
    expected = np.zeros(50, bool)
    for other in others:
        positions = [
            (member - other) @ (np.delete(members, index, 0).mean(0) - other)
            for index, member in enumerate(members)
        ]
        expected |= (samples - other) @ (members.mean(0) - other) < max(np.median(positions), 0) / 2
    assert (sample_filter.find_mismatches(samples, members, others) == expected).all()


def test_targets_of_categories_and_attributes():
    rows = [[1, 0, 1, 0, 0]] * 7 + [[0, 1, 1, 0, 0], [0, 1, 0, 1, 0], [1, 0, 0, 0, 0]]
    labels = make_labels(["c=a", "c=b", "common", "rare", "absent"], rows, ["c", "c", "", "", ""])
    counts = {target.name: (target.real_count, target.count) for target in list_targets(labels)}
    assert counts == {"c=a": (8, 8), "c=b": (2, 8), "common": (8, 2), "rare": (1, 8)}
    single = list_targets(make_labels(["intact"], [[1], [1], [1], [0]]))
    assert [(t.name, t.real_count, t.count) for t in single] == [
        ("intact", 3, 3),
        ("intact=0", 1, 3),
    ]


@given(st.lists(st.integers(0, 3), min_size=2), st.none() | st.integers(1, 20))
def test_oversampling_repeats_each_class_evenly_up_to_its_target(classes, per_class):
    rows = np.eye(4, dtype=np.uint8)[classes]
    indices = oversample_indices(rows, list_targets(make_labels("abcd", rows), per_class))
    totals, repeats = rows.sum(0, int), np.bincount(indices)
    expected = np.maximum(totals, per_class or totals.max()) * (totals > 0)
    assert rows[indices].sum(0).tolist() == expected.tolist() and repeats.min() >= 1
    assert all(np.ptp(repeats[rows[:, index] == 1]) <= 1 for index in set(classes))


@pytest.mark.parametrize("names", [("007", "NA", "cat"), ("=1+1", "a/b", "aux")])
def test_classes_load_in_keras_and_keep_their_names(names):
    labels, classes = make_labels(names, np.eye(3)), [2, 0, 1, 1]
    examples = [(np.full((16, 16, 3), k, np.uint8), np.eye(3)[k], k == 1) for k in classes]
    directories = image_directory.list_class_directories(labels)
    with outputs.create_directory_atomic(Path("out"), "samples") as directory:
        image_directory.write_examples(directory, labels, directories, examples)
    dataset = keras.utils.image_dataset_from_directory("out", image_size=(16, 16), verbose=False)
    images, targets = next(dataset.as_numpy_iterator())
    assert dataset.class_names == directories and sorted(targets) == sorted(classes)
    assert (images[:, 0, 0, 0] == targets).all()
    table = pyarrow.json.read_json("out/metadata.jsonl").to_pydict()  # As `datasets` reads it.
    assert table["label"] == [names[k] for k in classes]
    assert table["generated"] == [False, False, True, True]
    assert sorted(prepare_dataset("out").labels.names) == sorted(names)


def test_attribute_names_do_not_replace_reserved_columns():
    labels = make_labels(["generated", "generated_ x", "scan_file_name"], [[1, 1, 0], [0, 0, 0]])
    image_directory.write_examples(
        Path(), labels, [], [(np.zeros((4, 4, 1), "u1"), np.r_[1, 1, 0], False)]
    )
    assert json.loads(Path("metadata.jsonl").read_text()) == {
        "file_name": "000000.png",
        "generated_": 1,
        "generated_ x": 1,
        "scan_file_name_": 0,
        "generated": False,
    }


@pytest.mark.usefixtures("_accept_all_samples")
def test_directory_and_npz_hold_the_same_balanced_set(
    trained_run, shapes_dir, run_failing_command, capsys
):
    record = csagan_tf.augment(csagan_tf.load(trained_run), "set.npz", per_class=20)
    run_command("augment", f"--run_dir={trained_run}", "--per_class=20")
    assert re.search(r"^Is_Big +12 +\d+ +0 +0 +0$", capsys.readouterr().out, re.M)
    arrays = np.load("set.npz")
    assert arrays["generated"].tolist() == [False] * 48 + [True] * record["num_generated"]
    assert arrays["labels"].sum(0).min() == 20 and record["num_generated"] < 20
    for output in ("balanced", "set.npz"):
        data = prepare_dataset(output)
        assert data.labels.names == tuple(arrays["label_names"])
        np.testing.assert_array_equal(data.images, arrays["images"])
        np.testing.assert_array_equal(data.get_examples(slice(None))[1], arrays["labels"])
    rows = tf.data.experimental.make_csv_dataset(
        "balanced/labels.csv", 99, num_epochs=1, shuffle=False
    )
    row = next(iter(rows))
    image = tf.io.decode_png(tf.io.read_file("balanced/" + row["file"][-1]))
    np.testing.assert_array_equal(image, arrays["images"][-1])
    np.testing.assert_array_equal(row["Is_Big"], arrays["labels"][:, -1])

    assert "--overwrite" in run_failing_command("augment", f"--run_dir={trained_run}")
    assert "--run_dir" in run_failing_command("augment", "--weights=digits")
    assert "input" in run_failing_command(
        "augment", f"--run_dir={trained_run}", f"--output={shapes_dir}", "--overwrite"
    )
    shutil.copytree(shapes_dir / "images", "other")
    write_image("other/00.png")
    assert "not those" in run_failing_command(
        "augment", f"--run_dir={trained_run}", "--dataset=other"
    )
