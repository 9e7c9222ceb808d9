"""Label Studio, YOLO, box tables and StyleGAN's vectors give each image its classes."""

import csv
import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csagan_tf.errors import UserError
from tests.data.table_samples import read_labels
from tests.support import get_labels_by_pixel_value, prepare_dataset, write_image

CLASSES = ["007", "no", "hot dog", "train", "猫"]
# For each image, the class index of each of its boxes. The first image has two classes.
BOXES = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=4), max_size=5).map(
    lambda boxes: [[1, 2], *boxes]
)


def get_expected_labels(boxes, separator=" ", classes=CLASSES):
    return [separator.join(sorted({classes[index] for index in row})) for row in boxes]


def create_task(file_url, *results, **annotation):
    result = [dict(type=kind, from_name=name, value={kind: names}) for name, kind, names in results]
    annotations = [dict(result=result, completed_by=1, **annotation)]
    return dict(data=dict(image=file_url), annotations=annotations, total_predictions=0)


@given(
    BOXES,
    st.sampled_from(["choices", "rectanglelabels", "polygonlabels"]),
    st.sampled_from(["/data/upload/2/0a1b2c3d-", "/data/local-files/?d=photos/", "s3://bucket/"]),
)
def test_label_studio_results_are_the_labels(boxes, kind, url_prefix):
    files = [f"leaf {index}.png" for index in range(len(boxes))]
    tasks = [
        create_task(
            url_prefix + file.replace(" ", "%20"), *(("tag", kind, [CLASSES[i]]) for i in row)
        )
        for file, row in zip(files, boxes, strict=True)
    ]
    labels, _ = read_labels(json.dumps(tasks), files, name="export.json")
    assert list(labels.values()) == get_expected_labels(boxes)


def test_label_studio_controls_and_unfinished_tasks():
    files = ["a.png", "b.png", "c.png", "d.png"]
    tasks = [
        create_task("a.png", ("tree", "choices", ["oak"]), ("season", "choices", ["winter"])),
        create_task("b.png", ("tree", "choices", ["elm"]), ("season", "choices", ["spring"])),
        create_task("c.png", was_cancelled=True),
        create_task("d.png") | dict(annotations=[]),
    ]
    with pytest.raises(UserError, match=r"label_columns=\('tree',\)"):
        read_labels(json.dumps(tasks), files, name="export.json")
    labels, _ = read_labels(json.dumps(tasks), files, ["tree"], name="export.json")
    assert labels == {"a.png": "oak", "b.png": "elm"}


@given(BOXES, st.sampled_from(["xmin,ymin,xmax,ymax", "x,y,w,h", "x1,y1,x2,y2"]), st.randoms())
def test_a_table_with_a_row_for_each_box(boxes, titles, random):
    classes, files = ["ash", "elm", "fig", "oak", "yew"], [f"s{i}.png" for i in range(len(boxes))]
    rows = [
        [file, classes[index], *(random.randint(2, 99) for _ in range(4))]
        for file, row in zip(files, boxes, strict=True)
        for index in row
    ]
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(text).writerows([["filename", "class", *titles.split(",")], *rows])
    assert list(read_labels(text.getvalue(), files)[0].values()) == get_expected_labels(
        boxes, " ", classes
    )


def test_rows_without_boxes_are_merged_only_with_merge_rows():
    text, files = "file,label\na.png,cat\na.png,dog\nb.png,dog", ["a.png", "b.png"]
    with pytest.raises(UserError, match="merge_rows=True"):
        read_labels(text, files)
    assert read_labels(text, files, merge_rows=True)[0] == {"a.png": "cat dog", "b.png": "dog"}


@given(
    BOXES,
    st.sampled_from(["images/train/#.png labels/train/#.txt", "obj/#.png obj/#.txt"]),
    st.sampled_from(
        [
            ("data.yaml", f"nc: 5\nnames: [{', '.join(CLASSES)}]"),
            ("data.yaml", "names:" + "".join(f"\n  {i}: {n}" for i, n in enumerate(CLASSES))),
            ("classes.txt", "\ufeff" + "\r\n".join(CLASSES)),
        ]
    ),
)
@settings(max_examples=12)
def test_yolo_text_files(boxes, layout, names_file):
    root, boxes = Path(tempfile.mkdtemp(dir=".")), [*boxes, []]
    (root / names_file[0]).write_text(names_file[1], encoding="utf-8")
    for index, row in enumerate(boxes):
        image_path, text_path = (root / name.replace("#", str(index)) for name in layout.split())
        write_image(image_path, index), text_path.parent.mkdir(parents=True, exist_ok=True)
        if row:
            text_path.write_text("".join(f"{number} 0.5 .5 1e-2 1\n" for number in row))
    assert list(get_labels_by_pixel_value(prepare_dataset(root)).values()) == get_expected_labels(
        boxes, ", "
    )


def test_an_invalid_yolo_line_is_named_and_captions_are_not_yolo():
    write_image("data/1.png")
    Path("data/1.txt").write_text("2 cats on a mat")
    assert prepare_dataset("data").labels.names == ()
    Path("data/1.txt").write_text("0 0.5 0.5 0.1 0.1\n1 0.5 0.5 0.1 0.1")
    assert prepare_dataset("data").labels.names == ("0", "1")
    Path("data/classes.txt").write_text("cat")
    with pytest.raises(UserError, match=r"1\.txt, line 2"):
        prepare_dataset("data")


def test_each_position_of_a_stylegan_vector_is_a_category():
    document = dict(labels=[["a.png", [1.0, 2.0]], ["b.png", [2.0, 1.0]]])
    labels, _ = read_labels(json.dumps(document), ["a.png", "b.png"], name="dataset.json")
    assert list(labels.values()) == ["label0=1 label1=2", "label0=2 label1=1"]
