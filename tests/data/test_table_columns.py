"""What a table's columns mean: labels, tags, measurements or splits."""

import csv
import io
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.data.errors import AmbiguityError
from csagan_tf.data.tables import formats
from csagan_tf.errors import UserError
from tests.data.table_samples import (
    CLEAN,
    FILES,
    MANY,
    read_both_columns,
    read_labels,
)


def test_a_requested_column_with_a_third_value_is_a_category():
    assert (
        read_labels(CLEAN.replace("blue,0", "blue,maybe"), label_columns=["hat"])[0]["a/two.png"]
        == "hat=maybe"
    )


def test_values_differing_in_case_are_one_value():
    assert (
        read_both_columns(CLEAN + "x.png,RED ,1", [*FILES, "x.png"])[0]["x.png"] == "colour=red hat"
    )


def test_ids_become_labels_only_when_requested():
    files = [f"p{i}.png" for i in range(60)]
    text = "file,person,hat\n" + "\n".join(f"p{i}.png,who{i},{i % 2}" for i in range(60))
    labels, notes = read_labels(text, files)
    assert labels["p3.png"] == "hat" and "'person'" in notes[0]
    assert read_labels(text, files, ["PERSON"])[0]["p3.png"] == "person=who3"
    with pytest.raises(UserError, match="nearest are: person"):
        read_labels(text, files, ["persn"])


def test_label_count_and_table_size_limits(monkeypatch):
    files = [f"p{i}.png" for i in range(5001)]
    with pytest.raises(UserError, match="limit is 5,000"):
        read_labels(
            "file,id\n" + "\n".join(f"{name},x{name[1:-4]}" for name in files), files, ["id"]
        )
    monkeypatch.setattr(formats, "MAX_BYTES", 10)
    with pytest.raises(UserError, match="over the limit"):
        read_labels(CLEAN)


def read_cycled_table(settings=None, **cycles):
    """Read a table whose columns repeat the given cells, and return each image's labels."""
    text = io.StringIO()
    rows = zip(MANY, *map(itertools.cycle, cycles.values()), strict=False)
    csv.writer(text).writerows([["file", *cycles], *rows])
    labels, notes = read_labels(text.getvalue(), MANY, **settings or {})
    return list(labels.values()), notes


@given(
    st.sampled_from(["|", " | ", ";", "; ", ",", ", ", "/", " + ", " & ", " ", "\n", "list"]),
    st.permutations(["cloud", "farm", "road", "water"]),
)
def test_tags_under_any_separator_are_attributes(separator, order):
    sets = [tags for size in (1, 2, 3) for tags in itertools.combinations(order, size)]
    cells = [str(list(tags)) if separator == "list" else separator.join(tags) for tags in sets]
    settings = {}
    if (mark := {" ": "space", "\n": "newline"}.get(separator, separator.strip())) not in "|;list":
        with pytest.raises(AmbiguityError) as error:
            read_cycled_table(seen=cells)
        settings = error.value.choices[0]
        assert settings == dict(tag_separator=mark)
    expected = [*(" ".join(sorted(tags)) for tags in sets), ""]
    assert read_cycled_table(settings, seen=[*cells, ""])[0][:15] == expected


