"""Directory conventions: classes, splits, parts, masks, and generated outputs."""

import shutil
from pathlib import Path

import pytest
from PIL import PngImagePlugin

from csagan_tf.errors import UserError
from csagan_tf.utils import outputs
from tests.data.directory_samples import read_labels, write_images
from tests.support import prepare_dataset, write_image


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("trainA/1.png trainB/1.png testA/1.png testB/1.png", ["A", "B"]),
        ("train_cat/1.png train_dog/1.png val_cat/1.png", ["cat", "dog"]),
        ("cat/train/1.png dog/train/1.png cat/test/1.png dog/val/1.png", ["cat", "dog"]),
        ("train2017/1.png val2017/1.png", [""]),
        ("train_1/1.png train_2/2.png test/3.png", ["", ""]),
        ("train_station/1.png test_tube/1.png", ["train_station", "test_tube"]),
        ("images_part_1/1.png images_part_2/2.png", ["", ""]),
        ("images_001/images/1.png images_002/images/2.png", ["", ""]),
        ("part1/cat/1.png part2/dog/2.png part2/cat/3.png", ["cat", "dog", "cat"]),
        ("DCIM/100APPLE/1.png DCIM/101APPLE/2.png", ["", ""]),
        ("00000/img00000000.png 00001/img00001000.png", ["", ""]),
        ("00000/00007.png 01000/01007.png", ["", ""]),
        ("0/1.png 1/1.png", ["0", "1"]),
        ("class_1/1.png class_2/1.png", ["class_1", "class_2"]),
        ("a/images/1.png b/images/1.png a/masks/1.png b/masks/1.png", ["a", "b"]),
        ("a/1.png b/1.png a/1_mask.png b/1_mask_2.png", ["a", "b"]),
        ("cat_photos/1.png dog_photos/1.png", ["cat_photos", "dog_photos"]),
        ("cat/1.png cat/2.png dog/1.png dog/2.png", ["cat", "cat", "dog", "dog"]),
        ("cat/cat.1.png cat/cat.2.png dog/dog.1.png dog/dog.2.png", ["cat", "cat", "dog", "dog"]),
    ],
)
def test_directory_conventions(paths, expected):
    write_images(paths)
    assert read_labels() == expected


@pytest.mark.parametrize(
    ("paths", "settings", "expected"),
    [
        ("scans/1.png masks/1.png", dict(exclude=("masks",)), [""]),
        ("images/1.png edges/1.png", dict(folders="classes"), ["images", "edges"]),
        ("00000/a.png 00001/a.png", dict(folders="classes"), ["00000", "00001"]),
        ("00000/a.png 00001/a.png", dict(folders="ignore"), ["", ""]),
        ("1.png more/2.png", dict(folders="ignore"), ["", ""]),
        ("1.png a/1.png b/1.png", dict(exclude=("./1.png",)), [None, "a", "b"]),
        ("JPEGImages/1.png SegmentationClass/1.png", dict(exclude=("SegmentationClass",)), [""]),
        ("1_sat.bmp 1_mask.png", dict(exclude=("*_mask.*",)), [""]),
        ("1_hat.png 1_mask.png", dict(folders="classes"), ["", ""]),
        ("mask_images/1.png plain/2.png", dict(folders="classes"), ["mask_images", "plain"]),
        ("masks/1.png photos/2.png", dict(folders="classes"), ["masks", "photos"]),
        ("bus/day/1.png train/day/1.png", dict(split=("all",)), ["bus", "train"]),
        ("bus/1.png test/1.png train/1.png", dict(split=("all",)), ["bus", "test", "train"]),
        ("train/a/1.png train/b/1.png extra/1.png", dict(split=("train",)), ["a", "b"]),
        ("cat/1.png dog/1.png test/1.png", dict(split=("cat", "dog")), ["cat", "dog"]),
        ("test/a/1.png test/b/1.png val/a/1.png", dict(split=("test",)), ["a", "b"]),
        ("test/a/1.png val/b/1.png", dict(split=("all",)), ["a", "b"]),
    ],
)
def test_ambiguous_directories_name_the_setting_that_resolves_them(paths, settings, expected):
    write_images(paths)
    [(name, value)] = settings.items()
    with pytest.raises(UserError) as error:
        read_labels()
    assert f"{name}={value!r}" in str(error.value)
    assert read_labels(**settings) == expected


