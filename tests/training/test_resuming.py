import errno
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import csagan_tf
from csagan_tf.runs import checkpoints, run_directory
from csagan_tf.training.step_runner import StepRunner
from tests.support import (
    COMMAND,
    SMALL_MODEL_FLAGS,
    assert_same_state,
    get_environment,
    get_train_flags,
    read_log,
    run_command,
    write_image,
)


def read_events(run):
    events = (
        e
        for path in sorted(Path(run, "tensorboard").iterdir())
        for e in LegacyEventFileLoader(str(path)).Load()
    )
    return [(value.tag, event.step) for event in events for value in event.summary.value]


def assert_no_step_twice(run):
    steps = [row["step"] for row in read_log(run)]
    assert steps == sorted(set(steps))
    assert len(read_events(run)) == len(set(read_events(run)))


def test_run_logs_scalars_loss_terms_and_grids(trained_run):
    tags = {tag for tag, _ in read_events(trained_run)}
    assert {"d_loss", "g_loss", "g_lr", "d_real", "d_fake", "images_per_second", "samples"} <= tags
    assert {"d_adversarial", "g_adversarial", "g_auxiliary", "g_switch", "score/random"} <= tags
    assert {"gamma/generator/attention8", "gamma/discriminator/attention8"} <= tags
    assert read_log(trained_run)[-1]["step"] == 30 and read_log(trained_run)[-1]["seconds"] > 0


def test_signals_and_kills_leave_the_result_unchanged(shapes_dir, run_failing_command):
    flags = [*get_train_flags(shapes_dir), "--checkpoint_steps=40"]
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGINT):
        before = checkpoints.list_checkpoints(Path("broken"))
        process = subprocess.Popen(
            [*COMMAND, *flags, "--run_dir=broken"],
            env=get_environment(),
            stderr=subprocess.PIPE,
            text=True,
        )
        while checkpoints.list_checkpoints(Path("broken")) == before:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        if number == signal.SIGTERM:
            assert "Another process" in run_failing_command("--run_dir=broken")
            assert csagan_tf.load("broken").sample(num=1).shape == (1, 16, 16, 3)
        time.sleep(0.1)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number
            assert checkpoints.load_state(Path("broken"))["step"] == read_log("broken")[-1]["step"]
    steps = f"--steps={read_log('broken')[-1]['step'] + 5}"
    run_command("--run_dir=broken", steps)
    run_command(*get_train_flags(shapes_dir), "--run_dir=unbroken", steps)
    assert_same_state("broken", "unbroken")
    assert_no_step_twice("broken")


def test_corrupt_checkpoint_and_truncated_records_are_skipped(trained_run, run_copy):
    newest = checkpoints.list_checkpoints(run_copy)[0]
    data = bytearray(newest.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 400] = b"\xff" * 400
    newest.write_bytes(data)
    for path in (run_copy / "log.jsonl", *(run_copy / "tensorboard").iterdir()):
        os.truncate(path, path.stat().st_size - 7)
    run_command(f"--flagfile={run_copy}/config.flags", f"--run_dir={run_copy}")
    assert_same_state(run_copy, trained_run)
    assert_no_step_twice(run_copy)


def test_a_full_disk_keeps_the_last_checkpoint(
    trained_run, run_copy, run_failing_command, monkeypatch
):
    def raise_disk_full(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", raise_disk_full)
    assert "No space left on device. The checkpoint run/" in run_failing_command(
        "--run_dir=run", "--steps=32", status=1
    )
    assert sorted(os.listdir(run_copy / "checkpoints")) == sorted(
        os.listdir(trained_run / "checkpoints")
    )


@pytest.mark.parametrize(
    ("precision", "message"), [("float32", "not finite"), ("mixed_float16", "keeps overflowing")]
)
def test_divergence_stops_the_run(
    trained_run, run_copy, run_failing_command, monkeypatch, precision, message
):
    start = StepRunner.__init__

    def init_with_nan(self, gan, *arguments):
        gan.discriminator.score.kernel.assign(gan.discriminator.score.kernel * np.nan)
        start(self, gan, *arguments)

    monkeypatch.setattr(StepRunner, "__init__", init_with_nan)
    assert message in run_failing_command(
        "--run_dir=run", "--steps=99", f"--precision={precision}", status=1
    )
    assert_same_state(run_copy, trained_run)


def test_precision_may_change_and_the_data_may_move(run_copy, shapes_dir):
    moved = shutil.copytree(shapes_dir, Path("moved"))
    run_command(
        *get_train_flags(moved),
        "--run_dir=run",
        "--steps=999",
        "--precision=mixed_float16",
        "--minutes=0.0001",
    )
    state = checkpoints.load_state(run_copy)
    assert state["step"] == state["d_optimizer/updates"] == 31


def test_conflicts_are_rejected_by_name(run_copy, shapes_dir, run_failing_command):
    message = run_failing_command("--run_dir=run", "--width=9", "--seed=1")
    assert "--width=8, not --width=9" in message and "--seed=0, not --seed=1" in message
    assert "not --dataset=mnist" in run_failing_command("--run_dir=run", "--dataset=mnist")
    assert "not --label_columns=colour" in run_failing_command(
        "--run_dir=run", "--label_columns=colour"
    )
    write_image(shutil.copytree(shapes_dir / "images", Path("edited")) / "00.png")
    assert "not --dataset=" in run_failing_command("--run_dir=run", "--dataset=edited")


def test_unrelated_directories_and_newer_formats_are_rejected(run_copy, run_failing_command):
    write_image("mine/photo.png")
    assert "not a run directory" in run_failing_command("--dataset=mnist_small", "--run_dir=mine")
    assert os.listdir("mine") == ["photo.png"]
    assert "no run to resume" in run_failing_command("--run_dir=typo")
    (run_copy / "run.json").write_text(json.dumps({"format": run_directory.FORMAT + 1}))
    assert "Upgrade" in run_failing_command("sample", "--run_dir=run")


def test_fine_tuning_on_a_tiny_set_keeps_what_was_learned(trained_run, run_failing_command):
    write_image("new/is big/a.png", (9, 0, 0)), write_image("new/small/a.png", (0, 9, 0))
    assert "--width=8, not --width=4" in run_failing_command(
        "--dataset=new", f"--init_from={trained_run}", "--width=4"
    )
    run_command(
        "--dataset=new",
        f"--init_from={trained_run}",
        "--steps=1",
        "--g_lr=0",
        "--d_lr=0",
        *SMALL_MODEL_FLAGS,
    )
    old, new = (
        checkpoints.load_state(trained_run),
        checkpoints.load_state(Path("runs/new-csagan-fast")),
    )
    np.testing.assert_array_equal(new["generator/conv8/kernel"], old["averaged/conv8/kernel"])
    np.testing.assert_array_equal(
        new["discriminator/conv8/kernel"], old["discriminator/conv8/kernel"]
    )
    np.testing.assert_allclose(
        new["generator/norm4/scale_kernel"][0] / new["generator/norm4/scale"],
        old["averaged/norm4/scale_kernel"][3] / old["averaged/norm4/scale"],
        rtol=1e-5,
    )
    np.testing.assert_array_equal(
        new["generator/conv4/kernel"][..., :129],
        old["averaged/conv4/kernel"][..., np.r_[:128, 131]],
    )
    assert not new["generator/conv4/kernel"][..., 129].any()