@pytest.mark.parametrize(
    "names",
    [
        ["dark blue", "light blue", "dark red"],
        ["blue", "red", "dark blue", "dark red", "light blue", "light red"],
        ["New York", "York", "New Delhi", "Rio de Janeiro"],
        ["T-shirt/top", "Ankle boot", "Shirt"],
        ["animal/cat", "animal/dog", "plant/oak"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
        ["A+", "A", "A-", "C++", "C#", "C"],
    ],
)
def test_names_are_not_split_into_tags(names):
    assert read_cycled_table(label=names)[0][: len(names)] == names


@pytest.mark.parametrize(
    ("cells", "mark", "tags"),
    [
        (["orange red", "red", "orange"], "space", "orange red"),
        (["Lyon, France", "Paris, France"], ",", "France Lyon"),
    ],
)
def test_a_separator_that_may_be_part_of_a_name_is_ambiguous(cells, mark, tags):
    with pytest.raises(UserError, match=f"tag_separator='{mark}'"):
        read_cycled_table(location=cells)
    assert read_cycled_table(dict(tag_separator=mark), location=cells)[0][0] == tags
    assert (
        read_cycled_table(dict(tag_separator="none"), location=cells)[0][0]
        == f"location={cells[0]}"
    )


def test_tag_columns_limits_the_separator():
    table = dict(seen=["a b", "b", "a"], hue=["dark red", "light blue"])
    with pytest.raises(AmbiguityError) as error:
        read_cycled_table(dict(label_columns=list(table)), **table)
    assert (
        read_cycled_table(dict(label_columns=list(table), **error.value.choices[0]), **table)[0][0]
        == "a b hue=dark red"
    )


def test_tags_in_two_columns_are_prefixed_with_their_titles():
    labels, _ = read_cycled_table(
        dict(label_columns=["top", "shoes"]), top=["red|dots", "red"], shoes=["red|flat", "flat"]
    )
    assert labels[0] == "top:dots top:red shoes:flat shoes:red"


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("Patient Age", ["4", "5", "6"]),
        ("age", ["058Y", "061Y"]),
        ("imageWidth", ["1,024", "2,048"]),
        ("weight", ["5 kg", "12 kg"]),
        ("load", ["0.5", "12"]),
        ("taken", ["2024-01-02", "2024-02-01"]),
        ("taken", ["1/2/2024", "2/1/2024"]),
    ],
)
def test_measurements_are_excluded_unless_requested(title, cells):
    labels, notes = read_cycled_table(kind=["a", "b"], **{title: cells})
    assert set(labels) == {"kind=a", "kind=b"}
    assert notes == [f"the column {title!r}: it holds measurements"]
    assert read_cycled_table(dict(label_columns=[title], empty_cells="none"), **{title: cells})[0][
        0
    ]


@pytest.mark.parametrize("title", ["class_id", "age_group", "camera"])
def test_numbered_classes_are_not_measurements(title):
    assert read_cycled_table(**{title: "012"})[0][2] == f"{title}=2"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        *((["1", f"1{mark}000", "1000"], [1, 1000, 1000]) for mark in ",.' \u00a0"),
        (["1,000", "2,000", "1,000,000"], [1000, 2000, 1000000]),
        (["0,000", "1,000", "2,000"], [0, 1, 2]),
        (["1.000", "2.000", "3.000"], [1, 2, 3]),
    ],
)
def test_thousands_separators_are_parsed(cells, values):
    assert read_cycled_table(label=cells)[0][:3] == list(map(str, values))


@pytest.mark.parametrize(
    "typo", ["red?", "*red", "re d", "réd", "(red)", "red-", "<b>red</b>&nbsp;"]
)
def test_a_rare_value_that_differs_by_a_mark_is_named(typo):
    cells = ["red", "blue"] * 29 + [typo]
    with pytest.raises(UserError, match=r"(?s)row 60.*may be a typo for 'red'.*exact_cells"):
        read_cycled_table(label=cells)
    assert read_cycled_table(dict(exact_cells=True), label=cells)[0][58] == typo


def test_an_empty_cell_in_an_optional_column_is_none():
    labels, _ = read_cycled_table(type1=["leaf", "fire"], type2=["", "air", "NA", "rock"])
    assert labels[:3] == ["type1=leaf", "type1=fire type2=air", "type1=leaf"]
    labels, _ = read_cycled_table(type2=["", "air", "NA", "rock"], type1=["leaf", "fire"])
    assert labels[:2] == ["type1=leaf", "type2=air type1=fire"]


