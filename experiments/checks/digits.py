"""Classify a run's digits with an independent classifier that is trained on real MNIST.

python -m experiments.checks.digits --data_dir=MNIST --run_dir=runs/quickstart
"""

from pathlib import Path

import numpy as np
from absl import app, flags
from scipy.spatial.distance import pdist

import csagan_tf
from csagan_tf.utils import runtime
from experiments.checks import digit_classifier

DATA_DIR = flags.DEFINE_string("data_dir", None, "Holds MNIST's four .gz files.", required=True)
RUN_DIRS = flags.DEFINE_list("run_dir", ["runs/quickstart"], "The runs to read.")


def main(_: list[str]) -> None:
    runtime.start_tensorflow()
    (x, y), (test_x, test_y) = (
        digit_classifier.read_mnist(Path(DATA_DIR.value), split) for split in ("train", "t10k")
    )
    classify = digit_classifier.train_classifier(
        x[10_000:], y[10_000:]
    )  # None of mnist_small's digits.

    def print_scores(name: str, digits: list[np.ndarray]) -> None:
        is_correct = [classify(images) == digit for digit, images in enumerate(digits)]
        distance = np.mean(
            [pdist(images.reshape(len(images), -1) / 255).mean() for images in digits]
        )
        print(f"{name}: {np.mean(is_correct):.2%} correct; within-class distance {distance:.2f}")

    print_scores("MNIST's test set", [test_x[test_y == digit][:500] for digit in range(10)])
    for run_dir in RUN_DIRS.value:
        sampler = csagan_tf.load(run_dir)
        print_scores(run_dir, [sampler.sample(str(digit), 500, seed=digit) for digit in range(10)])


if __name__ == "__main__":
    app.run(main)
