"""Label tables inside a directory or an archive."""

import json
import shutil
from pathlib import Path

import pytest

from csagan_tf.errors import UserError
from tests.data.directory_samples import read_labels, write_images
from tests.support import prepare_dataset


def format_json_lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    ("paths", "tables", "expected"),
    [
        (
            "00000/img00000000.png 00000/img00000001.png",
            {"dataset.json": '{"labels": [["00000/img00000000.png", 1], ["img00000001.png", 0]]}'},
            ["1", "0"],
        ),
        ("1.png 2.png", {"dataset.json": '{"labels": null}'}, ["", ""]),
        (
            "1.png 2.png",
            {"dataset.json": '{"labels": [["1.png", [1, 0, 1]], ["2.png", [0, 1, 1]]]}'},
            ["0, 2", "1, 2"],
        ),
        (
            "train/1.png train/2.png test/1.png",
            {
                "train/metadata.jsonl": format_json_lines(
                    dict(file_name="2.png", tags=["sea"], bbox=[[1]]),
                    dict(file_name="1.png", tags=["sky", "sea"], bbox=[[1]]),
                ),
                "test/metadata.jsonl": format_json_lines(dict(file_name="1.png", tags=["x"])),
            },
            ["sea, sky", "sea"],
        ),
        (
            "part_1/a.png part_2/b.png",
            {"HAM_metadata.csv": "image_id,dx\nb,x\na,y"},
            ["dx=y", "dx=x"],
        ),
        (
            "a/1.png b/1.png",
            {f"{f}/metadata.csv": f"file_name,label\n1.png,{f * 2}" for f in "ab"},
            ["aa", "bb"],
        ),
        (
            "cat/1.png cat/2.png dog/3.png",
            {"metadata.csv": "file_name,text\n1.png,a cat\n2.png,a kitten\n3.png,a dog"},
            ["cat", "cat", "dog"],
        ),
        ("cat/1.png dog/1.png", {"metadata.csv": "licence,year\nCC0,2020"}, ["cat", "dog"]),
    ],
)
def test_labels_inside_the_data_are_read(paths, tables, expected):
    write_images(paths)
    for name, text in tables.items():
        Path("data", name).write_text(text)
    assert read_labels() == read_labels(shutil.make_archive("packed", "zip", "data")) == expected


def test_a_table_that_disagrees_with_the_directories_is_ambiguous():
    write_images("cat/1.png dog/2.png dog/3.png")
    Path("data/metadata.csv").write_text("file_name,indoors\n1.png,1\n2.png,1\n3.png,0")
    with pytest.raises(UserError, match="give different labels"):
        read_labels()
    assert read_labels(folders="classes") == ["cat", "dog", "dog"]
    assert read_labels(folders="ignore") == ["indoors", "indoors", ""]


def test_any_table_in_an_archive_may_be_named():
    write_images("1.png 2.png")
    Path("data/train.csv").write_text("file,label\n1.png,cat\n2.png,dog")
    shutil.make_archive("packed", "gztar", "data")
    assert "packed.tar.gz/train.csv" in prepare_dataset("packed.tar.gz").notes[-1]
    assert read_labels("packed.tar.gz", labels="packed.tar.gz/train.csv") == ["cat", "dog"]


def test_a_split_only_table_filters_the_class_directories():
    write_images("cat/1.png dog/2.png dog/3.png")
    Path("data/metadata.csv").write_text("file,split\n1.png,train\n2.png,train\n3.png,test")
    assert read_labels() == ["cat", "dog"]
    assert read_labels(folders="classes") == ["cat", "dog", "dog"]