@pytest.mark.parametrize("cells", [["", *"ab" * 30], ["", "a", "b"]])
def test_a_missing_value_is_ambiguous_only_in_a_column_that_is_used(cells):
    sparse = dict(kind=cells)
    with pytest.raises(UserError, match=r"(?s)row 2.*empty_cells='none'.*empty_cells='skip'"):
        read_cycled_table(**sparse)
    assert read_cycled_table(dict(empty_cells="none"), **sparse)[0][0] == ""
    assert len(read_cycled_table(dict(empty_cells="skip"), **sparse)[0]) == (
        59 if cells[3:] else 40
    )
    assert len(read_cycled_table(dict(label_columns=["ok"]), ok="01", **sparse)[0]) == 60


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        *((t, ["train", "train", "test"]) for t in ("split", "Partition", "subset", "set", "part")),
        ("Usage", ["Training", "Training", "PublicTest"]),
        ("is_valid", ["False", "False", "True"]),
        ("is_train", "110"),
    ],
)
def test_only_training_rows_are_used(title, cells):
    table = {"label": ["cat", "dog"], title: cells}
    for settings in ({}, dict(label_columns=["label"])):
        labels, [_, note] = read_cycled_table(settings, **table)
        assert labels == ["cat", "dog", "dog", "cat"] * 10
        assert note.startswith("outside the training split") and "(20): 1002.png" in note
    assert (
        read_cycled_table(dict(label_columns=["label", title]), **table)[0] == ["cat", "dog"] * 30
    )
    assert read_cycled_table(dict(split="all"), **table)[0] == ["cat", "dog"] * 30
    with pytest.raises(AmbiguityError, match="split_column='none'"):
        read_cycled_table(dict(label_columns=[title]), **table)
    assert (
        len(read_cycled_table(dict(label_columns=[title], split_column="none"), **table)[0]) == 60
    )


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("partition", "002"),
        ("split", ["0", "0", "-1"]),
        ("split", ["trn", "trn", "tst"]),
        ("Data Split", ["True", "True", "False"]),
        ("split", ["train", "train", "query"]),
        ("split", ["", "", "val"]),
        ("subset", ["test", "test", "val"]),
        ("is_valid", "110"),
        ("test", "001"),
    ],
)
def test_an_unknown_split_value_is_ambiguous(title, cells):
    table = {"label": "ab", title: cells}
    for settings in ({}, dict(label_columns=["label"])):
        with pytest.raises(AmbiguityError, match=f"{title!r} holds the split") as error:
            read_cycled_table(settings, **table)
        assert read_cycled_table(settings | error.value.choices[0], **table)[0] == list("abba") * 10
    assert read_cycled_table(dict(split="all"), **table)[0] == ["a", "b"] * 30


def test_an_ordinary_column_with_the_title_of_a_split_is_not_dropped():
    table = dict(label="ab", usage=["casual", "formal"], set=["castle", "farm"])
    with pytest.raises(AmbiguityError, match="split_column='none'"):
        read_cycled_table(dict(label_columns=list(table)), **table)
    del table["set"]
    assert (
        read_cycled_table(dict(label_columns=list(table)), **table)[0][0] == "label=a usage=casual"
    )


def test_a_table_with_only_held_out_rows_needs_split():
    with pytest.raises(AmbiguityError, match=r"split=\('test',\)"):
        read_cycled_table(label="ab", split=["test"])
    assert len(read_cycled_table(dict(split="test"), label="ab", split=["test"])[0]) == 60


@pytest.mark.parametrize("title", ["kfold", "fold"])
def test_folds_are_not_labels(title):
    labels, [note] = read_cycled_table(label="ab", **{title: "01234"})
    assert labels == ["a", "b"] * 30 and repr(title) in note


@pytest.mark.parametrize(
    ("table", "settings", "first"),
    [
        (dict(set=["train", "castle"]), dict(split_column="none"), "set=train"),
        (dict(is_train="10", is_bus="01"), dict(split_column="none"), "is_train"),
        (dict(label=["train", "test tube"]), {}, "train"),
        (dict(fold="10", hole="01"), {}, "fold"),
    ],
)
def test_labels_may_look_like_splits(table, settings, first):
    labels, _ = read_cycled_table(settings, **table)
    assert len(labels) == 60 and labels[0] == first
    if settings:
        with pytest.raises(AmbiguityError, match="split_column='none'"):
            read_cycled_table(**table)


@pytest.mark.parametrize("diagnoses", [["benign", "malignant"], "01", "012"])
def test_several_candidates_need_label_columns(diagnoses):
    table = dict(diagnosis=diagnoses, patient_name=[f"Person{i}" for i in range(20)])
    with pytest.raises(AmbiguityError, match=r"label_columns=\('diagnosis',\)") as error:
        read_cycled_table(**table)
    assert "Person" not in "".join(
        read_cycled_table(dict(label_columns=error.value.choices[0]["label_columns"]), **table)[0]
    )


