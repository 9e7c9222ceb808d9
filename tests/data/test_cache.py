import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from csagan_tf.data import array_cache, cache, pixel_file
from csagan_tf.data.readers.image_directory import DirectoryReader
from csagan_tf.errors import UserError
from csagan_tf.utils import cache_store
from tests.support import get_labels_by_pixel_value, prepare_dataset, run_python, write_image

PETS = {10: "cat", 30: "dog"}


@pytest.fixture(autouse=True)
def _pets_and_an_empty_cache(_in_temporary_directory, monkeypatch):
    monkeypatch.setenv("CSAGAN_CACHE", os.path.abspath("cache"))
    for pixel_value, name in PETS.items():
        write_image(f"data/{name}/1.png", pixel_value)


def get_entry(dataset, **settings):
    return Path(prepare_dataset(dataset, **settings).images.filename).parent


def test_the_cache_is_used_only_while_it_is_current(monkeypatch):
    first = get_entry("data")
    with monkeypatch.context() as patch:
        patch.setattr(DirectoryReader, "read_dataset", None)
        assert get_entry("data", image_size=16) == first
    assert prepare_dataset("data", image_size=20).geometry.size == 20

    times = os.stat("data/dog/1.png")
    write_image("data/dog/1.png", 31)
    os.utime("data/dog/1.png", ns=(times.st_atime_ns, times.st_mtime_ns))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np, "savez", lambda *_, **__: 1 / 0)
        prepare_dataset("data")
    assert get_labels_by_pixel_value(prepare_dataset("data"))[31] == "dog"
    assert not first.exists() and not list(Path("cache").rglob("*.partial"))


@pytest.mark.parametrize("file", [cache.PIXELS, cache.METADATA])
@pytest.mark.parametrize("damage", [lambda data: bytes(len(data)), lambda data: data[:10]])
def test_a_corrupt_entry_is_recreated(file, damage):
    path = get_entry("data") / file
    path.write_bytes(damage(path.read_bytes()))
    assert get_labels_by_pixel_value(prepare_dataset("data")) == PETS


def test_unmodified_pixels_are_spot_checked_and_modified_ones_fully(monkeypatch):
    monkeypatch.setattr(cache_store, "BLOCK_SIZE", 2)
    path, checked, checksums = (
        get_entry("data") / cache.PIXELS,
        [],
        cache_store.compute_checksums,
    )
    monkeypatch.setattr(
        cache_store,
        "compute_checksums",
        lambda p, b=None: checked.extend(b or ()) or checksums(p, b),
    )
    prepare_dataset("data")
    assert len(checked) == cache_store.SPOT_CHECKS and 1 not in checked
    times = path.stat()
    with open(path, "r+b") as file:
        file.seek(2)
        file.write(b"\0")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert prepare_dataset("data").images.min() == 10


def test_a_copied_or_restored_directory_keeps_its_derived_results():
    result_path = prepare_dataset("data").directory / "result.npz"
    result_path.write_bytes(b"weights")
    shutil.copytree("data", "backup")
    assert prepare_dataset("backup").directory == result_path.parent
    write_image("data/cat/1.png", 11)
    assert prepare_dataset("data").directory != result_path.parent
    shutil.copytree("backup", "data", dirs_exist_ok=True)
    assert prepare_dataset("data").directory == result_path.parent and result_path.exists()


def cache_flat_arrays(pixel_value):
    return array_cache.cache_arrays(
        np.full((100, 16, 16), pixel_value, np.uint8)
    )  # About 26 KB, twice.


def test_least_recently_used_entries_are_evicted_first(monkeypatch):
    monkeypatch.setenv("CSAGAN_CACHE_GB", "0.00012")
    Path("cache/data/mine").mkdir(parents=True)
    pets, paths = get_entry("data"), []
    for pixel_value in range(6):
        paths.append(cache_flat_arrays(pixel_value))
        prepare_dataset(paths[-1]), prepare_dataset("data")
    assert sum(path.stat().st_size for path in Path("cache").rglob("*.[un]*")) < 125_000
    assert list(map(os.path.exists, paths)) == [False] * 4 + [True] * 2
    assert pets.exists() and Path("cache/data/mine").exists()
    with pytest.raises(UserError, match="no longer in the cache"):
        prepare_dataset(paths[0])


def test_an_entry_that_another_process_uses_is_never_removed():
    read, unread = cache_flat_arrays(1), cache_flat_arrays(2)
    leased, unleased = prepare_dataset(read), get_entry(cache_flat_arrays(3))
    script = "from csagan_tf.utils import cache_store; cache_store.evict_entries()"
    run_python(script, CSAGAN_CACHE_GB="0")
    assert leased.directory.exists() and os.path.exists(read) and os.path.exists(unread)
    assert not unleased.exists()
    directory = leased.directory
    del leased
    run_python(script, CSAGAN_CACHE_GB="0")
    assert not directory.exists() and not os.path.exists(read)


def test_leased_data_over_the_size_limit_is_not_evicted(monkeypatch):
    monkeypatch.setenv("CSAGAN_CACHE_GB", "0")
    first, second = prepare_dataset("data"), prepare_dataset(cache_flat_arrays(4))
    assert first.directory.exists() and second.directory.exists()
    monkeypatch.setenv("CSAGAN_CACHE_GB", "lots")
    with pytest.raises(UserError, match="CSAGAN_CACHE_GB=lots"):
        prepare_dataset("data")


def test_corrupt_arrays_are_stored_again():
    path = Path(cache_flat_arrays(7))
    path.write_bytes(path.read_bytes().replace(b"\7" * 100, bytes(100)))
    assert prepare_dataset(cache_flat_arrays(7)).images.min() == 7


@given(st.lists(st.booleans(), min_size=1, max_size=6), st.integers(1, 999))
@settings(max_examples=12)
def test_pixels_are_grey_only_if_every_image_is(is_colour, block_size):
    expected = np.random.default_rng(0).integers(0, 256, (len(is_colour), 16, 16, 3), np.uint8)
    is_grey = np.logical_not(is_colour)
    expected[is_grey] = expected[is_grey][..., :1]
    path = array_cache.cache_arrays(list(map(Image.fromarray, expected)))
    with mock.patch.object(pixel_file, "BLOCK_SIZE", block_size):
        actual = prepare_dataset(path).images
    np.testing.assert_array_equal(actual, expected[..., : 3 if any(is_colour) else 1])


def test_image_names_omit_the_skipped_files():
    Path("data/cat/0.png").touch()
    names = prepare_dataset("data", skip_damaged=True).read_image_names()
    assert names == ["cat/1.png", "dog/1.png"]


def test_incomplete_entry_of_a_killed_process_is_removed():
    partial_file = Path("cache/data", "0" * 32, ".images.u8.1-1.partial")
    partial_file.parent.mkdir(parents=True)
    partial_file.write_bytes(b"pixels")
    prepare_dataset("data")
    assert not partial_file.parent.exists()
