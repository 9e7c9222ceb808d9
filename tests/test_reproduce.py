import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from absl import flags

from csagan_tf import presets
from csagan_tf.commands.flags import parse_flags
from csagan_tf.config import Config, Geometry
from csagan_tf.training.logs import monitor
from experiments import reproduce
from experiments.paper import protocol, tables
from tests.support import ROOT, read_log, run_command


def test_reproduce_writes_the_table_and_skips_finished_runs(monkeypatch):
    Path("d").mkdir()
    pixels = np.random.default_rng(0).bytes(20 * 784)
    Path("d/train-images-idx3-ubyte").write_bytes(
        np.array([2051, 20, 28, 28], ">u4").tobytes() + pixels
    )
    Path("d/train-labels-idx1-ubyte").write_bytes(
        np.array([2049, 20], ">u4").tobytes() + bytes(range(10)) * 2
    )
    flags.FLAGS(
        ["reproduce", "--scale=smoke", "--mnist_dir=d", "--datasets=mnist", "--models=dcgan"]
    )
    monkeypatch.setattr(reproduce, "run_command", run_command)
    monkeypatch.setattr(monitor, "EXAMPLE_COUNT", 16)
    monkeypatch.setitem(protocol.EVALUATION_EPOCHS, "mnist", (5, 30))
    reproduce.main([])
    results = Path("runs/reproduction/results/smoke")
    record = json.loads((results / "mnist-dcgan-0.json").read_text())
    assert [point["step"] for point in record["curve"].values()] == [5, 30]
    fids = {
        row["step"]: row["fid"]
        for row in read_log("runs/reproduction/smoke/mnist-dcgan-0")
        if "fid" in row
    }
    assert list(fids) == [5, 10, 20, 30] and record["final"]["best_fid"] == min(fids.values())
    assert fids[30] == pytest.approx(record["final"]["fid"], rel=1e-3)

    shutil.rmtree("runs/reproduction/smoke")
    monkeypatch.setattr(reproduce, "run_command", None)
    reproduce.main([])
    assert (
        f"| mnist | DCGAN | 1 | {min(fids.values()):.1f} | {record['final']['fid']:.1f} |"
        in (results / "table1.md").read_text()
    )


def test_figures_put_one_digit_in_each_column():
    for epoch in (1, 30):
        np.savez(f"mnist-csagan-0-{epoch}.npz", images=np.arange(10).repeat(8).reshape(80, 1, 1, 1))
    assert all(
        row.ravel().tolist() == list(range(10)) for _, row in tables.get_figure_rows(Path(), 8)
    )
    assert tables.format_cell([1.0, 2.0], ".1f") == "1.5 \u00b1 0.5"


def test_docs_contain_the_best_scores_of_the_full_scale():
    table = tables.format_best_scores(ROOT / "experiments" / "results" / "paper", "mnist")
    assert table.count("\n") > 4 and table in (ROOT / "docs" / "reproduction.md").read_text("utf-8")


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_docs_contain_the_table_of_the_result_files(scale):
    table = tables.format_table(ROOT / "experiments" / "results" / scale)
    assert table.count("\n") > 4 and table in (ROOT / "docs" / "reproduction.md").read_text("utf-8")


def test_rows_with_different_protocols_have_different_notes():
    stored = json.loads((ROOT / "experiments/results/small/mnist-sagan-0.json").read_text())
    for model, ran in dict(csagan="one way", sagan="another", dcgan="one way").items():
        Path(f"mnist-{model}-0.json").write_text(json.dumps(stored | dict(ran=ran)))
    Path("mnist-wgan-0.json").write_text(json.dumps(dict(curve=stored["curve"])))  # Unfinished.
    _, _, *rows, _, first, second = tables.format_table(Path()).splitlines()
    assert [row.split("|")[-2].strip() for row in rows] == ["1", "2", "1"]
    assert first.startswith("1. Run by one way.") and second.startswith("2. Run by another.")


def test_best_score_is_the_minimum_of_the_curve():
    curve = {"1": dict(distance=9), "5": dict(distance=2), "10": dict(distance=4)}
    Path("mnist-sagan-0.json").write_text(json.dumps(dict(curve=curve)))
    assert "| SAGAN | 2.0 | 5 | 4.0 |" in tables.format_best_scores(Path(), "mnist")


def test_four_models_separate_the_condition_from_the_l1_term():
    found = set()
    for model in ("concat", "sagan", "condition_only", "l1_only"):
        given = parse_flags(protocol.MODELS[model].flags, [Config])
        config = presets.configure(Geometry(32, 3, 40), **given)
        assert bool(protocol.get_conditions("celeba", model)) == config.conditional
        found.add((config.conditional, config.l1_weight))
    assert found == {(True, 1e-5), (True, 0), (False, 1e-5), (False, 0)}
