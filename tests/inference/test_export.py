import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter

import csagan_tf
from csagan_tf.inference.options import ExportOptions
from csagan_tf.labels import Labels
from csagan_tf.layers import dot_product
from csagan_tf.utils import outputs
from tests.inference.untrained import create_untrained_model
from tests.support import ROOT, run_command, run_python

CLIENT = """
import sys, numpy as np, tensorflow as tf
model, expected = tf.saved_model.load("model"), np.load("x.npz")
def assert_close(result, count):
    assert result["images"].dtype == tf.uint8
    assert np.abs(result["images"].numpy().astype(int) - expected["images"][:count]).max() <= 1
for count in (1, 7, 100):
    z, labels = tf.constant(expected["z"][:count]), tf.constant(expected["labels"][:count])
    assert_close(model.signatures["serving_default"](z=z, condition=labels), count)
    assert_close(model.signatures["complete"](z=z, condition=labels), count)
    condition, seed = tf.constant([-1, -1, -1, 0]), tf.constant(5, tf.int64)
    result = model.signatures["sample"](seed=seed, count=tf.constant(count), condition=condition)
    assert_close(result, count)
inputs = dict(z=z, condition=-tf.ones_like(labels))
served, completed = (model.signatures[name](**inputs) for name in ("serving_default", "complete"))
np.testing.assert_array_equal(served["images"], completed["images"])
assert "csagan_tf" not in sys.modules
print(*(name.decode() for name in model.signatures["label_names"]()["label_names"].numpy()))
"""


def test_the_saved_model_equals_sample_without_this_package(trained_run, monkeypatch):
    monkeypatch.setattr(dot_product, "LARGE_MAP", 1)
    run_command(
        "sample",
        f"--run_dir={trained_run}",
        "--num=100",
        "--seed=5",
        "--condition=Is_Big=0",
        "--output=x.npz",
    )
    run_command("export", f"--run_dir={trained_run}", "--output=model")
    assert run_python(CLIENT, PYTHONPATH="").split() == np.load("x.npz")["label_names"].tolist()
    stored = b"".join(path.read_bytes() for path in Path("model").rglob("*.*") if path.is_file())
    assert not any(word in stored for word in (b"discriminator", b"optimizer", b"00.png"))


def load_litert(path):
    interpreter = Interpreter(path)
    names = interpreter.get_signature_runner("label_names")()["label_names"]
    complete, serve = map(interpreter.get_signature_runner, ("complete", "serving_default"))

    def run_model(z, condition):
        result = complete(z=z, condition=condition)
        for labels in (condition, result["labels"]):
            np.testing.assert_array_equal(serve(z=z, condition=labels)["images"], result["images"])
        return result["images"], result["labels"]

    return [name.decode() for name in names], run_model


def load_onnx(path):
    session = onnxruntime.InferenceSession(path)
    names = json.loads(session.get_modelmeta().custom_metadata_map["label_names"])
    return names, lambda z, condition: session.run(None, dict(z=z, condition=condition))


RUNTIMES = pytest.mark.parametrize(
    ("path", "load_export"), [("x.tflite", load_litert), ("x.onnx", load_onnx)]
)


@RUNTIMES
def test_export_equals_sample_in_its_runtime(trained_run, monkeypatch, path, load_export):
    monkeypatch.setattr(dot_product, "LARGE_MAP", 1)
    run_command("sample", f"--run_dir={trained_run}", "--num=7", "--output=x.npz")
    run_command("export", f"--run_dir={trained_run}", f"--output={path}")
    outputs.validate_output_path(path, [Path(path).suffix], "an export")  # It can be replaced.
    expected, (names, run) = np.load("x.npz"), load_export(path)
    assert names == expected["label_names"].tolist()
    for count in (1, 7):
        images, _ = run(expected["z"][:count], expected["labels"][:count])
        assert np.abs(images.astype(int) - expected["images"][:count]).max() <= 1
    for directory in (trained_run.parent, Path(csagan_tf.__file__).parent):
        assert bytes(directory) not in Path(path).read_bytes()


@RUNTIMES
def test_unspecified_labels_come_from_matching_or_nearest_rows(path, load_export):
    rows, counts = np.uint8([[1, 0, 0], [1, 0, 1], [0, 1, 1]]), np.array([10, 30, 60])
    model = create_untrained_model(Labels(("a", "b", "c"), rows, counts), g_attention=(8,))
    _, run = load_export(str(model.export(path)))
    z = np.random.default_rng(0).standard_normal((6000, 128), np.float32)
    z[:3] = 0
    images, labels = run(z, np.tile(np.float32([[-1, -1, -1], [1, -1, -1], [1, 1, -1]]), (2000, 1)))
    np.testing.assert_allclose(
        labels.reshape(2000, 3, 3).mean(0), [[0.4, 0.6, 0.9], [1, 0, 0.75], [1, 1, 0.9]], atol=0.03
    )
    assert abs(np.corrcoef(z[::3, 0], labels[::3, 0])[0, 1]) < 0.08
    assert np.abs(images[:9].astype(int) - model.generate(z[:9], labels[:9])).max() <= 1


@RUNTIMES
def test_a_model_without_labels_takes_an_empty_condition(path, load_export):
    model = create_untrained_model(Labels((), np.zeros((1, 0), np.uint8), np.array([5])))
    names, run = load_export(str(model.export(path)))
    z, no_labels = np.ones((2, 128), np.float32), np.zeros((2, 0), np.float32)
    assert (
        names == []
        and np.abs(run(z, no_labels)[0].astype(int) - model.generate(z, no_labels)).max() <= 1
    )


def test_missing_converter_is_reported(trained_run, run_failing_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    assert "pip install tf2onnx" in run_failing_command(
        "export", f"--run_dir={trained_run}", "--output=x.onnx"
    )


def test_litert_export_of_an_untrained_generator_runs_with_non_ascii_labels():
    labels = Labels(("café", "Smiling"), np.eye(2, dtype=np.uint8), np.array([1, 1]))
    model = create_untrained_model(labels, max_offset=0, g_attention=(8,))
    model.export("faces.tflite")
    page = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    example = {}
    exec(page.partition("## LiteRT\n\n```python")[2].partition("```")[0], example)
    assert example["names"] == ["café", "Smiling"]
    expected = model.generate(example["z"], np.float32([[0, 1]] * 4))
    assert np.abs(example["images"].astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    "flags", [["--output=x.pt"], ["--output=x.h5"], ["--output=x.h5", "--format=saved_model"]]
)
def test_unknown_extension_is_rejected(run_failing_command, flags):
    assert flags[0] in run_failing_command("export", "--weights=digits", *flags)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("output", ["", "model", "models/1", "model-1.0", "model.v2/"])
def test_output_without_an_extension_is_a_saved_model(output):
    assert ExportOptions(output=output).resolve_format() == "saved_model"