def test_a_nested_column_prevents_the_choice_of_another():
    with pytest.raises(AmbiguityError, match="'objects': it holds nested data"):
        read_cycled_table(objects=['[{"label": "a"}]', "[]"], annotator="12", cancelled="0")


def test_vectors_of_numbers_are_not_merged_into_tags():
    with pytest.raises(AmbiguityError, match="vectors of numbers"):
        read_cycled_table(label=["[1, 2]", "[2, 1]", "[3, 0]"])


@pytest.mark.parametrize("codes", [["NA", "EU", "AS"], ["Na", "Fe", "K"]])
def test_na_among_codes_is_a_value(codes):
    labels, notes = read_cycled_table(region=codes)
    assert labels[0] == f"region={codes[0]}" and not notes


def test_other_missing_markers_are_values_with_exact_cells():
    regions = ["NA", "EMEA", "APAC"]
    with pytest.raises(UserError, match="'region' has no value"):
        read_cycled_table(region=regions)
    assert read_cycled_table(dict(exact_cells=True), region=regions)[0][0] == "region=NA"
    with pytest.raises(UserError, match="'hat' has no value"):
        read_cycled_table(dict(exact_cells=True), hat=["NO", "YES", "NA"])


def test_letters_in_both_cases_are_ambiguous():
    with pytest.raises(UserError, match=r"(?s)both 'a' and 'A'.*exact_cells.*ignore_case"):
        read_cycled_table(label="aAbB")
    labels, _ = read_cycled_table(dict(exact_cells=True), label="aAbB7")
    assert labels[:5] == ["a_lower", "A_upper", "b_lower", "B_upper", "7"]
    assert set(read_cycled_table(dict(ignore_case=True), label="aAbB")[0]) == {"A", "B"}


@pytest.mark.parametrize("cells", ["MFmf", ["Red", "blue", "red"], ["AA", "Aa", "aA", "aa", "b"]])
def test_other_merges_of_case_get_a_note(cells):
    labels, [note] = read_cycled_table(label=cells)
    assert len(set(labels)) == 2 and "letter case" in note and "exact_cells" in note
    assert len(
        {name.lower() for name in read_cycled_table(dict(exact_cells=True), label=cells)[0]}
    ) == len(cells)


def test_exact_cells_does_not_affect_booleans():
    assert read_cycled_table(dict(exact_cells=True), hat=["Yes", "yes", "NO"])[0][:3] == [
        "hat",
        "hat",
        "",
    ]


@pytest.mark.parametrize(
    "table",
    [
        dict(patient_name=["Ann Lee", "Bo Kim", "Cy Roe"]),
        dict(PatientID=["p1", "p2"], age="345"),
        dict(Name=["Lee; Ann", "Kim; Bo"]),
        dict(who=[f"Person{index}" for index in range(58)]),
    ],
)
def test_identifying_column_needs_label_columns_and_is_not_suggested_first(table):
    with pytest.raises(AmbiguityError, match="may identify people") as error:
        read_cycled_table(**table)
    title = next(iter(table))
    assert error.value.choices[:2] == [dict(label_columns=("none",)), dict(label_columns=(title,))]
    assert len(read_cycled_table(dict(label_columns=[title]), **table)[0]) == 60


def test_nearly_unique_column_of_a_small_table_needs_label_columns():
    rows = [f"{name},w{min(index, 8)}x" for index, name in enumerate(MANY[:10])]
    with pytest.raises(AmbiguityError, match="may identify people"):
        read_labels("\n".join(["file,who", *rows]), MANY[:10])
    assert len(read_labels("\n".join(["file,label", *rows]), MANY[:10])[0]) == 10


def test_identifying_column_is_suggested_last_and_never_with_the_others():
    with pytest.raises(AmbiguityError) as error:
        read_cycled_table(patient=["Ann", "Bo", "Cy"], diagnosis="ab", site="xyz")
    expected = [("diagnosis",), ("site",), ("diagnosis", "site"), ("none",), ("patient",)]
    assert [choice["label_columns"] for choice in error.value.choices] == expected
    assert read_cycled_table(person="01", patient="001")[0][1] == "person"
