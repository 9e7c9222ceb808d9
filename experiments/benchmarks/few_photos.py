"""The run that `speed` times as `fast`, and its settings for the PyTorch baseline."""

import json
from pathlib import Path

import numpy as np

from csagan_tf.pretrained import hub
from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_directory import Run

SIZES, IMAGES, CLASSES = (64, 128), 500, 5
MINUTES = 0.25  # Of training: enough for several entries in the log after the first.


def write_dataset(directory: Path, size: int) -> list[str]:
    """Write random pixels, which cost a step what photos do, and return the flags of `train`."""
    path = directory / f"pixels-{size}.npz"
    images = np.random.default_rng(0).integers(0, 256, (IMAGES, size, size, 3), np.uint8)
    np.savez(path, images=images, labels=np.arange(IMAGES) % CLASSES)
    return [f"--dataset={path}", f"--image_size={size}", f"--minutes={MINUTES}", "--init_from=none"]


def count_weights(run: Run) -> dict[str, int]:
    """Count the values that each optimizer has trained, and those of the frozen kernels."""
    state = checkpoints.load_state(run.path, "latest")
    moments = {name: value.size for name, value in state.items() if name.endswith(".m")}
    generator, discriminators = (
        sum(size for name, size in moments.items() if name.startswith(optimizer))
        for optimizer in ("g_optimizer/", "d_optimizer/")
    )
    kernels = (
        v
        for name, v in hub.EFFICIENTNET_WEIGHTS.load_arrays().items()
        if v.ndim == 4 and "head" not in name
    )
    return dict(
        generator=generator, discriminators=discriminators, frozen=sum(v.size for v in kernels)
    )


def get_command(python: str, variant: str, run: Run) -> list[str]:
    """Return the command that times the step of `run` in PyTorch."""
    config, geometry = run.config, run.geometry
    settings = vars(config) | vars(geometry)
    for name, width in dict(g_stages=config.width, d_stages=config.d_width).items():
        settings[name] = [
            (resolution, geometry.get_channel_count(resolution, width))
            for resolution in geometry.resolutions
        ]
    module = "experiments.benchmarks.torch_fast"
    return [python, "-m", module, f"--variant={variant}", f"--settings={json.dumps(settings)}"]
