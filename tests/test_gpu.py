"""Runs the commands on a real GPU, each test in a process of its own."""

import json
import os

import numpy as np
import pytest

import csagan_tf
from csagan_tf.utils import cuda
from tests.support import assert_same_state, read_log, run_python

GPUS = os.environ["CSAGAN_TEST_GPUS"]
pytestmark = pytest.mark.skipif(GPUS in ("", "-1") or not cuda.list_gpus(), reason="needs a GPU")

SCRIPT = """
import sys
from csagan_tf.main import main
for command in sys.argv[1:]:
    assert main(command.split()) == 0, command
import tensorflow as tf
assert tf.config.experimental.get_memory_info("GPU:0")["peak"] > 2**20
"""
TRAIN = "train --dataset=mnist_small"


def run_on_gpu(*commands, **variables):
    run_python(SCRIPT, *commands, CUDA_VISIBLE_DEVICES=GPUS, **variables)


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_learns_digits_and_samples_as_on_a_cpu(precision):
    if precision == "mixed_bfloat16" and cuda.list_gpus()[0].capability < (8, 0):
        pytest.skip("needs compute capability 8.0")
    run_on_gpu(
        f"{TRAIN} --run_dir=run --precision={precision}",
        "sample --run_dir=run --num=16 --output=samples.npz",
        "evaluate --run_dir=run --features=judge --num=500 --output=scores.json",
    )
    with open("scores.json", encoding="utf-8") as file:
        assert json.load(file)["condition_accuracy"] > 0.9
    expected = csagan_tf.load("run").sample(num=16).astype(int)
    assert np.abs(np.load("samples.npz")["images"] - expected).max() <= 2


def test_deterministic_operations_make_resuming_exact():
    run_on_gpu(f"{TRAIN} --run_dir=whole --steps=60", TF_DETERMINISTIC_OPS="1")
    run_on_gpu(
        f"{TRAIN} --run_dir=resumed --steps=25",
        "train --run_dir=resumed --steps=60",
        TF_DETERMINISTIC_OPS="1",
    )
    assert read_log("resumed")[-1]["step"] == 60
    assert_same_state("resumed", "whole")


def test_the_other_commands_run_and_the_export_loads_on_a_cpu():
    import tensorflow as tf

    run_on_gpu(
        "sample --weights=digits --condition=3 --num=1 --output=digit/",
        "sample --weights=digits --num=4 --output=samples.npz",
        "edit --weights=digits --image=digit/3/000000.png --to_condition=8 --output=edit.png",
        "attention --weights=digits --output=attention.png",
        "interpolate --weights=digits --to_seed=2 --output=walk.gif",
        "export --weights=digits --format=saved_model --output=model",
    )
    samples, model = np.load("samples.npz"), tf.saved_model.load("model")
    outputs = model.signatures["serving_default"](z=samples["z"], condition=samples["labels"])
    assert np.abs(outputs["images"].numpy().astype(int) - samples["images"]).max() <= 2
