import json
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import csagan_tf
from csagan_tf.commands.evaluate import format_label_table
from csagan_tf.data.readers import mnist
from csagan_tf.errors import UserError
from csagan_tf.evaluation import report
from csagan_tf.evaluation.per_label import (
    FeatureSet,
    compute_label_diversity,
    make_thumbnails,
    withhold_unreliable,
)
from tests.support import get_train_flags, prepare_dataset, run_command, run_python, write_image

with np.load(mnist.SMALL) as digits:
    IMAGES, LABELS = digits["images"], digits["labels"]
OTHERS = slice(1000, 1600)


def run_evaluate(*flags):
    run_command("evaluate", "--features=judge", "--output=scores.json", *flags)
    return json.loads(Path("scores.json").read_text())


@pytest.fixture(scope="module")
def score_images(tmp_path_factory):
    real = tmp_path_factory.mktemp("digits") / "real.npz"
    np.savez(real, images=IMAGES[:1000], labels=LABELS[:1000])

    def score_against_real(images, labels):
        np.savez("generated.npz", images=images, labels=labels)
        return run_evaluate(f"--dataset={real}", "--generated=generated.npz")

    return score_against_real


def test_each_metric_detects_its_defect(score_images, capsys):
    images, labels, random = IMAGES[OTHERS], LABELS[OTHERS], np.random.default_rng(0)
    baseline = score_images(images, labels)
    assert (
        min(baseline["condition_accuracy"], baseline["real_condition_accuracy"], baseline["recall"])
        > 0.85
    )
    assert baseline["copied_share"] < 0.005 and (
        baseline["num_generated"],
        baseline["num_real"],
    ) == (600, 1000)

    noisy = (images + random.normal(0, 80, images.shape)).clip(0, 255).astype(np.uint8)
    assert score_images(noisy, labels)["fid"] > 2 * baseline["fid"]
    assert score_images(images[:100], (labels[:100] + 1) % 10)["condition_accuracy"] < 0.15
    mirrored = score_images(IMAGES[:150, :, ::-1], LABELS[:150])
    assert mirrored["copied_share"] == mirrored["per_label"]["3"]["copied_share"] == 1
    assert mirrored["memorized"] and len(mirrored["memorized_labels"]) == 10
    assert all(copy["generated"] == copy["training"] for copy in mirrored["copies"])
    assert re.search(r"'image (\d+)' copies 'image \1'", capsys.readouterr().out)
    assert Path("scores.neighbours.png").exists()

    collapsed = score_images(images[np.unique(labels, return_index=True)[1]][labels], labels)
    assert collapsed["recall"] < 0.05 and collapsed["per_label"]["3"]["diversity"] < 0.01
    assert baseline["per_label"]["3"]["diversity"] > 0.8
    assert len(collapsed["collapsed"]) == 10 and baseline["collapsed"] == []
    assert baseline["floor"]["generated_fid"] < 3 * baseline["floor"]["real_fid"]

    moved = score_images(np.roll(IMAGES[:100], (2, -1), (1, 2)) // 2 + 40, LABELS[:100])
    assert moved["copied_share"] > 0.9 and moved["pixel_copied_share"] == 0


def test_one_collapsed_class_is_named_among_healthy_ones(score_images, capsys):
    images, labels = IMAGES[OTHERS].copy(), LABELS[OTHERS]
    noise = np.random.default_rng(0).normal(0, 15, images[labels == 7].shape)
    images[labels == 7] = (images[labels == 7][0] + noise).clip(0, 255)
    record = score_images(images, labels)
    assert record["collapsed"] == ["7"]
    assert record["per_label"]["7"]["coverage"] < 0.3 < record["per_label"]["2"]["coverage"]
    printed = capsys.readouterr().out
    assert re.search(r"^fid +\S+ in judge features$", printed, re.M)
    assert re.search("^collapsed +7:", printed, re.M) and re.search("^floor ", printed, re.M)
    assert re.findall(r"^(\d) .* collapsed$", printed, re.M) == ["7"]


@pytest.mark.parametrize(
    "key, real, expected",
    [
        ("accuracy", 0.5, 0.9),
        ("accuracy", 0.4, None),
        ("accuracy", None, None),
        ("balanced_accuracy", 0.55, None),
    ],
)
def test_accuracy_is_withheld_where_the_classifier_fails_on_real_images(key, real, expected):
    entries = withhold_unreliable({key: 0.9}, {key: real})
    assert entries == {key: expected, f"real_{key}": real, "accuracy_withheld": expected is None}


def test_recoloured_single_layout_is_collapsed():
    random = np.random.default_rng(0)

    def make_feature_set(patterns):
        tints = random.uniform(0.2, 1, (20, 1, 1, 3)), random.uniform(0, 150, (20, 1, 1, 3))
        images = (100 * patterns * tints[0] + tints[1]).astype(np.uint8)
        return FeatureSet(random.normal(size=(20, 50)), make_thumbnails(images), np.ones((20, 1)))

    real_patterns, other_patterns = random.random((2, 20, 16, 16, 1))
    real = make_feature_set(real_patterns)
    healthy, half, alike = (
        compute_label_diversity(real, make_feature_set(patterns), 0)
        for patterns in (other_patterns, (other_patterns + real_patterns[0]) / 2, real_patterns[:1])
    )
    assert healthy["layout_diversity"] == pytest.approx(1, abs=0.05) and not healthy["collapsed"]
    assert half["layout_diversity"] == pytest.approx(0.5, abs=0.05)  # Half of it is constant.
    assert alike["collapsed"] and min(alike["diversity"], alike["pixel_diversity"]) > 0.7


@pytest.mark.parametrize("count, rows", [(40, 41), (1000, 12)])
def test_label_table_is_truncated_and_keeps_collapsed_labels(count, rows):
    healthy = dict(accuracy=0.9, diversity=None, coverage=0.5, collapsed=False, count=9)
    per_label = {f"{index} {'long' * 30}": healthy for index in range(count - 1)}
    table = format_label_table(per_label | {"last": healthy | dict(accuracy=1, collapsed=True)})
    assert len(table) == rows and max(map(len, table)) <= 100
    assert [row.split()[0] for row in table if row.endswith("collapsed")] == ["last"]


def test_a_run_scores_the_same_in_memory_and_from_files(trained_run, shapes_dir):
    direct = run_evaluate(f"--run_dir={trained_run}", "--num=40")
    run_command("sample", f"--run_dir={trained_run}", "--num=40", "--output=saved/")
    saved = run_evaluate(f"--run_dir={trained_run}", "--num=40", "--generated=saved")
    assert saved["fid"] == pytest.approx(direct["fid"], rel=1e-3)
    assert (
        saved["condition_accuracy"] == direct["condition_accuracy"]
        and "biased" in direct["notes"][1]
    )
    assert 0 <= direct["switch_accuracy"] <= 1 and saved["switch_accuracy"] is None
    balanced = run_evaluate(f"--run_dir={trained_run}", "--num=40", "--balanced")
    assert min(entries["count"] for entries in balanced["per_label"].values()) >= 10
    assert (
        balanced["balanced"]
        and direct["per_label"]["Is_Big"]["count"] < balanced["per_label"]["Is_Big"]["count"]
    )
    unlabelled = run_evaluate(f"--dataset={shapes_dir}/images", "--generated=saved")
    assert unlabelled["condition_accuracy"] is None and unlabelled["fid"] > 0


def test_changed_training_data_requires_explicit_flags(run_copy, shapes_dir, run_failing_command):
    data_dir = Path(shutil.copytree(shapes_dir, "mine"))
    flagfile = run_copy / "config.flags"
    flagfile.write_text(flagfile.read_text().replace(str(shapes_dir), str(data_dir.resolve())))
    write_image(data_dir / "images" / "00.png", (9, 90, 200))
    message = run_failing_command("evaluate", "--run_dir=run", "--features=judge")
    assert "have changed since" in message
    named = run_evaluate("--run_dir=run", "--num=8", *re.findall(r"--\S+", message))
    assert "not those that the run was trained on" in named["notes"][-1]
    moved = run_evaluate("--run_dir=run", "--num=8", *get_train_flags(shapes_dir)[1:4])
    assert "trained on" not in moved["notes"][-1]


@pytest.mark.parametrize("corruption", ["zeroed", "foreign"])
def test_corrupt_cache_is_recomputed(corruption, tmp_path_factory):
    data = tmp_path_factory.getbasetemp() / "few.npz"
    if not data.exists():
        np.savez(data, images=IMAGES[:30, ::4, ::4].repeat(2, 1).repeat(2, 2), labels=LABELS[:30])
    flags = [f"--dataset={data}", f"--generated={data}", "--num=20"]
    before = run_evaluate(*flags)
    files = [
        *prepare_dataset(data).directory.glob("judge-*"),
        *prepare_dataset(data).directory.glob("features-*"),
    ]
    assert len(files) == 2
    for file in files:
        content = file.read_bytes()
        half = len(content) // 2
        file.write_bytes(content[:half] + bytes(999) + content[half + 999 :])
        if corruption == "foreign":
            np.savez(file, step=1, w0=np.ones(3), features=np.ones((3, 128)))
    assert run_evaluate(*flags) == before


def test_the_output_never_changes_an_input(trained_run, shapes_dir, run_failing_command):
    run_command("sample", f"--run_dir={trained_run}", "--num=4", "--output=saved/")
    Path("link").symlink_to(shapes_dir / "images")
    for output in ("saved/scores.json", "link/scores.json"):
        flags = [f"--run_dir={trained_run}", "--generated=saved", f"--output={output}"]
        assert "which is an input" in run_failing_command("evaluate", *flags)
    run_failing_command("evaluate", f"--run_dir={trained_run}", f"--output={trained_run}/run.json")


def test_scoring_uses_full_float32_and_restores_the_policy(trained_run, monkeypatch):
    def get_precision():
        uses_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
        return uses_tf32, keras.config.dtype_policy().name

    def compute_report(*_):
        raise RuntimeError(*get_precision())

    monkeypatch.setattr(report, "compute_report", compute_report)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        with pytest.raises(RuntimeError) as raised:
            csagan_tf.evaluate(run_dir=trained_run, features="judge")
        assert get_precision() == (True, "mixed_bfloat16")
    finally:
        keras.config.set_dtype_policy("float32")
    assert raised.value.args == (False, "float32")


@pytest.mark.parametrize(
    "settings",
    [
        dict(generated="missing"),
        dict(features="dinov2", pretrained_dir="missing"),
        dict(inception2015="graph.pb"),
        dict(weights="gan.keras"),
    ],
)
def test_a_message_in_python_names_keywords(trained_run, settings):
    with pytest.raises(UserError, match=list(settings)[-1]) as raised:
        csagan_tf.evaluate(run_dir=trained_run, **settings)
    assert not re.search(r"(^| )--", str(raised.value))


def test_python_call_has_no_output_or_global_side_effects(trained_run):
    script = """
import signal, sys, threading, warnings
import csagan_tf, tensorflow
def get_state():
    hooks = sys.excepthook, warnings.showwarning, signal.getsignal(signal.SIGINT)
    return threading.enumerate(), hooks
before = get_state()
csagan_tf.evaluate(run_dir=sys.argv[1], features="judge", num=9)
assert get_state() == before, get_state()
"""
    assert run_python(script, trained_run) == ""
