"""A run of format 1 or 4 finds the explicit settings that reproduce its labels and its digest."""

import hashlib
import itertools
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from csagan_tf.commands import flags
from csagan_tf.config import Config, Geometry
from csagan_tf.data.config import DataConfig
from csagan_tf.labels import Labels
from csagan_tf.models import GAN
from csagan_tf.runs.run_data import prepare_run_data
from csagan_tf.runs.run_directory import Run
from tests.support import ROOT, write_image


def prepare_stored_run(run_format, files, image_labels, names=None, **settings):
    """Store a run whose digest follows the formula of those formats, and read its data."""
    names = names or sorted({name for row in image_labels for name in row})
    table = np.array([[name in row for name in names] for row in image_labels], bool)
    labels, rows = Labels.from_table(names, table, np.arange(len(table)))
    checksums = np.array([zlib.crc32(Path(file).read_bytes()) for file in files], "<u4")
    parts = (checksums, json.dumps(names).encode(), labels.combinations, rows)
    digest = hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()
    source, path = ROOT / f"tests/fixtures/format_{run_format}/run", Path("run")
    path.mkdir()
    metadata = json.loads((source / "run.json").read_bytes())
    (path / "run.json").write_text(
        json.dumps(metadata | dict(label_names=names, data_digest=digest))
    )
    np.savez(path / "labels.npz", combinations=labels.combinations, counts=labels.counts)
    with open(shutil.copy(source / "config.flags", path), "a") as file:
        file.writelines(f"--{n}={v}\n" for n, v in dict(dataset="data", **settings).items())
    run = Run.open(path)
    _, data = prepare_run_data(run, run.data)
    assert data.digest == digest
    return run, data


@pytest.mark.parametrize(
    ("run_format", "rows", "image_labels", "names"),
    [
        (1, ["a|b,0", "a,0"], [["one=a|b"], ["one=a"]], ["one=a", "one=a|b", "two"]),
        (1, ["red,p", "red.,p"], [["one=red"], ["one=red."]], None),
        (
            1,
            ["a,1999", "A,2004", "b,1999"],
            [["one=A", "two=1999"], ["one=A", "two=2004"], ["one=b", "two=1999"]],
            None,
        ),
        (1, ["a,train", "b,test"], [["one=a", "two=train"], ["one=b", "two=test"]], None),
        (4, ["a,", "b,c"], [["one=a"], ["one=b", "two=c"]], None),
        (4, ["a b,1", "b,0", "a,0"], [["a", "b", "two"], ["b"], ["a"]], None),
        (4, ["a,1999", "b,2004"], [["one=a"], ["one=b"]], None),
    ],
)
def test_tables(run_format, rows, image_labels, names):
    files = [write_image(f"data/im{index}.png") for index in range(6)]
    lines = (f"{path.name},{row}" for path, row in zip(files, itertools.cycle(rows), strict=False))
    Path("t.csv").write_text("\n".join(["file,one,two", *lines]))
    prepare_stored_run(run_format, files, image_labels * (6 // len(rows)), names, labels="t.csv")


@pytest.mark.parametrize(
    ("run_format", "paths", "classes"),
    [
        (1, "testA/1 trainA/1 trainB/1", ["testA", "trainA", "trainB"]),
        (1, "part_1/1 part_2/2", ["part_1", "part_2"]),
        (1, "images/1 masks/1", ["images", "masks"]),
        (1, "train/a/1 train/b/1 extra/1 test/a/1", ["a", "b"]),
        (4, "a/images/1 b/images/1 a/masks/2 b/masks/2 logo", ["a", "b"]),
        (4, "with_mask/1 without_mask/1", ["with_mask", "without_mask"]),
        (4, "control/1 test/1", ["control", "test"]),
    ],
)
def test_directories(run_format, paths, classes):
    files = [
        write_image(f"data/{path}.png", pixel_value)
        for pixel_value, path in enumerate(paths.split())
    ]
    prepare_stored_run(run_format, files[: len(classes)], [[name] for name in classes])


@pytest.mark.parametrize(
    ("image", "pixel_value"),
    [(Image.new("I;16", (16, 16), 4095), 16), (Image.new("LA", (16, 16), (255, 100)), 255)],
)
def test_format_1_keeps_its_pixels_and_reads_no_embedded_table(image, pixel_value):
    image.save(write_image("data/a.png"))
    Path("data/metadata.csv").write_text("file,label\na.png,cat")
    pillow_heif.from_pillow(Image.new("RGB", (64, 64))).save("data/c.heic")
    _, data = prepare_stored_run(1, ["data/a.png"], [[]], skip_damaged=True)
    assert (data.images == pixel_value).all()


def test_a_stored_run_keeps_the_groups_that_it_was_trained_with():
    Path("t.csv").write_text("file,age>=18,age>=65\na.png,1,1")
    labels = [["age>=18", "age>=65"]]
    run, _ = prepare_stored_run(4, [write_image("data/a.png")], labels, labels="t.csv")
    assert run.labels.groups == ("age>", "age>")


def test_the_flagfile_of_format_4_is_still_valid():
    flagfile = ROOT / "tests/fixtures/format_4/run/config.flags"
    assert (
        flags.parse_flags([f"--flagfile={flagfile}"], [DataConfig, Config])["dataset"]
        == "mnist_small"
    )


def test_a_keras_config_stores_the_groups_and_an_earlier_one_gets_those_of_its_names():
    config = Config(width=1, g_attention=(), d_attention=())
    stored = GAN(config, Geometry(16, 1, 2), ["a=1", "b"], label_groups=["", "x"]).get_config()
    assert GAN.from_config(stored).labels.groups == ("", "x")
    del stored["label_groups"]
    assert GAN.from_config(stored).labels.groups == ("a", "")
