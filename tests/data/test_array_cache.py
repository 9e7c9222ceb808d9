import contextlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from csagan_tf.config import Config
from csagan_tf.data import array_cache
from csagan_tf.data.config import DataConfig
from csagan_tf.data.readers import sources
from csagan_tf.errors import UserError
from csagan_tf.settings import Overrides
from csagan_tf.training import run_setup
from csagan_tf.utils import cache_store
from tests.support import prepare_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3), np.uint8)


@pytest.mark.parametrize(
    "arrays",
    [
        dict(images=IMAGES[..., 0]),
        dict(images=np.asfortranarray(IMAGES), labels=[0, 1, 2] * 2),
        dict(images=list(IMAGES), labels=["cat", "dog"] * 3),
        dict(images=IMAGES, labels=np.eye(6, 2), label_names=["hat", "smile"]),
    ],
)
def test_arrays_read_as_the_same_npz_does(arrays):
    np.savez("mine.npz", **arrays)
    path = array_cache.cache_arrays(**arrays)
    actual, expected = prepare_dataset(path), prepare_dataset("mine.npz")
    assert (actual.digest, actual.labels.names) == (expected.digest, expected.labels.names)
    np.testing.assert_array_equal(actual.images, expected.images)
    assert array_cache.is_cached_array_path(path) and not array_cache.is_cached_array_path(
        "mine.npz"
    )
    assert sources.get_short_name(path) == "arrays"


def test_arrays_are_stored_once_under_a_name_from_their_content():
    path = array_cache.cache_arrays(IMAGES, np.array(["a", "b"] * 3, object))
    written = os.stat(path).st_ino
    assert array_cache.cache_arrays(np.asfortranarray(IMAGES), ["a", "b"] * 3) == path
    assert os.stat(path).st_ino == written
    assert array_cache.cache_arrays(IMAGES, ["b", "a"] * 3) != path
    assert array_cache.cache_arrays(IMAGES[::-1], ["a", "b"] * 3) != path


def prepare_arrays(images, labels=None, label_names=None, **settings):
    return prepare_dataset(
        array_cache.cache_arrays(images, labels, label_names=label_names), **settings
    )


def get_label_texts(data):
    return [data.labels.format_labels(row) for row in data.get_examples(slice(None))[1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES / 255,), "`images` must be uint8"),
        ((IMAGES[0],), r"one image is \[1,H,W,C\]"),
        (([IMAGES[0], IMAGES[0, :8]],), "`images` must be one array"),
        ((IMAGES, [0, 1]), r"`labels` must be .* Received: int64 \(2,\)"),
        ((IMAGES, None, ["a"]), "goes with `labels`"),
        ((IMAGES, [0, 5] * 3, ["a", "b"]), "from 0 to 1"),
        ((IMAGES, ["x", "y"] * 3, ["a", "b"]), "names in `label_names`"),
    ],
)
def test_errors_name_the_arguments(arguments, message):
    with pytest.raises(UserError, match=message) as error:
        prepare_arrays(*arguments)
    assert ".npz" not in str(error.value)


@pytest.mark.parametrize("missing", [float("nan"), "", None])
@pytest.mark.parametrize("classes", [["a", "b"], [3, 7]])
def test_a_missing_label_is_not_a_class(classes, missing):
    labels = np.array([*classes, missing] * 2, object)
    with pytest.raises(UserError, match=r"(?s)image 2.*image 5.*empty_cells='skip'"):
        prepare_arrays(IMAGES, labels)
    data = prepare_arrays(IMAGES, labels, empty_cells="skip")
    assert get_label_texts(data) == list(map(str, classes)) * 2
    np.testing.assert_array_equal(data.images, IMAGES[[0, 1, 3, 4]])


def test_label_names_apply_to_numbers_given_as_text():
    data = prepare_arrays(IMAGES, ["1", "0"] * 3, ["dog", "cat"])
    assert get_label_texts(data) == ["cat", "dog"] * 3


class FakeDataFrame(dict):
    @property
    def columns(self):
        return list(self)


def test_a_data_frame_is_read_as_a_table():
    frame = FakeDataFrame(hue=["red", "blue"] * 3, hat=[True, False, False] * 2)
    frame["split"] = ["train"] * 5 + ["test"]
    with pytest.raises(UserError, match=r"label_columns=\('hue',\)"):
        prepare_arrays(IMAGES, frame)
    data = prepare_arrays(IMAGES, frame, label_columns="hue,hat")
    assert data.labels.names == ("hue=blue", "hue=red", "hat") and len(data.images) == 5
    assert data.labels.groups == ("hue", "hue", "")


def test_pil_images_are_read_as_their_files_are():
    exif = Image.Exif()
    exif[0x0112] = 6
    Path("data").mkdir()
    photo = Image.fromarray(IMAGES[0])
    photo.quantize(16).save("data/0.png", transparency=3)
    photo.resize((40, 20)).save("data/1.png", exif=exif)
    photo.convert("CMYK").save("data/2.tif")
    Image.fromarray(IMAGES[1, ..., 0].astype(np.uint16) * 16).save("data/3.png")
    with contextlib.ExitStack() as stack:
        images = [stack.enter_context(Image.open(p)) for p in sorted(Path("data").iterdir())]
        actual, expected = prepare_arrays(images), prepare_dataset("data")
    np.testing.assert_array_equal(actual.images, expected.images)
    assert actual.preprocessing == expected.preprocessing


def test_arrays_stay_in_the_cache_while_their_run_exists(monkeypatch):
    monkeypatch.setenv("CSAGAN_CACHE", os.path.abspath("cache"))
    monkeypatch.setenv("CSAGAN_CACHE_GB", "0")
    path = array_cache.cache_arrays(IMAGES[::-1, ::-1])
    run, _ = run_setup.create_run(
        Path("run"), Overrides(DataConfig, dict(dataset=path)), Overrides(Config, {})
    )
    run.write_metadata()
    del _
    cache_store.evict_entries()
    assert os.path.exists(path)
    shutil.rmtree("run")
    cache_store.evict_entries()
    assert not os.path.exists(path)
