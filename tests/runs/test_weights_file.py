import dataclasses
import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import csagan_tf
from csagan_tf import bundled_models
from csagan_tf.data.config import Preprocessing
from csagan_tf.errors import UserError
from csagan_tf.inference import loading
from csagan_tf.runs import weights_file
from tests.support import ROOT, run_command


@pytest.fixture(scope="module")
def weights_path(trained_run, tmp_path_factory):
    return csagan_tf.load(trained_run).export(tmp_path_factory.mktemp("weights") / "x.safetensors")


def read_contents(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["csagan_tf"]), safetensors.numpy.load_file(path)


def write_modified_weights(path, arrays=None, settings=None, **changes):
    """Return a changed copy whose checksum is right."""
    record, old = read_contents(path)
    del record["sha256"]
    record |= changes | dict(settings=record["settings"] | (settings or {}))
    arrays = old | (arrays or {})
    record["sha256"] = weights_file.compute_checksum(record, arrays)
    safetensors.numpy.save_file(arrays, "bad.safetensors", {"csagan_tf": json.dumps(record)})
    return "bad.safetensors"


def test_weights_file_generates_its_runs_images_and_can_be_rewritten(trained_run, weights_path):
    run_command(
        "sample", f"--run_dir={trained_run}", "--condition=Is_Big", "--seed=9", "--output=run.npz"
    )
    run_command(
        "sample", f"--weights={weights_path}", "--condition=Is_Big", "--seed=9", "--output=file.npz"
    )
    run, file = np.load("run.npz"), np.load("file.npz")
    assert np.abs(run["images"].astype(int) - file["images"]).max() <= 2
    for name in ("z", "labels", "label_names"):
        np.testing.assert_array_equal(run[name], file[name])
    assert csagan_tf.load(weights_path).config == csagan_tf.load(trained_run).config
    run_command("export", f"--weights={weights_path}", "--format=weights")
    assert Path(weights_path.name).read_bytes() == weights_path.read_bytes()
    with pytest.raises(UserError, match="an input of this call"):
        csagan_tf.load(weights_path.name).export(format="weights")
    assert read_contents(weights_path)[1]["generator/image/kernel"].dtype == np.float16


def test_weights_that_float16_would_degrade_stay_float32(trained_run):
    snapshot, _ = loading.load_snapshot(trained_run, "latest")
    # Spectral norm undoes the scale, but float16 would round all of this kernel to zero.
    weights = {**snapshot.weights, "conv4/kernel": 1e-8 * snapshot.weights["conv4/kernel"]}
    model = csagan_tf.Model(dataclasses.replace(snapshot, weights=weights))
    np.testing.assert_array_equal(
        csagan_tf.load(model.export(format="weights")).sample(), model.sample()
    )


def test_it_holds_no_path_and_keeps_the_crop(trained_run, shapes_dir):
    snapshot, _ = loading.load_snapshot(trained_run, "latest")
    config = dataclasses.replace(snapshot.config, init_from="/home/someone/secret")
    path, reading = Path("x.safetensors"), Preprocessing(face=True)
    weights_file.write_weights(path, dataclasses.replace(snapshot, config=config), reading)
    for word in ("secret", shapes_dir.name, trained_run.parent.name, ".png", "discriminator/"):
        assert word.encode() not in path.read_bytes()
    assert weights_file.get_preprocessing(*loading.load_snapshot(path, "latest")) == reading


def test_corrupt_and_foreign_files_are_named(weights_path, run_failing_command):
    whole = weights_path.read_bytes()
    for content, cause in [
        (b"", ""),
        (whole[:-9], ""),
        (whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], "checksum"),
        (whole.replace(b"Is_Big", b"Is_Bug"), "checksum"),
        (b"\x80\x04\x95" + 99 * b"pickle", "start"),
        (safetensors.numpy.save(dict(w=np.ones(3))), "another program"),
        (safetensors.numpy.save({}, dict(csagan_tf="[" * 10**5)), ""),
    ]:
        Path("bad.safetensors").write_bytes(content)
        message = run_failing_command("sample", "--weights=bad.safetensors")
        assert "bad.safetensors is corrupt, or is no weights file" in message and cause in message
    assert "as --weights=flowers" in run_failing_command("sample", "--run_dir=flowers")
    assert "gone is not a run directory, a file or" in run_failing_command(
        "sample", "--weights=gone"
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (dict(format=weights_file.FORMAT + 1), "Upgrade"),
        (dict(settings=dict(from_the_future=1)), "Upgrade"),
        (dict(settings=dict(width=512), image_size=256), "don't fit"),  # Gigabytes of weights.
        (dict(settings=dict(width=10**6)), "out of range"),
        (dict(channels=10**6), "channels"),
        (dict(label_names=["a"] * 9), "labels"),
        (dict(arrays=dict(counts=np.zeros(6, np.int64))), "labels"),
        (dict(arrays={"generator/image/bias": np.float32([0, np.nan, 0])}), "not finite"),
    ],
)
def test_invalid_metadata_is_rejected_before_allocation(weights_path, changes, cause):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(UserError, match=rf"bad\.safetensors .*{cause}"):
        csagan_tf.load(write_modified_weights(weights_path, **changes))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.3 * peak


def test_a_name_means_a_bundled_model_unless_a_run_has_it(weights_path, trained_run, monkeypatch):
    monkeypatch.setattr(bundled_models, "DIRECTORY", weights_path.parent)
    Path("x").mkdir()  # Such as the user's photos of the same things.
    assert csagan_tf.load("x").run_dir is None
    with pytest.raises(UserError, match="not a run directory"):
        csagan_tf.load(Path("x"))
    shutil.copytree(trained_run, "x", dirs_exist_ok=True)
    assert csagan_tf.load("x").run_dir == Path("x")


def test_bundled_models_are_complete_small_and_have_cards():
    for path in bundled_models.list_models().values():
        weights_file.read_weights(path)
        assert path.with_suffix(".md").is_file()
    assert sum(path.stat().st_size for path in bundled_models.list_models().values()) < 10**7


@pytest.mark.parametrize(
    ("name", "label", "shape"), [("digits", 7, (28, 28, 1)), ("flowers", "roses", (128, 128, 3))]
)
def test_each_bundled_model_is_complete_and_has_a_card(name, label, shape):
    path = ROOT / "csagan_tf" / "bundled_models" / f"{name}.safetensors"
    assert csagan_tf.load(path).sample(label, 2).shape == (2, *shape)
    assert path.with_suffix(".md").read_text().startswith(f"# `{name}`")
