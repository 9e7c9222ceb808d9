import sys
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from csagan_tf.errors import UserError
from csagan_tf.inference import animation
from csagan_tf.labels import Labels
from tests.inference.untrained import create_untrained_model
from tests.support import run_command


@pytest.fixture(scope="module")
def small_model():
    return create_untrained_model(Labels(("a", "b"), np.eye(2, dtype=np.uint8), np.array([1, 1])))


def enlarge_image(image, scale):
    return np.kron(image, np.ones((scale, scale, 1), np.uint8))


def make_frames(channels):
    """Return three 5x7 frames of one flat colour each. With alpha, the top row is transparent."""
    colors = np.uint8([[200, 30, 30, 255], [30, 160, 30, 255], [30, 30, 200, 255]])
    frames = np.tile(colors[:, None, None, None], (1, 1, 5, 7, 1))
    frames[:, :, 0, :, 3] = 0
    return frames[..., :channels] if channels > 1 else frames[..., :1] // 2 + frames[..., 1:2] // 4


@given(st.integers(1, 32), st.integers(1, 3), st.integers(1, 3))
def test_tiling_puts_images_in_row_major_order(count, height, width):
    frames = np.random.default_rng(0).integers(1, 256, (2, count, height, width, 3), np.uint8)
    tiled = animation.tile_frames(frames)
    assert tiled.shape[2] <= 8 * width and np.count_nonzero(tiled) == frames.size
    for index in range(count):
        row, column = divmod(index, tiled.shape[2] // width)
        cell = tiled[:, row * height : (row + 1) * height, column * width : (column + 1) * width]
        np.testing.assert_array_equal(cell, frames[:, index])


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_animation_plays_forward_and_backward(suffix, channels):
    frames = make_frames(channels)
    image = Image.open(animation.encode_animation(frames, False, suffix, 10, 3).save(f"x{suffix}"))
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels]
    for frame, index in zip(ImageSequence.Iterator(image), [0, 1, 2, 1], strict=True):
        actual, expected = np.atleast_3d(frame.convert(mode)), enlarge_image(frames[index, 0], 3)
        np.testing.assert_array_equal(actual[3:], expected[3:])
        np.testing.assert_array_equal(actual[..., -1], expected[..., -1])
        assert frame.info["duration"] == 100


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_mp4_is_opaque_and_has_even_sides(channels):
    frames = make_frames(channels)
    animation.write_mp4(Path("x.mp4"), frames, 12.5, 9)
    with av.open("x.mp4") as container:
        assert container.streams.video[0].average_rate == 12.5
        video = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert video.shape == (3, 46, 64, 3)
    assert np.abs(video[:, 30, 30].astype(int) - frames[:, 0, 3, 3, :3]).max() <= 5
    assert (video[:, 2].min() > 240) == (channels == 4)


def test_each_output_holds_the_interpolation_and_can_be_replaced(small_model):
    settings = dict(to_seed=(1, 2), frames=5)
    expected = small_model.interpolate(**settings).data
    for output in ["x.png", "x.gif", "x.webp", "x.mp4", "frames/"] * 2:
        small_model.write_interpolation(output, overwrite=True, **settings)
    assert Image.open("x.gif").size == Image.open("x.webp").size == (512, 512)
    frames = [np.asarray(Image.open(path)) for path in sorted(Path("frames").glob("*.png"))]
    np.testing.assert_array_equal(frames, expected[:, 0, ..., 0])
    with pytest.raises(UserError, match="overwrite"):
        small_model.write_interpolation("frames/")
    with pytest.raises(UserError, match="scale=32 gives a side of 20,480 pixels"):
        small_model.write_interpolation("x.png", frames=40, scale=32)
    with pytest.raises(UserError, match="nearest are: fps"):
        small_model.write_interpolation("x.gif", fsp=3)


def test_scale_enlarges_each_kind_of_sample_output(small_model):
    expected = enlarge_image(small_model.sample("a", 1)[0], 3)
    for output in ("x.npz", "x/", "x.png"):
        small_model.write_samples(output, "a", num=1, scale=3)
    np.testing.assert_array_equal(np.load("x.npz")["images"], [expected])
    np.testing.assert_array_equal(Image.open("x/a/000000.png"), expected[..., 0])
    np.testing.assert_array_equal(np.asarray(Image.open("x.png"))[-50:-2, 2:50, :1], expected)


def test_command_writes_a_video_or_names_the_missing_extra(
    trained_run, run_failing_command, monkeypatch
):
    flags = ["interpolate", f"--run_dir={trained_run}", "--frames=3", "--fps=30", "--scale=2"]
    run_command(*flags, "--output=x.mp4")
    with av.open("x.mp4") as container:
        [stream] = container.streams
        assert (stream.frames, stream.average_rate, stream.cctx.width) == (3, 30, 32)
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install av" in run_failing_command(*flags, "--output=x.mp4")
