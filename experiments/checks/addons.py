"""Check our spectral norm, EMA and SavedModel under TensorFlow 2.15 with addons 0.23.

    python -m experiments.checks.addons

It needs `python3.11` on the path, the newest Python that TensorFlow 2.15 supports.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from csagan_tf.main import dispatch_command
from csagan_tf.utils import runtime
from experiments.environments import create_environment


def write_actual_values(directory: Path) -> None:
    runtime.start_tensorflow()
    import keras

    from csagan_tf.layers import SNConv2D
    from csagan_tf.models import ema

    random = np.random.default_rng(0)
    layer = SNConv2D(16, 4)
    layer.build((1, 8, 8, 6))
    layer.kernel.assign(random.normal(size=layer.kernel.shape))
    first_u = layer.u.numpy()
    sigmas = [float(layer.estimate_sigma(iterate=True)) for _ in range(200)]

    trajectory = random.normal(size=(30, 5)).astype(np.float32).cumsum(0)
    weight, ema_weight = keras.Variable(trajectory[0]), keras.Variable(trajectory[0])
    for values in trajectory[1:]:
        weight.assign(values)
        ema.update_averages([(ema_weight, weight)], 0.9)
    np.savez(
        directory / "actual.npz",
        kernel=layer.kernel.numpy(),
        u=first_u,
        sigmas=sigmas,
        trajectory=trajectory,
        average=ema_weight.numpy(),
    )

    run = f"--run_dir={directory / 'run'}"
    dispatch_command(
        [
            "train",
            run,
            "--dataset=mnist_small",
            "--image_size=64",
            "--preset=paper",
            "--width=8",
            "--batch_size=8",
            "--steps=30",
        ]
    )
    dispatch_command(["sample", run, "--num=7", f"--output={directory / 'samples.npz'}"])
    dispatch_command(["export", run, f"--output={directory / 'model'}"])


def main() -> None:
    python = create_environment(
        "addons", "tensorflow==2.15.1", "tensorflow-addons==0.23.0", base="python3.11"
    )
    with tempfile.TemporaryDirectory() as directory:
        write_actual_values(Path(directory))
        subprocess.run(
            [python, Path(__file__).with_name("addons_subprocess.py"), directory], check=True
        )


if __name__ == "__main__":
    main()
