import os
import shutil
import signal
import threading
import warnings
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import csagan_tf
from csagan_tf.config import Geometry
from csagan_tf.errors import UserError
from csagan_tf.runs import checkpoints
from csagan_tf.training.step_runner import StepRunner
from tests.support import ROOT, assert_same_state, read_log, run_command, run_python, write_image

RANDOM = np.random.default_rng(0)
IMAGES, LABELS = RANDOM.integers(0, 256, (12, 16, 16, 3), np.uint8), np.arange(12) % 3
SMALL = dict(width=2, batch_size=4, verbose=False)


def test_arrays_train_and_resume_as_the_command_does_on_their_npz(monkeypatch, capsys):
    monkeypatch.setattr("csagan_tf.training.logs.recorder.LOG_SECONDS", 1e9)  # No timed rows.
    np.savez("set.npz", images=IMAGES, labels=LABELS, label_names=["a", "b", "c"])
    run_command(
        "--dataset=set.npz", "--run_dir=command", "--width=2", "--batch_size=4", "--steps=4"
    )
    capsys.readouterr()
    csagan_tf.train(IMAGES, LABELS, label_names=["a", "b", "c"], run_dir="actual", steps=2, **SMALL)
    model = csagan_tf.train(run_dir=Path("actual"), steps=4, verbose=False)
    assert capsys.readouterr() == ("", "")
    assert_same_state("actual", "command")
    assert sorted(os.listdir("actual")) == sorted(os.listdir("command"))
    np.testing.assert_array_equal(model.sample("b"), csagan_tf.load("command").sample("b"))
    assert model.log["step"].tolist() == [row["step"] for row in read_log("actual")] == [2, 4]
    np.testing.assert_array_equal(model.sample(1), model.sample("b"))
    with pytest.raises(UserError, match="have changed"):
        csagan_tf.train(IMAGES[1:], LABELS[1:], run_dir="actual", steps=5)
    shutil.copytree(ROOT / "tests/fixtures/format_2/run", "actual", dirs_exist_ok=True)
    with pytest.raises(UserError, match="now holds another run"):
        len(model.log)


def state_of_the_process():
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return set(threading.enumerate()), [*map(signal.getsignal, numbers)], warnings.showwarning


def test_an_interrupt_saves_and_nothing_is_left_behind(monkeypatch):
    before, step = state_of_the_process(), StepRunner.__call__

    def run_and_interrupt(self, count):
        signal.raise_signal(signal.SIGINT)
        return step(self, count)

    monkeypatch.setattr(StepRunner, "__call__", run_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        csagan_tf.train(IMAGES, LABELS, run_dir="run", width=2, batch_size=4)
    assert csagan_tf.load("run").step == 1 and checkpoints.get_best_path(Path("run")).exists()
    assert state_of_the_process() == before


def test_a_script_with_no_main_guard_trains_on_a_directory_in_a_thread():
    for index in range(140):
        write_image(f"photos/{index % 2}/{index}.png", index)
    Path("script.py").write_text("""
import concurrent.futures, multiprocessing, threading
import csagan_tf, tensorflow
with concurrent.futures.ThreadPoolExecutor() as pool:
    model = pool.submit(csagan_tf.train, "photos/", steps=1, width=2).result()
model.grid()
print(model.step, threading.active_count(), len(multiprocessing.active_children()))
""")
    assert run_python(Path("script.py")).split() == ["1", "1", "0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: csagan_tf.train("mnist_small", widht=3), "`widht`. The nearest are: width"),
        (lambda _: csagan_tf.train("mnist_small", steps=2.5), "steps=2.5 must be a whole"),
        (lambda _: csagan_tf.train("mnist_small", LABELS), "go with an array of images"),
        (lambda _: csagan_tf.train("mnist_small", learning_rate=1), "nearest are: g_lr, d_lr"),
        (lambda _: csagan_tf.train((IMAGES, LABELS)), "as two arguments"),
        (lambda _: csagan_tf.train("gone"), "dataset='"),
        (lambda run: csagan_tf.train(run_dir=run, width=9), "width=8, not width=9"),
        (lambda run: csagan_tf.evaluate(run, featurs="judge"), "nearest are: features"),
        (lambda run: csagan_tf.load(run, checkpoint="Best"), "checkpoint='Best' is not latest"),
        (
            lambda run: csagan_tf.train("mnist_small", init_from=csagan_tf.load(run, 10)),
            "of step 10",
        ),
        (lambda run: csagan_tf.load(run, 7), "stored steps are: 10, 20, 30"),
        (lambda run: csagan_tf.load(run).sample([0, 1, 0, 0]), "go to `generate`"),
        (lambda run: csagan_tf.load(run).sample(truncation=-1), "truncation=-1.0 is out of"),
        (lambda _: csagan_tf.presets.configure(Geometry(16, 1, 0), glr=1), "nearest are: g_lr"),
    ],
)
def test_invalid_arguments_are_named_as_keywords(trained_run, call, message):
    with pytest.raises(UserError) as error:
        call(trained_run)
    assert message in str(error.value) and " --" not in str(error.value)


def test_the_model_gives_what_the_commands_write(trained_run):
    model = csagan_tf.load(trained_run)
    images = model.sample("red,Is_Big=0", 8)
    for condition in (["red", "Is_Big=0"], {"colour": "red", "Is_Big": False}):
        np.testing.assert_array_equal(model.sample(condition, 8), images)
    run_command("sample", f"--run_dir={trained_run}", "--balanced")
    assert model.grid().content == Path("samples.png").read_bytes()
    np.testing.assert_array_equal(model.grid("red,Is_Big=0", "blue").data[:8], images)
    [weights] = model.attention("red", [(1, 2), (9, 9)]).data.values()
    np.testing.assert_allclose(weights.sum((1, 2)), [1, 1], rtol=1e-5)

    earlier = csagan_tf.load(trained_run, 10)
    assert earlier.step == 10 and not np.array_equal(earlier.sample(), model.sample())
    scores = [
        csagan_tf.evaluate(*run, features="judge", num=20, **which)["fid"]
        for run, which in [
            ([earlier], {}),
            ([trained_run], dict(checkpoint=10)),
            ([trained_run], {}),
        ]
    ]
    assert scores[0] == scores[1] != scores[2]


def test_the_example_notebook_runs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "examples" / "quickstart.ipynb", 4)
    [cell] = [cell for cell in notebook.cells if "steps=400" in cell.source]
    cell.source = cell.source.replace("steps=400", "steps=20, width=4")
    nbclient.execute(notebook, kernel_name="python3")
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    assert sum("image/png" in data for data in shown) == 2
    assert Path("shapes_model/saved_model.pb").exists()
