"""Loads a snapshot from a run directory, a file, a bundled model, the hub or a GAN object."""

import os
import re
import zipfile
from pathlib import Path
from typing import Any

from csagan_tf import bundled_models
from csagan_tf.errors import UserError, format_option
from csagan_tf.options import ModelSourceOptions
from csagan_tf.pretrained import hub
from csagan_tf.runs import checkpoints, weights_file
from csagan_tf.runs.run_directory import Run
from csagan_tf.snapshot import Snapshot
from csagan_tf.utils import paths, runtime

HUB_PREFIX = "hf:"


def load_snapshot(source: Any, checkpoint: str | int) -> tuple[Snapshot, Run | None]:
    """Only a `str` names a bundled model or a repository. A run of that name takes precedence."""
    checkpoint = ModelSourceOptions(checkpoint=str(checkpoint)).checkpoint
    path = paths.expand_path(source) if isinstance(source, str | os.PathLike) else None
    name, bundled = source if isinstance(source, str) else "", bundled_models.list_models()
    is_model_name = name.startswith(HUB_PREFIX) or name in bundled
    if path and (Run.exists(path) or (path.is_dir() and not is_model_name)):
        run = Run.open(source)
        return checkpoints.load_snapshot(run, checkpoint), run
    if checkpoint != "latest":
        raise UserError(f"{format_option('checkpoint', checkpoint)} needs a run directory.")
    if name in bundled:
        return weights_file.read_weights(bundled[name], trusted=True), None
    if name.startswith(HUB_PREFIX):
        return weights_file.read_weights(_download_weights(name), name), None
    if path:
        return _load_file(path), None
    if not hasattr(source, "create_snapshot"):
        raise UserError(f"`run_dir` must be a path or a GAN. Received: {type(source).__name__}")
    return source.create_snapshot(), None


def _load_file(path: Path) -> Snapshot:
    if path.is_file():
        return (_load_keras_file if path.suffix == ".keras" else weights_file.read_weights)(path)
    if str(path) in (names := bundled_models.list_models()):
        raise UserError(f"{path} is a bundled model. Give it as {format_option('weights', path)}.")
    raise UserError(
        f"{path} is not a run directory, a file or a bundled model ({', '.join(names)}). Check "
        f"{format_option('run_dir')} or {format_option('weights')}."
    )


def _load_keras_file(path: Path) -> Snapshot:
    runtime.start_tensorflow()
    import keras

    from csagan_tf.models import GAN

    try:
        zipfile.ZipFile(path).close()  # Keras would report a corrupt file as missing.
        gan = keras.saving.load_model(path, {"GAN": GAN})
        if not isinstance(gan, GAN):
            raise TypeError(f"it holds a {type(gan).__name__}")
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0][:200]
        raise UserError(f"{path} is not a valid .keras file of this GAN: {cause}") from None
    return gan.create_snapshot()


def _download_weights(source: str) -> Path:
    from huggingface_hub.errors import HFValidationError

    name = r"\w[\w.-]*"
    match = re.fullmatch(rf"{HUB_PREFIX}({name}/{name})(?:@({name}(?:/{name})*))?", source)
    if not match:
        raise UserError(f"{source} must have the form {HUB_PREFIX}USER/REPO[@REVISION].")
    try:
        return hub.download_weights(
            match[1], match[2] or "main", lambda size: weights_file.check_size(size, source)
        )
    except HFValidationError as error:
        raise UserError(f"{source} is not a valid repository name: {error}") from None
