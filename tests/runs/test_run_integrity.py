"""No accident silently costs a user training, or mixes two runs."""

import dataclasses
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import csagan_tf
from csagan_tf.runs import checkpoints, rollback
from csagan_tf.runs.run_directory import Run
from csagan_tf.training.logs import recorder
from tests.support import get_train_flags, read_log, run_command


def test_another_runs_checkpoint_is_rejected(run_copy, shapes_dir, run_failing_command):
    run_command(*get_train_flags(shapes_dir), "--run_dir=other", "--seed=1", "--steps=1")
    shutil.copy(checkpoints.list_checkpoints(Path("other"))[0], checkpoints.get_path(run_copy, 40))
    shutil.copy(checkpoints.get_best_path(Path("other")), checkpoints.get_best_path(run_copy))
    for command in (["sample"], ["sample", "--checkpoint=best"], ["train", "--steps=50"]):
        assert "belongs to another run" in run_failing_command(*command, "--run_dir=run")


def test_a_run_without_its_checkpoints_keeps_its_log(run_copy, run_failing_command):
    before = read_log(run_copy)
    shutil.rmtree(run_copy / "checkpoints")
    assert "are missing" in run_failing_command("--run_dir=run", "--steps=31")
    assert read_log(run_copy) == before


def test_a_lack_of_memory_is_not_reported_as_corruption(run_copy, run_failing_command, monkeypatch):
    def too_much(*_, **__):
        raise MemoryError

    before = sorted(os.listdir(run_copy / "checkpoints"))
    with monkeypatch.context() as patch:
        patch.setattr(np.lib.npyio.NpzFile, "__getitem__", too_much)
        with pytest.raises(MemoryError):
            checkpoints.read_state(checkpoints.list_checkpoints(run_copy)[0])
        assert "out of memory" in run_failing_command("--run_dir=run", "--steps=31", status=1)
    assert sorted(os.listdir(run_copy / "checkpoints")) == before


@given(st.integers(1, 300), st.integers(1, 5000))
def test_retained_checkpoints_are_few_and_cover_the_run(count, interval):
    kept = []
    for step in range(interval, count * interval + 1, interval):
        kept = checkpoints.select_retained_steps([*kept, step])
    assert len(kept) == min(count, 8)
    assert kept[-3:] == [interval * n for n in range(max(count - 2, 1), count + 1)]
    assert np.diff([0, *kept]).max() <= max(interval, count * interval / 3)


def test_rollback_archives_later_outputs_and_a_repeat_resumes(
    trained_run, run_copy, run_failing_command
):
    def list_steps():
        return [checkpoints.get_step(path) for path in checkpoints.list_checkpoints(run_copy)]

    def read_files(directory):
        return {path.name: path.read_bytes() for path in directory.iterdir()}

    assert "not --g_lr" in run_failing_command("--run_dir=run", "--g_lr=1e-5")
    command = ["--run_dir=run", "--checkpoint=10", "--g_lr=1e-5"]
    run_command(*command, "--steps=12")
    assert list_steps() == [12, 10] and csagan_tf.load("run", "best").step <= 12
    assert {10, 12} <= {row["step"] for row in read_log(run_copy)} <= set(range(13))
    assert read_log(run_copy)[-1]["g_lr"] == pytest.approx(1e-5)
    assert read_files(run_copy / "samples").keys() == {"latest.png", "step-0000012.png"}
    archive = run_copy / "abandoned-1"
    assert read_log(archive) == read_log(trained_run)
    for name in ("tensorboard", "samples"):
        assert read_files(archive / name) == read_files(trained_run / name)
    for name in ("best.npz", "step-0000000030.npz"):
        assert (archive / name).read_bytes() == (trained_run / "checkpoints" / name).read_bytes()

    checkpoints.get_path(run_copy, 10).unlink()  # A long run rotates it out.
    run_command(*command, "--steps=12")
    assert list_steps() == [12] and not (run_copy / "abandoned-2").exists()
    run = Run.open(run_copy)
    for changes, checkpoint, expected in [
        (dict(steps=99), "10", True),
        (dict(steps=11), "10", False),
        (dict(seed=1), "10", False),
        ({}, "12", False),
    ]:
        requested = dataclasses.replace(run, config=dataclasses.replace(run.config, **changes))
        assert rollback.is_repeated(requested, checkpoint) == expected


def test_a_run_that_is_out_of_time_is_scored_and_previewed(shapes_dir, monkeypatch):
    was_previewed = []
    monkeypatch.setattr(recorder, "PREVIEW_SECONDS", 0)
    run_command(*get_train_flags(shapes_dir), "--run_dir=run", "--minutes=0.0001")
    assert "score" in read_log("run")[-1] and csagan_tf.load("run", "best").step == 1
    first = Path("run/samples/latest.png").read_bytes()
    monkeypatch.setattr(
        recorder.Recorder,
        "_save_checkpoint",
        lambda *_: was_previewed.append(first != Path("run/samples/latest.png").read_bytes()),
    )
    run_command("--run_dir=run", "--steps=3")
    assert was_previewed == [True]  # Step 2 wrote one, though it saved nothing.


def test_no_output_replaces_training_data_or_another_kind_of_output(
    trained_run, shapes_dir, run_failing_command
):
    run = f"--run_dir={trained_run}"
    run_command("inspect", *get_train_flags(shapes_dir)[1:4], "--output=set.npz")
    assert "holds a data set" in run_failing_command("sample", run, "--output=set.npz")
    run_command("sample", run, "--num=4", "--output=made.npz")
    assert "--overwrite" in run_failing_command("sample", run, "--output=made.npz")
    assert "--overwrite" in run_failing_command(
        "inspect", *get_train_flags(shapes_dir)[1:4], "--output=set.npz"
    )
    run_command("inspect", *get_train_flags(shapes_dir)[1:4], "--output=set.npz", "--overwrite")
    assert "holds samples" in run_failing_command(
        "inspect", *get_train_flags(shapes_dir)[1:4], "--output=made.npz"
    )

    for output, other in (("x.png", "attention"), ("x/", "export")):
        run_command("sample", run, "--num=1", f"--output={output}")
        assert "holds samples" in run_failing_command(other, run, f"--output={output}")


def test_a_path_with_an_unknown_user_is_an_ordinary_name(run_failing_command):
    assert "not a run directory" in run_failing_command("sample", "--run_dir=~nobody_at_all/run")


def test_fine_tuning_on_other_frequencies_starts_from_the_parents_images(trained_run, shapes_dir):
    header, *rows = (shapes_dir / "labels.csv").read_text().splitlines()
    rows = [
        row for index, row in enumerate(rows) if index < 6 or "red,yes" in row or index % 6 == 0
    ]
    Path("few.csv").write_text("\n".join([header, *rows]))
    frozen = dict(steps=1, g_lr=0, d_lr=0, batch_size=32, label_columns="colour,Is_Big")
    child = csagan_tf.train(shapes_dir / "images", "few.csv", init_from=trained_run, **frozen)
    actual, expected = (m.sample("green,Is_Big=0") for m in (child, csagan_tf.load(trained_run)))
    assert np.abs(actual.astype(int) - expected).mean() < 1