def write_samples(path):
    with outputs.create_directory_atomic(Path(path), "samples") as directory:
        write_image(directory / "cat/0.png", 2)
        write_image(directory / "dog/1.png", 3)
        (directory / "labels.csv").write_text("file,cat,dog\ncat/0.png,1,0\ndog/1.png,0,1")


@pytest.mark.parametrize("kind", ["", "zip", "tar"])
@pytest.mark.parametrize("location", ["generated", "cats/more"])
def test_sample_directories_inside_the_data_are_ignored(kind, location):
    write_images("cats/1.png dogs/1.png")
    write_samples(f"data/{location}")
    dataset = shutil.make_archive("packed", kind, "data") if kind else "data"
    assert read_labels(dataset) == read_labels(dataset, folders="classes") == ["cats", "dogs"]
    assert f"directories that csagan wrote (1): {location}/" in prepare_dataset(dataset).notes


def test_a_sample_directory_alone_is_read():
    write_samples("data/generated")
    for dataset in ("data/generated", "data", shutil.make_archive("packed", "zip", "data")):
        assert read_labels(dataset) == [None, None, "cat", "dog"]


@pytest.mark.parametrize(
    ("paths", "remainder"), [("cats/1.png dogs/1.png", ["cats", "dogs"]), ("a.png b.png", ["", ""])]
)
def test_a_table_for_one_directory_does_not_override_the_others(paths, remainder):
    write_images(paths)
    write_samples("data/extra")
    assert read_labels() == remainder
    Path("data/extra", outputs.MANIFEST).unlink()
    with pytest.raises(UserError, match=r"(?s)only the images in its own.*exclude=\('./extra/',"):
        read_labels()
    assert read_labels(exclude=("extra",)) == remainder
    assert read_labels(labels="data/extra/labels.csv") == [None, None, "cat", "dog"]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("forms", "masks"),
    [
        (
            "leftImg8bit/train/ulm/ulm_00#_19_leftImg8bit.png "
            "gtFine/train/ulm/ulm_00#_19_gtFine_color.png "
            "gtFine/train/ulm/ulm_00#_19_gtFine_labelIds.png",
            ("gtFine",),
        ),
        (
            "training/images/2#_training.tif training/mask/2#_training_mask.gif "
            "training/1st_manual/2#_manual1.gif training/2nd_manual/2#_manual2.gif",
            ("1st_manual", "2nd_manual"),
        ),
        ("scans/scan_#.png masks/mask_#.png", ("masks",)),
        ("tiles/#_sat.png roads/#_gt.png", ("*_gt.*",)),
    ],
)
def test_masks_under_other_names_are_ambiguous(forms, masks, count):
    write_images(
        " ".join(form.replace("#", str(n)) for form in forms.split() for n in range(count))
    )
    with pytest.raises(UserError) as error:
        read_labels()
    assert f"exclude={masks!r}" in str(error.value)
    assert read_labels(exclude=masks) == [""] * count


def test_masks_beside_several_views_are_ambiguous():
    write_images("left/1_left.png right/1_right.png gtFine/1_color.png")
    with pytest.raises(UserError, match=r"exclude=\('gtFine',"):
        read_labels()


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_runs_and_figures_are_ignored_in_archives_as_in_directories(kind):
    write_images("cat/1.png dog/1.png")
    write_image("data/runs/pets/samples/latest.png", 9)
    Path("data/runs/pets/config.flags").touch()
    info = PngImagePlugin.PngInfo()
    info.add_text("Software", outputs.format_marker("samples"))
    write_image("data/cat/grid.png", 9, pnginfo=info), write_image("data/grid.png", 9, pnginfo=info)
    assert (
        read_labels() == read_labels(shutil.make_archive("packed", kind, "data")) == ["cat", "dog"]
    )
