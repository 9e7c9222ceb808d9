from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.data import cache, holdout
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError
from csagan_tf.labels import Labels
from tests.support import get_labels_by_pixel_value, write_image


@given(st.lists(st.integers(0, 4), min_size=1, max_size=200), st.floats(0.01, 0.9))
def test_each_class_is_split_in_proportion_and_keeps_a_training_image(classes, fraction):
    labels, rows = Labels.from_table("abcde", np.eye(5, dtype=np.uint8), np.array(classes))
    is_held_out = holdout.select_held_out(labels, rows, fraction)
    for label in set(classes):
        members = is_held_out[np.equal(classes, label)]
        assert abs(members.sum() - fraction * len(members)) <= 1 and not members.all()


def test_parts_are_disjoint_and_follow_the_files():
    for value in range(30):
        write_image(f"data/{'ab'[value < 10]}/{value}.png", value)
    config = DataConfig(dataset="data", holdout=0.2)
    training, held_out = (cache.prepare_dataset(config, part) for part in (False, True))
    first, second = map(get_labels_by_pixel_value, (training, held_out))
    assert first | second == {value: "ab"[value < 10] for value in range(30)}
    assert (training.labels.totals.tolist(), held_out.labels.totals.tolist()) == ([16, 8], [4, 2])
    assert held_out.read_image_names() == [f"{name}/{value}.png" for value, name in second.items()]
    moved = Path("data").rename("moved")
    config = DataConfig(dataset="moved", holdout=0.2)
    assert cache.prepare_dataset(config).digest == training.digest != held_out.digest
    write_image(moved / held_out.read_image_names()[0], 99)
    assert 99 in cache.prepare_dataset(config, is_held_out=True).images
    with pytest.raises(UserError, match="holds out 0 of 30"):
        cache.prepare_dataset(DataConfig(dataset="moved", holdout=0.001))
