"""The library's three entry points. Every command is a thin caller of these or of `Model`."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from csagan_tf.augmentation import balanced_set, downstream
from csagan_tf.augmentation.options import AugmentOptions, DownstreamOptions, TopUpOptions
from csagan_tf.augmentation.run_inputs import RunInputs
from csagan_tf.comparison.options import CompareOptions
from csagan_tf.comparison.table import Comparison, compare_runs
from csagan_tf.config import Config
from csagan_tf.data import array_cache
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError
from csagan_tf.evaluation import evaluator
from csagan_tf.evaluation.options import EvaluateOptions
from csagan_tf.inference import loading
from csagan_tf.inference.model import Model, PathLike
from csagan_tf.options import LatentOptions, ModelSourceOptions, TrainOptions
from csagan_tf.runs.scoring_config import ScoringConfig
from csagan_tf.settings import Overrides, split_overrides
from csagan_tf.training import launch, run_setup

if TYPE_CHECKING:
    from csagan_tf.models import GAN


def train(
    dataset: Any = None,
    labels: Any = None,
    *,
    label_names: Any = None,
    label_groups: Any = None,
    callbacks: Any = None,
    **settings: Any,
) -> Model:
    """Train a model in a run directory, or resume the run that is there, and return the model.

    An interrupt saves the run, and then raises `KeyboardInterrupt`.

    Args:
        dataset: A path or a name, as `csagan train --dataset` takes it; uint8 images
            `[N,H,W]` or `[N,H,W,C]`; or a list of PIL images. Leave it out to resume the run in
            `run_dir`.
        labels: With images, their class numbers or names `[N]`, 0 and 1 `[N,K]`, or a DataFrame
            with a row for each, which is read as a label table. With a path, a label table.
        label_names: With images, what the class numbers or the columns are called.
        label_groups: For each column of 0 and 1, the category that it is an exclusive value of,
            or "" for an attribute.
        callbacks: Keras callbacks. An epoch ends at each multiple of `checkpoint_steps`.
        **settings: Any flag of `csagan train`, such as `run_dir`, `minutes` or `steps`.
            `generator`, `discriminator`, `attention` and `loss` also take registered objects.
    """
    if isinstance(parent := settings.get("init_from"), Model) and parent.run_dir:
        if parent.step != load(parent.get_checkpoint()[0]).step:
            raise UserError(
                "A run directory starts another from its latest step, and this model is of step "
                f"{parent.step:,}. Write it with `export` as a .safetensors, and give that file."
            )
        settings["init_from"] = parent.run_dir
    _reject_unsaved_model("init_from", settings.get("init_from"))
    groups = TrainOptions, DataConfig, Config, ScoringConfig
    options, data, model, scoring = split_overrides(settings, *groups)
    data = data.with_values(**_get_data_settings(dataset, labels, label_names, label_groups))
    request = run_setup.TrainRequest(options.apply_to(), data, model, scoring)
    run, snapshot = launch.launch_training(request, callbacks)
    return Model(snapshot, run)


def load(run_dir: PathLike | GAN, checkpoint: str | int = "latest") -> Model:
    """Open a trained generator.

    Args:
        run_dir: A run directory; a bundled model, `"digits"` or `"flowers"`; a `.safetensors` file
            from `export`; `"hf:USER/REPO"` for such a file on huggingface.co; or a GAN that `fit`
            has source, or its `.keras` file.
        checkpoint: For a run directory: `"latest"`, `"best"`, or a stored step.
    """
    source = os.fspath(run_dir) if isinstance(run_dir, str | os.PathLike) else ""
    return Model(*loading.load_snapshot(run_dir, checkpoint), source)


def evaluate(
    run_dir: PathLike | Model | None = None,
    *,
    dataset: Any = None,
    labels: Any = None,
    label_names: Any = None,
    test_dataset: Any = None,
    test_labels: Any = None,
    test_label_names: Any = None,
    **settings: Any,
) -> dict[str, Any]:
    """Score a run's samples, or other images, against real ones. Return the command's JSON.

    Args:
        run_dir: A run directory, or a model that `train` or `load` returned from one.
        dataset: The real data, as `train` takes it with `labels` and `label_names`. Default:
            the run's.
        test_dataset: The same, with `test_labels` and `test_label_names`, for `downstream=True`.
        **settings: Any flag of `csagan evaluate`, such as `features`, `num` or `generated`.
    """
    settings |= _get_data_settings(dataset, labels, label_names)
    test = _get_data_settings(test_dataset, test_labels, test_label_names)
    settings |= {f"test_{name}": value for name, value in test.items()}
    groups = EvaluateOptions, DownstreamOptions, ModelSourceOptions, LatentOptions, DataConfig
    options, test_options, source, latents, data = split_overrides(
        _add_run(run_dir, settings), *groups
    )
    if downstream.is_requested(test_options, options):
        filter_options = Overrides(TopUpOptions, settings).apply_to()
        inputs = RunInputs.from_settings(
            source.apply_to(), data, filter_options, latents.apply_to()
        )
        return downstream.run_downstream_test(
            inputs, test_options.apply_to(), options.get("output", "")
        )
    return evaluator.run_evaluation(options.apply_to(), source.apply_to(), latents.apply_to(), data)


def augment(
    run_dir: PathLike | Model | None = None,
    output: PathLike | None = None,
    *,
    dataset: Any = None,
    labels: Any = None,
    label_names: Any = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write the run's training images and enough filtered samples to balance their labels.

    Returns the counts of real, generated and rejected images for each label.

    Args:
        run_dir: A run directory, or a model that `train` or `load` returned from one.
        output: A directory or an `.npz`. Default: `balanced/`.
        dataset: The training data, with `labels` and `label_names`, if it has moved.
        **settings: Any flag of `csagan augment`, such as `per_class` or `overwrite`.
    """
    settings |= _get_data_settings(dataset, labels, label_names) | dict(output=output)
    groups = AugmentOptions, TopUpOptions, ModelSourceOptions, LatentOptions, DataConfig
    options, top_up, source, latents, data = split_overrides(_add_run(run_dir, settings), *groups)
    inputs = RunInputs.from_settings(source.apply_to(), data, top_up.apply_to(), latents.apply_to())
    return balanced_set.write_balanced_set(inputs, options.apply_to())


