import json
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from csagan_tf.runs import checkpoints
from tests.data.test_public_data import store_tfds
from tests.support import COMMAND, get_environment, get_train_flags, read_log, run_command


def start_two(*flags):
    """Each worker gets a directory of its own, as on machines that share no disk."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (one, two)]}
    return [
        subprocess.Popen(
            [*COMMAND, *flags, f"--run_dir=worker{index}"],
            env=get_environment(
                TF_CONFIG=json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                )
            ),
            stderr=subprocess.PIPE,
            text=True,
        )
        for index in range(2)
    ]


def wait_for_exit(workers):
    try:
        return [(worker.communicate(timeout=200)[1], worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def test_two_workers_make_one_devices_update_and_resume_after_a_kill(shapes_dir):
    flags = [*get_train_flags(shapes_dir), "--d_lr=1e-6", "--checkpoint_steps=20"]
    run_command(*flags, "--run_dir=single", "--steps=1")
    for errors, status in wait_for_exit(start_two(*flags, "--steps=1")):
        assert status == 0, errors
    actual, single = checkpoints.load_state(Path("worker0")), checkpoints.load_state(Path("single"))
    for name in (name for name in single if name.endswith(".m")):  # With beta1 0, the gradients.
        np.testing.assert_allclose(actual[name], single[name], rtol=2e-3, atol=2e-5, err_msg=name)

    workers = start_two(*flags, "--steps=9999")
    while len(checkpoints.list_checkpoints(Path("worker0"))) < 2 and workers[0].poll() is None:
        time.sleep(0.05)
    workers[1].kill()
    errors, status = wait_for_exit(workers)[0]
    assert status == 1 and "Another worker has stopped" in errors and "Traceback" not in errors

    step = int(checkpoints.load_state(Path("worker0"))["step"])
    for errors, status in wait_for_exit(start_two(*flags, f"--steps={step + 2}")):
        assert status == 0 and f"resuming at step {step}" in errors
    assert read_log("worker0")[-1]["step"] == step + 2 and not os.path.exists("worker1")


def test_two_workers_read_tensorflow_datasets():
    """That reader runs ops, after which no strategy for several workers could be made."""
    features = dict(image=tfds.features.Image(shape=(16, 16, 1)))
    store_tfds(
        "things", features, [dict(image=np.full((16, 16, 1), n, np.uint8)) for n in range(4)]
    )
    flags = ["--dataset=tfds:things", "--data_dir=prepared", "--width=2", "--batch_size=4"]
    for errors, status in wait_for_exit(start_two(*flags, "--steps=1")):
        assert status == 0, errors
    assert read_log("worker0")[-1]["step"] == 1
