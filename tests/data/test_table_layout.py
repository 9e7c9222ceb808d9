"""Finding a table's header and rows in any format, and joining them to the images."""

import csv
import io
import json
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from csagan_tf.data.errors import AmbiguityError
from csagan_tf.errors import UserError
from csagan_tf.utils import table_files
from tests.data.table_samples import (
    CLEAN,
    EXPECTED,
    FILES,
    HEADER,
    MANY,
    NUMBERED,
    ROWS,
    add_column,
    read_both_columns,
    read_labels,
)

VARIANTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace(";1\n", ";1,0\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "celeba": "4\ncolour hat \n" + "\n".join(ROWS).replace(",0", ",-1").replace(",", "  "),
    "title": "My photos, 2024\n\n" + CLEAN,
    "padded title": "Labels,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": "\n".join(f",{line},," for line in CLEAN.splitlines()),
    "other order": "\n".join([HEADER, *ROWS[::-1]]),
    "file last": "\n".join(
        ",".join([*line.split(",")[1:], line.split(",")[0]]) for line in CLEAN.splitlines()
    ),
    "file case": CLEAN.replace("two.png", "TWO.PNG"),
    "floats": CLEAN.replace(",1\n", ",1.0\n").replace(",0\n", ",0.0\n"),
    "words": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",No\n"),
    "bare names": CLEAN.replace(".png", "").replace("a/", "").replace("b/0004", "4"),
    "windows paths": CLEAN.replace("a/", "C:\\data\\a\\").replace("b/", ".\\b\\"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "quoted": "\n".join(
        ",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()
    ),
    "repeated row and header": CLEAN + HEADER + "\n" + ROWS[0],
    "a row for no image": CLEAN + "gone.png,green,0",
    "a row of units": CLEAN.replace("hat\n", "hat\n-,text,yes/no\n"),
    "stray marks": CLEAN.replace("red,0", "red.,0").replace("blue,1", "'blue,1;"),
    "ticks": CLEAN.replace(",1\n", ",x\n").replace(",0\n", ",\n"),
    "index": add_column("", "0123", first=True),
    "ids": add_column("id", "1234", first=True),
    "free text": add_column("note", ['"nice, sharp"', "", '"two\nlines"', "dark"]),
    "measurements": add_column("score", ["0.5", "0.5", "0.25", "0.25"]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_reads_the_same_however_it_was_saved(variant):
    assert read_both_columns(VARIANTS[variant])[0] == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("blue,0", ",0"), "'colour' has no value in:\\s+row 3"),
        (CLEAN.replace("blue,0", "blue"), "'hat' has no value in:\\s+row 3"),
        (CLEAN.replace("blue,0", "blue,N/A"), "'hat' has no value in:\\s+row 3"),
        (
            CLEAN.replace("blue,0", "blue,maybe") + "a/café.png,red,1\n" * 8,
            "row 3, column 'hat': 'maybe' is neither",
        ),
        (CLEAN + "a/two.png,red,0", "row 6, column 'colour': a/two.png has another value in row 3"),
        (CLEAN.replace("a/café.png", "cafe"), "row 2, column 'file': 'cafe' names no image"),
        (CLEAN.replace("a/two", "b/two"), "row 3, column 'file'"),
        (CLEAN.replace("red,0", "red,dark,0"), "row 4 has 4 cells"),
        ("\n".join(ROWS), "no row above it names all 3 columns"),
        (add_column("Colour", "abab"), "2 columns are called"),
        (CLEAN.encode("cp1252"), "Windows-1252"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (VARIANTS["celeba"].replace("hat", "top hat"), "row 2 has one name too many"),
        ("", "No column"),
    ],
)
def test_table_errors_name_the_row_and_column(text, message):
    with pytest.raises(UserError, match=message):
        read_both_columns(text)


