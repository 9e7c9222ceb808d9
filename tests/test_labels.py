import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.config import Config
from csagan_tf.data import pipeline, shuffling
from csagan_tf.errors import UserError
from csagan_tf.labels import Labels
from tests.support import prepare_dataset


def make_labels(names, rows, groups=()):
    return Labels.from_table(names, np.array(rows), np.arange(len(rows)), groups)[0]


MIXED = make_labels(
    ["Black_Hair", "colour=red", "colour=blue"], [[1, 1, 0], [0, 0, 1]], ["", "colour", "colour"]
)
CLASSES = make_labels(["7", "tench, Tinca tinca", "tench"], np.eye(3, dtype=int))


@pytest.mark.parametrize(
    ("labels", "condition", "expected"),
    [
        (MIXED, None, [-1, -1, -1]),
        (MIXED, " black hair = 0, Colour=RED", [0, 1, 0]),
        (MIXED, "blue,Black_Hair=yes", [1, 0, 1]),
        (MIXED, "colour=red=0", [-1, 0, -1]),
        (CLASSES, "7", [1, 0, 0]),
        (CLASSES, "Tench, tinca tinca", [0, 1, 0]),
    ],
)
def test_parse_condition(labels, condition, expected):
    assert labels.parse_condition(condition).tolist() == expected


@pytest.mark.parametrize(
    ("labels", "condition", "message"),
    [
        (MIXED, "Blak_Hair", "nearest are: Black_Hair"),
        (MIXED, "Black_Hair=2", "Use 1 or 0"),
        (MIXED, "red,blue", "contradicts"),
        (MIXED, "red=0,blue=0", "rules out"),
        (CLASSES, "7,tench", "contradicts"),
    ],
)
def test_invalid_conditions(labels, condition, message):
    with pytest.raises(UserError, match=message):
        labels.parse_condition(condition)


@given(st.lists(st.lists(st.integers(0, 1), min_size=9, max_size=9), min_size=1, max_size=20))
def test_combinations_reproduce_the_rows(rows):
    labels, indices = Labels.from_table(list("abcdefghi"), np.array(rows), np.arange(len(rows)))
    assert labels.combinations[indices].tolist() == rows
    assert len(labels.counts) == len(set(map(tuple, rows)))
    np.testing.assert_allclose(labels.frequencies, np.mean(rows, 0))


@given(st.integers(0, 99), st.integers(1, 30), st.integers(0, 60))
def test_each_epoch_is_a_permutation_from_any_offset(seed, count, first):
    complete = shuffling.get_shuffled_indices(seed, 0, 90 * count, count)
    assert (np.sort(complete.reshape(90, count)) == np.arange(count)).all()
    np.testing.assert_array_equal(
        shuffling.get_shuffled_indices(seed, first, 25, count), complete[first : first + 25]
    )


def test_shards_and_later_starts_are_parts_of_the_same_batches(shapes_dir):
    data = prepare_dataset(
        shapes_dir / "images", labels=f"{shapes_dir}/labels.csv", label_columns="colour,Is_Big"
    )
    images, labels = list(pipeline.create_dataset(data, Config()).take(3))[2]
    half = next(iter(pipeline.create_dataset(data, Config(), first_step=2, shard=(1, 2))))
    np.testing.assert_array_equal(half[0], images[32:])
    assert (np.sum(images, (1, 2)).argmax(1) == 2 - np.argmax(labels[:, :3], 1)).all()


def test_all_values_of_an_optional_category_may_be_0():
    names = ["type=leaf", "type=fire", "extra=air", "extra=rock"]
    rows = [[1, 0, 0, 0], [0, 1, 1, 0], [1, 0, 0, 1]]
    labels = make_labels(names, rows, ["type", "type", "extra", "extra"])
    assert labels.parse_condition("air=0,rock=0").tolist() == [-1, -1, 0, 0]
    with pytest.raises(UserError, match="rules out every value"):
        labels.parse_condition("leaf=0,fire=0")


def test_names_with_an_equals_sign_form_no_group():
    labels = make_labels(["age>=18", "age>=65"], [[0, 0], [1, 0], [1, 1]])
    assert labels.parse_condition("age>=18,age>=65").tolist() == [1, 1]
    assert labels.parse_condition("age>=65").tolist() == [-1, 1]


def test_values_match_with_or_without_their_group():
    classes = make_labels(["daisy", "rose", "tulip"], np.eye(3, dtype=int))
    names, groups = ["label=rose", "label=Daisy", "pot"], ["label", "label", ""]
    mixed = make_labels(names, [[1, 0, 1], [0, 1, 0]], groups)
    assert mixed.match_labels(classes).tolist() == [1, 0, -1]
    assert classes.match_labels(mixed).tolist() == [1, 0, -1]
    shoes = make_labels(["shoes=red", "hat"], [[1, 1], [0, 0]], ["shoes", ""])
    assert shoes.match_labels(MIXED).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (["", "", ""], "3 attributes"),
        (["a", "a", ""], "1 category with 2 values and 1 attribute"),
        (["a", "a", "b"], "2 categories with 3 values"),
    ],
)
def test_summary_distinguishes_categories_from_attributes(groups, expected):
    assert make_labels(["x", "y", "z"], [[1, 0, 1], [0, 1, 0]], groups).format_summary() == expected
