import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf import presets
from csagan_tf.commands import flags
from csagan_tf.config import Geometry
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError
from csagan_tf.runs.settings_file import format_settings


@given(st.integers(0, 300), st.integers(0, 300), st.sampled_from(["x", "X", " \u00d7 "]))
def test_a_size_within_the_limits_round_trips_through_a_flag(width, height, separator):
    text = f"{width}{separator}{height}"
    if not (16 <= width <= 256 and 16 <= height <= 256 and 1 / 4 <= width / height <= 4):
        with pytest.raises(UserError, match=r"from 16 to 256 pixels a side.*4:1"):
            DataConfig(image_size=text)
        return
    stored = format_settings(DataConfig(image_size=text))
    size = flags.parse_flags(stored, [DataConfig])["image_size"]
    assert Geometry(size, 3, 0).shape == (height, width, 3)


@pytest.mark.parametrize("size", [64, "64", "64x64", np.int64(64), 64.0])
def test_a_square_is_stored_as_its_side(size):
    assert Geometry(size, 3, 0).size == DataConfig(image_size=size).image_size == 64


@pytest.mark.parametrize("size", [(48, 24), "24x", "24,48", "24x48x4", "-64", 64.5, True, ""])
def test_other_spellings_are_rejected(size):
    with pytest.raises(UserError, match="WIDTHxHEIGHT"):
        DataConfig(image_size=size)


@given(st.integers(16, 256), st.floats(1, 4), st.booleans(), st.sampled_from(["paper", "fast"]))
def test_every_shape_has_valid_padding_and_affordable_attention(shorter, ratio, is_tall, preset):
    sides = [shorter, min(int(shorter * ratio), 256)][:: 1 if is_tall else -1]
    geometry = Geometry("{}x{}".format(*sides), 3, 0)
    assert min(geometry.base_shape) in (3, 4)
    for side, padding, base in zip(sides[::-1], geometry.padding, geometry.base_shape, strict=True):
        assert side + sum(padding) == base * 2**geometry.stage_count < 1.5 * side
    config = presets.configure(geometry, preset=preset)
    largest = max(config.g_attention + config.d_attention)
    assert largest <= 32 and math.prod(geometry.base_shape) * (largest // 4) ** 2 <= 64**2


def test_alpha_always_has_a_discriminator():
    assert presets.configure(Geometry(128, 3, 0), 500).pixel_weight == 0
    config = presets.configure(Geometry(128, 4, 0), 500)
    assert (config.init_from, config.trains_discriminator) == ("photos", True)
    with pytest.raises(UserError, match="reads alpha"):
        presets.configure(Geometry(128, 4, 0), 500, pixel_weight=0)
