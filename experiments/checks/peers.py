"""Check the features and metrics against public implementations, and time both Inceptions.

    python -m experiments.checks.peers --dataset=DIRECTORY

The peers get an environment of their own, of several gigabytes.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from csagan_tf.data import cache
from csagan_tf.data.config import DataConfig
from csagan_tf.evaluation import metrics
from csagan_tf.utils import runtime
from experiments.environments import create_environment

DATASET = flags.DEFINE_string("dataset", "mnist_small", "Images to compare on.")
PEERS = ("torch==2.14.1", "torchvision==0.29.1", "timm", "torchmetrics", "prdc")
COUNT = 192


def main(_: list[str]) -> None:
    python, data = (
        create_environment("peers", *PEERS),
        cache.prepare_dataset(DataConfig(dataset=DATASET.value)),
    )
    runtime.start_tensorflow()
    from csagan_tf.evaluation import features
    from csagan_tf.pretrained import inception

    images, extractor = np.array(data.images[:COUNT]), features.from_inception()
    extractor.extract_features(images[:16])
    start = time.perf_counter()
    values = extractor.extract_features(images)
    rate = len(images) / (time.perf_counter() - start)
    real, fake = np.split(values, 2)
    scores = dict(fid=metrics.compute_fid(real, fake), kid=metrics.compute_kid(real, fake))
    scores |= metrics.compute_prdc(real, fake)
    tokens = features.from_dinov2().extract_features(images)
    with tempfile.TemporaryDirectory() as directory:
        arrays: dict = dict(
            images=images,
            features=values,
            tokens=tokens,
            rate=rate,
            model=inception.WEIGHTS.repository,
            **scores,
        )
        np.savez(f"{directory}/actual.npz", **arrays)
        subprocess.run(
            [python, Path(__file__).with_name("peers_subprocess.py"), f"{directory}/actual.npz"],
            check=True,
        )


if __name__ == "__main__":
    app.run(main)
