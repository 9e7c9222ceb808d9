"""Rejects an output that would replace an input of the call, or its run's training data."""

import os
from collections.abc import Sequence
from pathlib import Path

from csagan_tf.data.readers import sources
from csagan_tf.errors import UserError, format_option
from csagan_tf.runs.run_directory import Run
from csagan_tf.utils import outputs, paths


def validate_output_path(
    output: str | os.PathLike[str],
    kinds: Sequence[str],
    purpose: str,
    run: Run | None = None,
    input_paths: Sequence[str] = (),
    overwrite: bool = False,
) -> tuple[Path, str]:
    """Like `outputs.validate_output_path`. `overwrite` doesn't extend to the call's inputs."""
    path = paths.expand_path(output).resolve()

    def overlaps_output(input_path: str) -> bool:
        other = paths.expand_path(input_path).resolve()
        # Grids inside a data directory are not read as data, but subdirectories may be.
        is_subdirectory = path.is_dir() and path.is_relative_to(other) and any(path.rglob("*.png"))
        return other.is_relative_to(path) or is_subdirectory

    remedy = f"Choose another {format_option('output')}."
    if path.exists():
        if any(map(overlaps_output, filter(None, input_paths))):
            raise UserError(f"{output} is an input of this call. {remedy}")
        if run:
            data_paths = [run.data.labels, run.data.dataset * sources.is_path(run.data.dataset)]
            if any(map(overlaps_output, filter(None, data_paths))):
                raise UserError(f"{output} holds training data of the run in {run.path}. {remedy}")
    return outputs.validate_output_path(output, kinds, purpose, overwrite)
