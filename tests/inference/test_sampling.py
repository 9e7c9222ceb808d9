import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import csagan_tf
from csagan_tf.config import Config, Geometry
from csagan_tf.inference.sampler import Sampler, UnseenConditionWarning
from csagan_tf.labels import Labels
from csagan_tf.models import Generator
from tests.support import prepare_dataset, run_command, write_image


@pytest.fixture(scope="module")
def loaded_model(trained_run):
    return csagan_tf.load(trained_run)


def test_image_depends_only_on_seed_and_index(loaded_model):
    images = loaded_model.sample("red", 70, seed=3)
    assert images.shape == (70, 16, 16, 3) and images.dtype == np.uint8
    for num in (1, 7):
        np.testing.assert_array_equal(loaded_model.sample("red", num, seed=3), images[:num])
    assert not np.array_equal(loaded_model.sample("red", 1, seed=4), images[:1])
    assert np.isin(images, (0, 255)).mean() < 0.2
    assert np.ptp(loaded_model.sample("red,is big", 4, truncation=0), axis=0).max() <= 1


def test_unspecified_labels_come_from_matching_or_nearest_rows():
    labels = Labels(
        ("a", "b", "c"), np.uint8([[1, 0, 0], [1, 0, 1], [0, 1, 1]]), np.array([10, 30, 60])
    )
    sampler = Sampler(Generator(Config(width=1, g_attention=()), Geometry(16, 1, 3)), labels)

    def get_frequencies(condition):
        batches = sampler.iterate_inputs(sampler.parse_condition(condition), 2000, 0)
        return np.concatenate([rows for _, rows in batches]).mean(0)

    np.testing.assert_allclose(get_frequencies(None), [0.4, 0.6, 0.9], atol=0.03)
    np.testing.assert_allclose(get_frequencies("a"), [1, 0, 0.75], atol=0.03)
    with pytest.warns(UnseenConditionWarning):
        np.testing.assert_allclose(get_frequencies("a,b"), [1, 1, 0.9], atol=0.03)


def test_every_output_holds_the_same_images_and_train_reads_them_back(trained_run, loaded_model):
    flags = ["sample", f"--run_dir={trained_run}", "--condition=Is_Big", "--num=9"]
    for output in ("x.npz", "x/", "x/", "x.png", "x.png"):
        run_command(*flags, f"--output={output}", "--overwrite")
    arrays, images = np.load("x.npz"), loaded_model.sample("Is_Big", 9)
    np.testing.assert_array_equal(arrays["images"], images)
    assert (
        np.abs(loaded_model.generate(arrays["z"], arrays["labels"]).astype(int) - images).max() <= 1
    )
    data = prepare_dataset("x", labels="x/labels.csv")
    assert data.labels.names == tuple(arrays["label_names"]) == loaded_model.label_names
    np.testing.assert_array_equal(data.images, images)
    np.testing.assert_array_equal(data.get_examples(slice(None))[1], arrays["labels"])
    np.testing.assert_array_equal(np.asarray(Image.open("x.png"))[-66:-2:4, 2:66:4, :3], images[6])


def test_each_condition_takes_its_own_count(trained_run, loaded_model, run_failing_command):
    flags = ["sample", f"--run_dir={trained_run}", "--condition=red", "--condition=blue"]
    run_command(*flags, "--counts=2,5", "--output=x.npz")
    expected = np.concatenate([loaded_model.sample("red", 2), loaded_model.sample("blue", 5)])
    np.testing.assert_array_equal(np.load("x.npz")["images"], expected)
    assert loaded_model.write_samples("x.svg", "red", "blue", counts=np.array([1, 2])) == 3
    for invalid in (["--counts=2"], ["--counts=2,0"], ["--counts=2,5", "--num=3"]):
        assert "count for each of 2" in run_failing_command(*flags, *invalid)


def test_unmanaged_files_are_never_replaced(trained_run, run_failing_command):
    assert "must end in" in run_failing_command(
        "sample", f"--run_dir={trained_run}", "--output=x.jpg"
    )
    before = write_image("user/photo.png").read_bytes()
    for arguments in (
        ["sample", "--output=user/photo.png"],
        ["sample", "--output=user/"],
        ["export", "--output=user"],
    ):
        assert "didn't write" in run_failing_command(*arguments, f"--run_dir={trained_run}")
    assert Path("user/photo.png").read_bytes() == before
    run_command("sample", f"--run_dir={trained_run}", "--num=1", "--output=managed/")
    shutil.copy("user/photo.png", "managed")
    assert "didn't write" in run_failing_command(
        "sample", f"--run_dir={trained_run}", "--output=managed/"
    )
