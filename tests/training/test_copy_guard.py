"""What training and export do once a generator copies. `tests/memorization` covers the check."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import csagan_tf
from csagan_tf.memorization.checker import CopyChecker
from csagan_tf.runs import checkpoints, copy_checks
from csagan_tf.runs.copy_checks import CopyCheck
from csagan_tf.runs.run_directory import Run
from csagan_tf.training import copy_guard
from csagan_tf.training.logs import recorder
from tests.support import assert_same_state, read_log, run_command


@pytest.fixture
def _copies_from_step_25(monkeypatch):
    """The real check runs too, so that it would show if it changed the trajectory."""

    def check_generator(self, generate, step, *arguments):
        check = original(self, generate, step, *arguments)
        return CopyCheck(step, 0.03, True, {"colour=red": 0.09}) if step >= 25 else check

    original = CopyChecker.check_generator
    monkeypatch.setattr(CopyChecker, "check_generator", check_generator)
    monkeypatch.setattr(recorder, "is_check_due", lambda step, _: step % 10 == 0)


def test_schedule_depends_only_on_the_step():
    steps = [step for step in range(1, 20_001) if copy_guard.is_check_due(step, False)]
    assert steps == [1000, 2000, 3000, 4000, 5000, 10_000, 15_000, 20_000]
    assert all(step % recorder.EVENT_STEPS == 0 for step in steps)
    assert copy_guard.is_check_due(501, True) and not copy_guard.is_check_due(30, True)


@pytest.mark.usefixtures("_copies_from_step_25")
def test_training_stops_at_the_last_checkpoint_that_does_not_copy(trained_run, run_copy, capsys):
    settings = dict(run_dir="run", steps=1000, checkpoint=10, checkpoint_steps=10)
    model = csagan_tf.train(**settings)
    message = capsys.readouterr().err
    assert "step 30 the generator copies" in message and "9.0% of 'colour=red'" in message
    assert "back at step 20" in message and "allow_copies=True" in message
    assert model.step == csagan_tf.load("run").step == read_log("run")[-1]["step"] == 20
    assert read_log("run")[-1]["copied_share"] == 0 and csagan_tf.load("run", "best").step <= 20
    np.testing.assert_array_equal(model.sample(), csagan_tf.load(trained_run, 20).sample())
    assert Path("run/abandoned-2/step-0000000030.npz").exists()
    assert "under the limit" in model.describe_export()

    run_command("--run_dir=run", "--checkpoint=10")
    output = capsys.readouterr()
    assert "Not resuming" in output.err and "--run_dir=run --allow_copies" in output.out
    assert checkpoints.load_state(run_copy)["step"] == 20

    run_command("--run_dir=run", "--steps=30", "--allow_copies")
    assert "Warning: At step 30" in capsys.readouterr().err
    assert_same_state(run_copy, trained_run)


@pytest.mark.usefixtures("_copies_from_step_25")
def test_unchecked_run_that_already_copies_is_left_as_it_is(
    run_copy, run_failing_command, monkeypatch, capsys
):
    assert "--force" in run_failing_command("export", "--run_dir=run", "--output=x.safetensors")
    assert not Path("x.safetensors").exists()
    monkeypatch.setattr(copy_guard, "MIN_CHECKED_STEP", 30)
    assert csagan_tf.train(run_dir="run", steps=40).step == 30
    assert "Not resuming" in capsys.readouterr().err and not list(run_copy.glob("abandoned-*"))


def test_export_without_the_data_uses_the_recorded_checks(run_copy, run_failing_command, capsys):
    run = Run.open(run_copy)
    dataclasses.replace(run, data=dataclasses.replace(run.data, dataset="/moved")).write_metadata()
    assert "not checked" in csagan_tf.load("run").describe_export()
    checks = [CopyCheck(10, 0.0, False, {}), CopyCheck(30, 0.05, True, {"Is_Big": 0.2})]
    copy_checks.write_checks(run_copy, checks)
    command = ["export", "--run_dir=run", "--output=x.safetensors"]
    for checkpoint in ("latest", "20"):
        assert "20.0% of 'Is_Big'" in run_failing_command(*command, f"--checkpoint={checkpoint}")
    assert "under the limit" in csagan_tf.load("run", 10).describe_export()
    run_command(*command, "--force")
    output = capsys.readouterr().out
    for expected in ("reproduces training images", "'colour=red'", "48 training images", "step 30"):
        assert expected in output
