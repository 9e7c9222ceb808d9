"""Copy a run without its optimizer state, in float16, as the package ships its pretrained start.

python -m experiments.photos.package_base runs/base csagan_tf/bundled_models/photos
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np

from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_directory import Run

PREFIXES = ("step", "averaged/", "discriminator/", "heads/", "encoder/")


def package_run(run_dir: str, output_directory: str) -> None:
    run, state = Run.open(run_dir), checkpoints.load_state(Path(run_dir))
    arrays = {
        name: array.astype(np.float16) if array.ndim > 1 and "encoder/" not in name else array
        for name, array in state.items()
        if name.startswith(PREFIXES)
    }
    data = dataclasses.replace(run.data, dataset=Path(run.data.dataset).name)
    copy = dataclasses.replace(run, path=Path(output_directory), data=data)
    copy.write_metadata()
    checkpoints.save_checkpoint(copy, arrays)


if __name__ == "__main__":
    package_run(*sys.argv[1:])