def compare(*runs: PathLike | Model, **settings: Any) -> Comparison:
    """Return a table of the settings in which `runs` differ, and of their stored scores.

    Args:
        *runs: Run directories, or models that `train` or `load` returned from them.
        **settings: Any flag of `csagan compare`: `output` or `rank`.
    """
    run_dirs = [_add_run(run, {})["run_dir"] for run in runs]
    [options] = split_overrides(dict(run_dirs=run_dirs) | settings, CompareOptions)
    return compare_runs(options.apply_to())


def _add_run(run_dir: PathLike | Model | None, settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with `run_dir` and, for a model, its checkpoint."""
    if isinstance(run_dir, Model) and run_dir.run_dir:
        run_dir, checkpoint = run_dir.get_checkpoint()
        settings = {"checkpoint": checkpoint} | settings
    _reject_unsaved_model("weights", run_dir)
    return settings | dict(run_dir=run_dir)


def _reject_unsaved_model(keyword: str, model: Any) -> None:
    if isinstance(model, Model) or hasattr(model, "create_snapshot"):
        raise UserError(
            "This model has no run directory. Save it as a file first, with `gan.save` or "
            f"`model.export`, and give that file as `{keyword}`."
        )


def _get_data_settings(
    dataset: Any, labels: Any, label_names: Any, label_groups: Any = None
) -> dict[str, Any]:
    """Return the settings that name this data. Arrays go to the cache, and are read from there."""
    if (
        isinstance(dataset, tuple)
        and len(dataset) == 2
        and np.ndim(dataset[0]) > np.ndim(dataset[1])
    ):
        raise UserError("Give the images and the labels as two arguments, not as one pair.")
    if dataset is not None and not isinstance(dataset, str | os.PathLike):
        names = dict(label_names=label_names, label_groups=label_groups)
        return dict(dataset=array_cache.cache_arrays(dataset, labels, **names))
    has_names = label_names is not None or label_groups is not None
    if has_names or not isinstance(labels, str | os.PathLike | None):
        raise UserError("Arrays of `labels` and `label_names` go with an array of images.")
    return dict(dataset=dataset, labels=labels)
