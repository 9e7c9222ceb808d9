"""`augment`: writes the real images and the accepted samples as one set."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from csagan_tf.augmentation.options import AugmentOptions
from csagan_tf.augmentation.run_inputs import RunInputs
from csagan_tf.augmentation.top_up import TopUp
from csagan_tf.inference import image_directory
from csagan_tf.runs.overwrite_guard import validate_output_path
from csagan_tf.utils import outputs
from csagan_tf.utils.progress_bars import TransientProgressBar

BLOCK_SIZE = 256


def _iterate_images(top_up: TopUp) -> Iterator[np.ndarray]:
    starts, count = range(0, len(top_up.rows), BLOCK_SIZE), len(top_up.rows)
    for start in TransientProgressBar(starts, "Writing", unit="", unit_scale=BLOCK_SIZE):
        yield top_up.get_examples(np.arange(start, min(start + BLOCK_SIZE, count)))[0]


def write_balanced_set(inputs: RunInputs, options: AugmentOptions) -> dict[str, Any]:
    """Return the counts of real, generated and rejected images. Nothing is written on an error."""
    real, output = inputs.real, options.output
    purpose = "a data set" if outputs.get_output_kind(output) == ".npz" else "samples"
    input_paths = [inputs.config.dataset, inputs.config.labels]
    path, kind = validate_output_path(
        output, [".npz", "/"], purpose, inputs.run, input_paths, options.overwrite
    )
    deficits = [max(target.count - target.real_count, 0) for target in inputs.targets]
    min_count = len(real.images) + (sum if real.labels.is_multiclass else max)([0, *deficits])
    outputs.require_disk_space(path, min_count * math.prod(real.geometry.shape), "per_class")
    with contextlib.closing(inputs.create_top_up()) as top_up:
        top_up.add_samples()
        rows, blocks = top_up.rows, _iterate_images(top_up)
        is_generated = np.arange(len(rows)) >= len(real.images)
        if kind == ".npz":
            arrays = dict(images=blocks, labels=[rows.astype(np.float32)], generated=[is_generated])
            outputs.write_npz(path, len(rows), real.labels, **arrays)
        else:
            images = (image for block in blocks for image in block)
            examples = zip(images, rows, is_generated.tolist(), strict=True)
            class_directories = image_directory.list_class_directories(real.labels)
            with outputs.create_directory_atomic(path, purpose, options.overwrite) as directory:
                image_directory.write_examples(directory, real.labels, class_directories, examples)
    return dict(
        output=str(path),
        num_real=len(real.images),
        num_generated=int(is_generated.sum()),
        features=top_up.features,
        per_label=top_up.summarize_labels(),
    )
