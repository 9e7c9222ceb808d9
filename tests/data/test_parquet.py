"""Images and labels in parquet files."""

import json
import os
import shutil
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from csagan_tf.errors import UserError
from tests.data.directory_samples import read_labels
from tests.support import write_image


def write_shard(path, pixel_values, declared=None, **columns):
    images = [dict(bytes=write_image("x.png", s).read_bytes(), path=None) for s in pixel_values]
    metadata = {"huggingface": json.dumps({"info": {"features": declared}})} if declared else None
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.table(dict(image=images, **columns), metadata=metadata), path)


PETS = {"_type": "ClassLabel", "names": ["dog", "cat"]}


def test_parquet_shards_with_named_classes():
    for name, pixel_value in (("train-0", 0), ("train-1", 1), ("test-0", 2)):
        write_shard(
            f"data/data/{name}.parquet",
            [pixel_value],
            dict(label=PETS),
            label=[pixel_value],
            hat=[pixel_value],
        )
    write_image("data/banner.png", 9)
    assert read_labels() == read_labels(shutil.make_archive("hub", "zip", "data")) == ["dog", "cat"]
    assert read_labels(label_columns="label,hat") == ["label=dog", "label=cat, hat"]
    assert read_labels("data/data/train-1.parquet") == [None, "cat"]


@pytest.mark.parametrize(
    ("declared", "columns", "expected"),
    [
        (None, {}, ["", "", ""]),
        (None, dict(text=["a cat", "a dog", "a bird"]), ["", "", ""]),
        (None, dict(label=["b", "a", "b"], age=[30, 30, 41]), ["b", "a", "b"]),
        (dict(seen=dict(feature=PETS)), dict(seen=[[0, 1], None, [1]]), ["dog, cat", "", "cat"]),
    ],
)
def test_other_labels_in_parquet(declared, columns, expected):
    write_shard("data.parquet", range(3), declared, **columns)
    assert read_labels("data.parquet") == expected


def test_parquet_errors_name_the_cause():
    write_shard("data.parquet", range(2), dict(label=PETS), label=[-1, 1], mask=[b"", b"junk"])
    with pytest.raises(UserError, match="empty_cells='skip'"):
        read_labels("data.parquet")
    assert read_labels("data.parquet", empty_cells="skip") == [None, "cat"]
    with pytest.raises(UserError, match=r"data\.parquet, row 2: not a JPEG"):
        read_labels("data.parquet", empty_cells="none", image_column="mask")
    os.truncate("data.parquet", 100)
    with pytest.raises(UserError, match="not a valid parquet file"):
        read_labels("data.parquet")


@pytest.mark.parametrize(
    ("declared", "columns", "expected"),
    [
        (dict(label=PETS), dict(label=[0, 0, 1]), ["dog", None, "cat"]),
        (None, dict(label=["a", "a", "b"]), ["a", None, "b"]),
        (None, {}, ["", None, ""]),
    ],
)
def test_a_column_of_splits_in_parquet(declared, columns, expected):
    write_shard("data.parquet", range(3), declared, split=["train", "test", "train"], **columns)
    assert read_labels("data.parquet") == expected
    if columns:
        assert None not in read_labels("data.parquet", label_columns="label,split")


def test_parquet_without_a_training_split_needs_split():
    write_shard("data/test-0.parquet", [0]), write_shard("data/validation-0.parquet", [1])
    with pytest.raises(UserError, match=r"split=\('test',\)"):
        read_labels()
    assert read_labels(split="test") == read_labels("data/test-0.parquet") == [""]
