"""`compare` on copies of one run, with settings and logs that the tests write."""

import csv
import dataclasses
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import csagan_tf
from csagan_tf import presets
from csagan_tf.comparison.table import find_differing_settings
from csagan_tf.runs import log
from csagan_tf.runs.run_directory import Run
from csagan_tf.runs.scoring_config import ScoringConfig
from tests.support import run_command

PARENT = "=a|b_$x$ & <i>"  # Special in each format.


@pytest.fixture
def write_run(trained_run):
    def write_with_fids(name, fids, features="judge", **settings):
        Path(name).mkdir()
        run = Run.open(trained_run)
        scoring = ScoringConfig(eval_every=10, eval_features=features) if fids else ScoringConfig()
        config = dataclasses.replace(run.config, **settings)
        dataclasses.replace(run, path=Path(name), config=config, scoring=scoring).write_metadata()
        log.append_row(Path(name), dict(step=5, score=3))
        for index, fid in enumerate(fids, 1):
            log.append_row(Path(name), dict(step=10 * index, fid=fid, kid=-fid / 100))
        return name

    return write_with_fids


@pytest.fixture
def sweep_runs(write_run):
    return [
        write_run("a0", [9, 5, 7], seed=0),
        write_run("a1", [9, 8, 7], seed=1),
        write_run("b0", [4, 2, 3], seed=0, init_from=PARENT),
        write_run("b1", [4, 4, 5], seed=1, init_from=PARENT),
    ]


def test_seeds_are_averaged_and_groups_are_ranked_by_best_fid(sweep_runs, capsys):
    first, second = csagan_tf.compare(*sweep_runs, "./a0").rows
    assert (first["init_from"], first["run_dirs"], second["runs"]) == (PARENT, ["b0", "b1"], 2)
    assert (first["best_fid"], first["best_step"], first["last_fid"]) == (3, 15, 4)
    assert first["best_fid_std"] == pytest.approx(2**0.5) and "seed" not in first
    run_command("compare", *sweep_runs)
    printed = capsys.readouterr().out
    assert "6.00 \u00b1 1.41" in printed and "features=judge" in printed


def test_every_format_keeps_settings_as_text(sweep_runs, run_failing_command):
    for kind in ("csv", "md", "tex", "svg", "pdf", "png", "csv", "md", "tex"):
        run_command("compare", *sweep_runs[:2], f"--output=x.{kind}", *sweep_runs[2:])
    row = next(csv.DictReader(Path("x.csv").read_text("utf-8").splitlines()))
    assert (row["init_from"], float(row["best_kid"])) == (f"'{PARENT}", -0.03)
    assert r"| =a\|b\_\$x\$ \& \<i\> | 2 | 3.00 " in Path("x.md").read_text("utf-8")
    expected = r"=a\textbar{}b\_\$x\$ \& \textless{}i\textgreater{} & 2 & 3.00 $\pm$ 1.41 &"
    assert expected in Path("x.tex").read_text("utf-8")
    texts = [text.text for text in ElementTree.parse("x.svg").iterfind(".//{*}text")]
    assert f"init_from={PARENT}" in texts and "FID (judge)" in texts
    Path("thesis.tex").write_text("text")
    assert "didn't write" in run_failing_command("compare", *sweep_runs, "--output=thesis.tex")


def test_different_protocols_are_listed_but_not_ranked(write_run, run_failing_command):
    runs = write_run("a", [9]), write_run("b", [1], "dinov2")
    message = run_failing_command("compare", *runs)
    assert "features=dinov2" in message and "--norank" in message
    comparison = csagan_tf.compare(*runs, rank=False)
    assert [row["best_fid"] for row in comparison.rows] == [9, 1] and "Protocol 2" in str(
        comparison
    )
    fallback = csagan_tf.compare("a", write_run("c", []))
    assert fallback.rows[0]["best_score"] == 3 and "which c lacks" in str(fallback)


def test_scores_of_evaluate_are_read_with_their_protocol(run_copy, run_failing_command):
    record = csagan_tf.evaluate(run_copy, features="judge", num=8, output=run_copy / "scores.json")
    [row] = csagan_tf.compare(csagan_tf.load(run_copy)).rows
    assert (row["fid"], row["step"]) == (record["fid"], 30)
    other = Path(shutil.copytree(run_copy, "other"))
    for change in (dict(num_generated=9), dict(data_digest="other"), dict(truncation=0.5)):
        (other / "scores.json").write_text(json.dumps(record | change))
        assert "protocols differ" in run_failing_command("compare", run_copy, other)


def test_settings_that_a_model_implies_are_not_columns(trained_run):
    run = Run.open(trained_run)

    def configure_run(**settings):
        return dataclasses.replace(run, config=presets.configure(run.geometry, 48, **settings))

    runs = [configure_run(), configure_run(model="dcgan"), configure_run(model="wgan", d_lr=0.5)]
    assert list(find_differing_settings(runs)[0]) == ["model", "d_lr"]
