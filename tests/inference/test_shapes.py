"""RGBA sprites of 24x48 and photos of 96x64, through every command at their own shape."""

import contextlib
import dataclasses
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import csagan_tf
from csagan_tf.config import Config, Geometry
from csagan_tf.evaluation import classifier
from csagan_tf.inference import batches
from csagan_tf.inference.sampler import Sampler
from csagan_tf.labels import Labels
from csagan_tf.memorization import checker
from csagan_tf.models import calibration
from csagan_tf.training.logs import monitor
from csagan_tf.utils.image_grid import render_grid
from experiments.sprites import CLASSES, write_sprites
from tests.inference.browser import wait_for_selection
from tests.inference.test_export import load_litert, load_onnx
from tests.inference.test_html_export import open_export
from tests.support import make_smooth_images, prepare_dataset, run_command, write_image

SHAPES = dict(sprites=(48, 24, 4), photos=(64, 96, 3))


@dataclasses.dataclass
class Case:
    data_dir: Path
    shape: tuple[int, int, int]
    model: csagan_tf.Model


@pytest.fixture(scope="module", params=SHAPES)
def shape_case(request, tmp_path_factory, _isolated_cache):
    """A run that was resumed once. No flag gives its shape."""
    root = tmp_path_factory.mktemp(request.param)
    if request.param == "sprites":
        write_sprites(root / "data", 12)
    else:
        for index, pixels in enumerate(make_smooth_images(0, 12, 150)[:, :100]):
            Image.fromarray(pixels).save(
                write_image(root / f"data/{CLASSES[index % 3]}/{index}.jpg")
            )
    flags = ["--preset=paper", "--width=1", "--batch_size=4", "--steps=1"]
    flags += [f"--{n}_attention={8 if request.param == 'sprites' else 'none'}" for n in "gd"]
    with (
        mock.patch.object(monitor, "EXAMPLE_COUNT", 4),
        mock.patch.object(
            batches, "render_preview", return_value=render_grid([np.zeros((1, 9, 9, 1))])
        ),
        mock.patch.object(calibration, "CALIBRATION_EXAMPLES", 8),
        contextlib.chdir(root),
    ):
        run_command("train", "--dataset=data", "--run_dir=run", *flags)
        run_command("train", "--run_dir=run", "--steps=2")
    return Case(root / "data", SHAPES[request.param], csagan_tf.load(root / "run"))


def assert_close(actual, expected):
    """Where alpha is at its threshold, rounding may toggle a pixel."""
    assert actual.shape == expected.shape
    assert (
        np.mean(np.abs(actual.astype(int) - expected) > 2) < 0.01 * (actual.shape[-1] == 4) + 1e-9
    )


def test_inspect_sample_and_evaluate(shape_case, capsys, monkeypatch):
    run_command("inspect", f"--dataset={shape_case.data_dir}")
    assert "images, {1}x{0}, 3 classes".format(*shape_case.shape) in capsys.readouterr().out
    assert shape_case.model.step == 2
    shape_case.model.write_samples("samples/", num=6)
    pixels = np.stack([Image.open(path) for path in Path("samples").rglob("*.png")])
    assert pixels.shape == (6, *shape_case.shape)
    if shape_case.shape[2] == 4:
        assert np.unique(pixels[..., 3]).tolist() == [0, 255]
        assert not pixels[pixels[..., 3] == 0].any()
    monkeypatch.setattr(classifier, "BATCH_SIZE", 4)
    record = csagan_tf.evaluate(shape_case.model, features="judge", num=6)
    assert record["image_size"] == "{1}x{0}".format(*shape_case.shape) and np.isfinite(
        record["fid"]
    )
    if shape_case.shape[2] == 4:
        copied = csagan_tf.evaluate(
            shape_case.model.run_dir, features="judge", generated=shape_case.data_dir
        )
        assert copied["fid"] < 1e-3 * record["fid"] and copied["memorized"]


def test_every_export(shape_case, browser_page, monkeypatch):
    monkeypatch.setattr(checker, "SAMPLE_COUNT", 4)
    model, z = shape_case.model, np.random.default_rng(0).standard_normal((3, 128), np.float32)
    expected = model.generate(z, labels := np.eye(3, dtype=np.float32))
    assert_close(csagan_tf.load(model.export("x.safetensors")).generate(z, labels), expected)
    saved_model = tf.saved_model.load(str(model.export("saved/")))
    served = saved_model.signatures["serving_default"](z=z, condition=labels)
    assert_close(served["images"].numpy(), expected)
    for path, load_export in {"x.tflite": load_litert, "x.onnx": load_onnx}.items():
        assert_close(load_export(str(model.export(path)))[1](z, labels)[0], expected)
    open_export(browser_page, model, "?pick=2")
    actual = wait_for_selection(browser_page)[..., : shape_case.shape[2]]
    assert_close(actual, model.sample(num=1, seed=2)[0])


@pytest.mark.parametrize("shape_case", ["sprites"], indirect=True)
def test_attention_and_video(shape_case):
    model, (height, width, _) = shape_case.model, shape_case.shape
    path = next(shape_case.data_dir.rglob("*.*"))
    for image in (None, path):
        figure = model.attention(points=[(width - 1, height - 1)], image=image)
        [weights] = figure.data.values()
        assert weights.shape[1] * width == weights.shape[2] * height
    with av.open(model.write_interpolation("x.mp4", frames=2, scale=1)) as video:
        assert next(video.decode()).to_ndarray(format="rgb24").shape == (height, width, 3)


@pytest.mark.filterwarnings("ignore:The image is unlike")
@pytest.mark.parametrize("shape_case", ["sprites"], indirect=True)
def test_edit_keeps_binary_alpha_and_other_flags_do_not_resume(shape_case, run_failing_command):
    path = next(shape_case.data_dir.glob("archer/*.png"))
    edited = shape_case.model.edit(path, "wizard", "archer").data
    assert edited.shape == shape_case.shape and np.unique(edited[..., 3]).tolist() == [0, 255]
    for flag in ("--background=white", "--image_size=48x24"):
        assert f"not {flag}" in run_failing_command(
            "train", f"--run_dir={shape_case.model.run_dir}", flag
        )


def test_judge_learns_the_rotation_of_unlabelled_sprites(monkeypatch):
    monkeypatch.setattr(classifier, "BATCH_SIZE", 8)
    data = prepare_dataset(write_sprites(Path("data"), 12), folders="ignore")
    judge = classifier.EvaluationClassifier(data)
    for turns in range(4):
        logits = judge.compute_logits(np.rot90(data.images, turns, (1, 2)))
        assert np.mean(logits.argmax(1) == turns) > 0.8


@pytest.mark.parametrize(
    ("alpha_margin", "expected"),
    [(0, [0, 5, 100, 200, 250]), (0.05, [0, 0, 100, 200, 255]), (0.5, [0, 0, 0, 255, 255])],
)
def test_alpha_margin_rounds_alpha_and_clears_the_invisible_colors(alpha_margin, expected):
    pixels = np.uint8([[[[70, 80, 90, alpha] for alpha in (0, 5, 100, 200, 250)]]])
    generator = mock.Mock(
        return_value=tf.constant(pixels / 127.5 - 1, tf.float32),
        config=Config(alpha_margin=alpha_margin),
        geometry=Geometry(16, 4, 0),
    )
    labels = Labels((), np.zeros((1, 0), np.uint8), np.array([1]))
    actual = Sampler(generator, labels).render_images(None, None).numpy()[0, 0].tolist()
    assert actual == [[70, 80, 90, alpha] if alpha else [0] * 4 for alpha in expected]