def test_a_name_that_matches_two_files_is_rejected():
    with pytest.raises(UserError, match=r"fits both a/1\.png and b/1\.png"):
        read_labels("file,hat\n1.png,1\n", ["a/1.png", "b/1.png"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("No,image_id,label\n1,12,cat\n2,12,dog\n3,17,cat", "has another value in row 2"),
        (",name,label\n0,photo_7,cat\n1,photo_8,dog", "row 2, column 'name'"),
        (",shot,label\n0,12,cat\n1,99,dog\n2,17,cat", "only the row numbers"),
        ("nr,shot,label\n0,12,cat\n1,99,dog\n2,17,cat", "both name images"),
    ],
)
def test_numbered_files_never_join_on_another_column_of_numbers(text, message):
    with pytest.raises(UserError, match=message):
        read_labels(text, NUMBERED)


def test_numbered_files_join_by_the_title_beside_an_index():
    assert read_labels(",image_id,label\n0,12,cat\n1,3,dog", NUMBERED)[0] == {
        "12.png": "cat",
        "3.png": "dog",
    }


def test_two_columns_need_no_header():
    assert read_labels("x.png,cat\ny.png,dog", ["x.png", "y.png"])[0] == {
        "x.png": "cat",
        "y.png": "dog",
    }


@given(
    st.lists(st.lists(st.booleans(), min_size=3, max_size=3), min_size=1, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([("0", "1"), ("-1", "1"), ("no", "Yes"), ("FALSE", "true"), ("0.0", "1.0")]),
    st.sampled_from(["{}.jpg", "{}", "my photo, {}.jpg"]),
    st.randoms(use_true_random=False),
)
def test_any_table_of_attributes_joins_by_name(expected_bits, separator, words, pattern, random):
    files = [
        pattern.format(f"im{i}").removesuffix(".jpg") + ".jpg" for i in range(len(expected_bits))
    ]
    rows = [
        [pattern.format(f"im{i}"), *(words[v] for v in row)] for i, row in enumerate(expected_bits)
    ]
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["name", "p", "q", "r"], *rows])
    expected = [" ".join(np.array(["p", "q", "r"])[row]) for row in expected_bits]
    assert read_labels(text.getvalue(), files)[0] == dict(zip(files, expected, strict=True))


@pytest.mark.parametrize("indexed", [False, True])
def test_the_numbers_that_pandas_gives_unnamed_columns_are_a_header(indexed):
    rows = ["0,1", *(f"{name},{index % 2}" for index, name in enumerate(FILES))]
    starts = [",", "0,", "1,", "2,", "3,"] if indexed else [""] * 5
    labels, _ = read_labels("\n".join(map(str.__add__, starts, rows, strict=True)))
    assert [labels[name] for name in FILES] == ["", "1", "", "1"]


@pytest.mark.parametrize("first", [0, 5, 700])
@pytest.mark.parametrize(("title", "form"), [("id", "{}"), ("lesion", "ISIC_{}"), ("f", "{}.jpg")])
def test_a_table_may_be_longer_than_the_images(first, title, form):
    rows = [f"{form.format(100 + i)},{'abc'[i % 3]},{20 + i % 50}" for i in range(1000)]
    indices = range(first, first + 12)
    files = [form.format(100 + i).removesuffix(".jpg") + ".jpg" for i in indices]
    labels, notes = read_labels("\n".join([f"{title},kind,age", *rows]), files)
    assert list(labels.values()) == [f"kind={'abc'[i % 3]}" for i in indices]
    assert notes[0].startswith("rows with no image (988)")


@pytest.mark.parametrize("cell", ["1,001", "1.001", "1 001", "1.001E+03"])
def test_a_numbered_file_may_be_formatted_as_a_number(cell):
    assert read_labels(f"id;label\n{cell};cat\n1002;dog", MANY)[0]["1001.png"] == "cat"


def test_unmatched_rows_never_change_the_join_column():
    labels, _ = read_labels("image_id,age,label\n99,5,cat\n12,6,dog\n13,7,cat", NUMBERED)
    assert labels == {"12.png": "dog", "13.png": "cat"}


def make_workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if title == "merged":
            sheet.merge_cells("B2:B3")
    book.save(file)
    return file.getvalue()


