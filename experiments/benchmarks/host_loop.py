"""Time everything in `train` but the step: the input pipeline, the loop and the recorder.

    python -m experiments.benchmarks.host_loop

The step is replaced by a no-op that reads one value of each batch. Scores, grids and checkpoints
are turned off until the last step, since without a step they would be due all the time.
"""

import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import csagan_tf
from csagan_tf.utils import runtime
from experiments.benchmarks.timed import get_throughput

IMAGE_COUNT, LABEL_COUNT, MINUTES = 50_000, 40, 0.25


def main() -> None:
    runtime.keep_freed_memory()
    runtime.start_tensorflow()
    import tensorflow as tf

    from csagan_tf.models import GAN
    from csagan_tf.models.base_gan import REPORTED
    from csagan_tf.training.logs import recorder

    def skip_step(gan: GAN, batch: Any) -> dict[str, tf.Tensor]:
        gan.step.assign_add(1)
        return dict.fromkeys(REPORTED, tf.cast(batch[0][0, 0, 0, 0], tf.float32) + batch[1][0, 0])

    random = np.random.default_rng(0)
    images = random.integers(0, 256, (IMAGE_COUNT, 64, 64, 3), np.uint8)
    labels = random.integers(0, 2, (IMAGE_COUNT, LABEL_COUNT))
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict("os.environ", CSAGAN_CACHE=str(Path(directory, "cache"))),
        mock.patch.object(GAN, "train_step", skip_step),
        mock.patch.multiple(recorder, is_score_due=lambda _: False, is_grid_due=lambda _: False),
    ):
        run_dir = Path(directory, "run")
        settings = dict(preset="paper", minutes=MINUTES, checkpoint_steps=10**9, verbose=False)
        csagan_tf.train(images, labels, run_dir=run_dir, **settings)
        print(f"The loop feeds {get_throughput(run_dir):,.0f} 64x64 images/s, in batches of 64.")


if __name__ == "__main__":
    main()
