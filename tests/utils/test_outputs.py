"""Outputs never destroy images, and leave nothing behind when they are interrupted."""

import dataclasses
import os
import shutil
import signal
from pathlib import Path

import pytest

import csagan_tf
from csagan_tf.errors import UserError
from csagan_tf.runs.run_directory import Run
from csagan_tf.utils import image_grid, outputs


@pytest.fixture(scope="module")
def trained_model(trained_run):
    return csagan_tf.load(trained_run)


def read_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("output", ["topup/", "topup.npz"])
def test_samples_are_replaced_only_with_overwrite(trained_model, run_failing_command, output):
    trained_model.write_samples(output, "red", num=3)
    expected = read_tree()
    assert "--overwrite" in run_failing_command(
        "sample", f"--run_dir={trained_model.run_dir}", f"--output={output}"
    )
    assert read_tree() == expected
    trained_model.write_samples(output, "blue", num=2, overwrite=True)
    assert read_tree() != expected and not Path("topup/000002.png").exists()


def test_training_data_in_a_subdirectory_is_never_replaced(
    trained_model, run_copy, run_failing_command
):
    trained_model.write_samples("synth/v1/", num=2)
    run = Run.open(run_copy)
    data = dataclasses.replace(run.data, dataset=os.path.abspath("synth"), labels="")
    dataclasses.replace(run, data=data).write_metadata()
    expected = read_tree()
    assert "--overwrite" in run_failing_command("sample", "--weights=digits", "--output=synth/v1/")
    for output in ("synth/v1/", "synth/"):
        message = run_failing_command(
            "sample", "--run_dir=run", f"--output={output}", "--overwrite"
        )
        assert "training data" in message
    assert read_tree() == expected


def test_overwrite_rejects_a_directory_with_foreign_files(trained_model):
    trained_model.write_samples("samples/", num=1)
    Path("samples/notes.txt").touch()
    with pytest.raises(UserError, match="didn't write"):
        trained_model.write_samples("samples/", num=1, overwrite=True)


def test_directory_written_concurrently_is_not_replaced(trained_model):
    with (
        pytest.raises(UserError, match="overwrite"),
        outputs.create_directory_atomic(Path("samples"), "samples"),
    ):
        trained_model.write_samples("samples/", num=1)
    assert os.listdir() == ["samples"] and Path("samples/000000.png").exists()


def test_working_directory_keeps_its_inode(trained_model):
    inode = os.stat(".").st_ino
    for count in (2, 1):
        trained_model.write_samples(".", num=count, overwrite=True)
    assert os.stat(".").st_ino == inode and outputs.is_managed_output(Path())
    assert list(Path().glob("*.png")) == [Path("000000.png")]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
@pytest.mark.parametrize(
    ("output", "module", "function"),
    [("x/", image_grid, "encode_png"), ("x/", os, "replace"), ("x.npz", os, "fsync")],
)
def test_signal_removes_partial_output(
    trained_model, monkeypatch, number, output, module, function
):
    def call_then_signal(*arguments):
        result = original(*arguments)
        if any(Path().glob(".x*")):
            assert callable(signal.getsignal(number))  # The default action would end pytest.
            signal.raise_signal(number)
        return result

    trained_model.write_samples(output, num=2)
    expected, original = read_tree(), getattr(module, function)
    default = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    inherited = signal.signal(number, default)
    monkeypatch.setattr(module, function, call_then_signal)
    with pytest.raises((SystemExit, KeyboardInterrupt)) as raised:
        trained_model.write_samples(output, num=3, seed=1, overwrite=True)
    assert signal.signal(number, inherited) == default
    assert getattr(raised.value, "code", 130) == 128 + number
    assert read_tree() == expected


@pytest.mark.parametrize(("output", "max_count"), [("a/x/", 230), ("a/x.npz", 770)])
def test_request_beyond_free_space_is_rejected_before_writing(
    trained_model, monkeypatch, output, max_count
):
    usage = shutil.disk_usage(".")._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for count in (10**8, max_count + 10):
        with pytest.raises(UserError, match="1 MB free"):
            trained_model.write_samples(output, num=count)
    assert not os.listdir()
    assert trained_model.write_samples(output, num=max_count) == max_count