TYPED = [["file", "colour", "hat"], *([*r.split(",")[:2], r[-1] == "1"] for r in ROWS)]


RECORDS = [dict(zip(TYPED[0], row, strict=True)) for row in TYPED[1:]]


def test_workbooks_json_and_parquet_read_as_the_csv_does():
    packed = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(RECORDS), packed)
    for name, data in {
        "t.xlsx": make_workbook(metadata=[["Read me", 1]], data=[["My photos"], [], *TYPED]),
        "t.jsonl": "\n".join(map(json.dumps, RECORDS)),
        "t.json": json.dumps(RECORDS),
        "by_file.json": json.dumps({r[0]: dict(colour=r[1], hat=r[2]) for r in TYPED[1:]}),
        "t.parquet": packed.getvalue(),
    }.items():
        assert read_both_columns(data, name=name)[0] == EXPECTED
        with pytest.raises(UserError, match=name):
            read_labels(data[:-3], name=name)


def test_merged_cells_and_several_sheets():
    data = make_workbook(old=TYPED, merged=[TYPED[i] for i in (0, 1, 3, 2, 4)])
    with pytest.raises(UserError, match=r"(?s)sheet='old'.*sheet='merged'"):
        read_labels(data, name="t.xlsx")
    assert read_both_columns(data, name="t.xlsx", sheet="merged")[0] == EXPECTED


@pytest.mark.parametrize("limit", ["MAX_WORKBOOK_BYTES", "MAX_CELLS"])
def test_a_workbook_has_limits(monkeypatch, limit):
    monkeypatch.setattr(table_files, limit, 10)
    with pytest.raises(UserError, match="over the limit of 10"):
        read_labels(make_workbook(data=TYPED), name="t.xlsx")


def test_coco_gives_each_image_its_objects_categories():
    complete = dict(
        images=[dict(id=i, file_name=name, license=i % 2) for i, name in enumerate(FILES)],
        categories=[dict(id=1, name="hot dog"), dict(id=7, name="train")],
        annotations=[
            dict(image_id=image, category_id=category)
            for image, category in [(0, 1), (0, 1), (1, 7), (1, 1), (2, 7)]
        ],
    )
    labels, _ = read_labels(json.dumps(complete), name="t.json")
    assert labels == dict(zip(FILES, ["hot dog", "hot dog train", "train", ""], strict=True))
    with pytest.raises(UserError, match="'categories': it is empty"):
        read_labels(json.dumps(complete | dict(categories=[])), name="t.json")
    with pytest.raises(UserError, match="lacks the field or id 7"):
        read_labels(json.dumps(complete | dict(categories=[dict(id=1, name="cat")])), name="t.json")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_reads_what_excel_saves(encoding):
    with pytest.raises(AmbiguityError) as error:
        read_both_columns(CLEAN.encode(encoding))
    assert error.value.choices == [dict(encoding=encoding)]
    assert read_both_columns(CLEAN.encode(encoding), encoding=encoding)[0] == EXPECTED


def test_skip_damaged_does_not_disable_the_join_check():
    text = CLEAN.replace("a/café.png", "cafe")
    with pytest.raises(UserError, match="skip_unmatched=True"):
        read_both_columns(text, skip_damaged=True)
    assert len(read_both_columns(text, skip_unmatched=True)[0]) == 3


def test_unsupported_workbooks_name_the_cause():
    with pytest.raises(UserError, match="formula in data!B2 has no stored value"):
        read_labels(
            make_workbook(data=[["file", "label"], [FILES[0], '=LOWER("A")']]), name="t.xlsx"
        )
    strict = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(make_workbook(data=TYPED))) as source,
        zipfile.ZipFile(strict, "w") as target,
    ):
        for name in source.namelist():
            namespaces = (
                b"schemas.openxmlformats.org/officeDocument/2006",
                b"purl.oclc.org/ooxml/officeDocument",
            )
            target.writestr(name, source.read(name).replace(*namespaces))
    with pytest.raises(UserError, match="Strict Open XML"):
        read_labels(strict.getvalue(), name="t.xlsx")
