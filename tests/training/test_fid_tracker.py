import dataclasses

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import csagan_tf
from csagan_tf.data import cache
from csagan_tf.runs import checkpoints, log
from csagan_tf.runs.run_directory import Run
from csagan_tf.runs.scoring_config import ScoringConfig
from csagan_tf.training.logs import monitor
from csagan_tf.training.logs.fid_tracker import FidTracker
from tests.support import assert_same_state, read_log, run_command


def test_logged_fid_equals_evaluate_and_changes_no_bit(
    trained_run, run_copy, run_failing_command, monkeypatch
):
    monkeypatch.setattr(monitor, "EXAMPLE_COUNT", 16)
    assert "needs --eval_every" in run_failing_command("--run_dir=run", "--eval_num=9")
    flags = ["--run_dir=run", "--eval_every=7", "--eval_features=judge", "--eval_num=16"]
    run_command(*flags, "--checkpoint=10")
    assert_same_state(run_copy, trained_run)
    rows = {row["step"]: row for row in read_log(run_copy) if "fid" in row}
    best_step = min(rows, key=lambda step: rows[step]["fid"])
    assert list(rows) == [14, 21, 28, 30] and csagan_tf.load(run_copy, "best").step == best_step
    record = csagan_tf.evaluate(run_copy, checkpoint="best", features="judge", num=16)
    assert [record["fid"], record["kid"]] == pytest.approx(
        [rows[best_step][k] for k in ("fid", "kid")], rel=1e-3
    )
    assert Run.open(run_copy).scoring.eval_every == 7
    assert "--eval_num=16, not" in run_failing_command("--run_dir=run", "--eval_num=9")

    events = EventAccumulator(str(run_copy / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("fid/judge")] == list(rows)
    [content] = events.PluginTagToContent("hparams").values()
    values = metadata.parse_session_start_info_plugin_data(content).hparams
    assert (values["width"].number_value, values["model"].string_value) == (8, "csagan")


def test_best_checkpoint_follows_the_lowest_fid_across_restarts(run_copy, monkeypatch):
    scoring = ScoringConfig(eval_every=10, eval_features="judge")
    run, sampler = (
        dataclasses.replace(Run.open(run_copy), scoring=scoring),
        csagan_tf.load(run_copy).sampler,
    )
    monkeypatch.setattr("csagan_tf.evaluation.features.load_extractor", lambda *_: None)

    def score_after_restart(step, *fids, is_logged=True):
        """The second of `fids` is that of the stored best generator, if it is scored again."""
        tracker, remaining = FidTracker(run, cache.prepare_dataset(run.data), ""), list(fids)
        tracker._compute_scores = lambda _: dict(fid=remaining.pop(0))
        scores = tracker.score_step(step, sampler)
        if is_logged:
            log.append_row(run.path, dict(scores, step=step))
        assert not remaining and tracker.has_score
        return checkpoints.load_state(run.path, "best")["step"]

    assert score_after_restart(40, 1e9) == 40  # It replaces the monitor's choice.
    assert score_after_restart(50, 5) == 50
    assert score_after_restart(60, 6) == 50
    assert score_after_restart(70, 2, is_logged=False) == 70
    assert score_after_restart(80, 3, 2) == 70
