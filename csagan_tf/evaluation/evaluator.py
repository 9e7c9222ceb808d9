"""One evaluation from start to end: the model, the real data and the output files."""

import json
from pathlib import Path
from typing import Any

from csagan_tf.data import cache
from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.config import DataConfig
from csagan_tf.data.readers import sources
from csagan_tf.errors import UserError, format_option
from csagan_tf.evaluation import copies
from csagan_tf.evaluation.generated import GeneratedImages
from csagan_tf.evaluation.options import EvaluateOptions
from csagan_tf.inference import loading
from csagan_tf.options import LatentOptions, ModelSourceOptions
from csagan_tf.runs import weights_file
from csagan_tf.runs.run_data import prepare_run_data
from csagan_tf.runs.run_directory import METADATA_FILE, Run
from csagan_tf.settings import Overrides
from csagan_tf.snapshot import Snapshot
from csagan_tf.utils import outputs, paths, runtime

DATA_SOURCE_SETTINGS = ("dataset", "data_dir", "labels", "label_columns")


def run_evaluation(
    options: EvaluateOptions,
    source: ModelSourceOptions,
    latents: LatentOptions,
    overrides: Overrides[DataConfig],
) -> dict[str, Any]:
    """Score a model, or `options.generated`, against the run's data or the requested data."""
    _validate_options(options, source, latents, "dataset" in overrides)
    model, run = None, Run.open(source.run_dir) if source.run_dir else None
    if not options.generated:
        model, run = loading.load_snapshot(source.source, source.checkpoint)
    config = get_data_config(model, run, overrides)
    if options.output:
        path = validate_record_path(
            options.output, [options.generated, options.inception2015], config, run
        )
        figure_path, _ = outputs.validate_output_path(
            path.with_suffix(".neighbours.png"), [".png"], copies.PURPOSE
        )
    if run and "dataset" not in overrides:
        config, real = prepare_run_data(run, config)
    else:
        real = cache.prepare_dataset(config)
    if model and real.geometry.shape != model.geometry.shape:
        raise UserError(
            f"The real images must have the model's shape {model.geometry.shape}. Received: "
            f"{real.geometry.shape}. Check {format_option('image_size')}, "
            f"{format_option('background')}, and grey or colour."
        )
    notes = _compare_with_run(real, run, overrides) if run else []
    if not model:
        generated = GeneratedImages.from_path(options.generated, real, config, options.num)
    if len(real.images) < 2 or (not model and generated.count < 2):
        raise UserError("Scoring needs at least two real and two generated images.")

    runtime.start_tensorflow()
    from csagan_tf.evaluation import precision, report
    from csagan_tf.inference.sampler import Sampler

    with precision.use_full_float32():
        if model:
            sampler = Sampler.from_snapshot(model)
            generated = GeneratedImages.from_sampler(sampler, real, options, latents)
        record, copy_report = report.compute_report(real, generated, options, real.read_image_names)
    record["notes"] += notes
    record |= dict(step=model and model.step, truncation=latents.truncation)
    if options.output:
        copy_report.render_figure().write_file(figure_path)
        with outputs.open_atomic(path) as file:
            file.write(json.dumps(record, indent=1).encode())
    return record


def _validate_options(
    options: EvaluateOptions, source: ModelSourceOptions, latents: LatentOptions, has_dataset: bool
) -> None:
    has_one_source = has_dataset and bool(source.weights) != bool(options.generated)
    if source.weights if source.run_dir else not has_one_source:
        names = map(format_option, ("run_dir", "dataset", "weights", "generated"))
        raise UserError("Give {}, or {} with either {} or {}.".format(*names))
    if options.generated and (latents != LatentOptions() or source.checkpoint != "latest"):
        names = map(format_option, ("seed", "truncation", "checkpoint", "generated"))
        raise UserError("{}, {} and {} have no effect on {}.".format(*names))


def get_data_config(
    model: Snapshot | None, run: Run | None, overrides: Overrides[DataConfig]
) -> DataConfig:
    """Return the run's data settings, or those of a requested `dataset` at the model's size."""
    if "dataset" in overrides and (trained := model or run):
        preprocessing = weights_file.get_preprocessing(model, run).get_data_settings()
        return overrides.apply_to(image_size=trained.geometry.size, **preprocessing)
    return overrides.apply_to(run.data if run else None)


def validate_record_path(
    output: str, input_paths: list[str], config: DataConfig, run: Run | None
) -> Path:
    """Return the path of the `.json`, which may not lie inside the data or `input_paths`."""
    path, _ = outputs.validate_output_path(output, [".json"])
    for data in [config, run.data] if run else [config]:
        input_paths = [*input_paths, data.labels, data.dataset * sources.is_path(data.dataset)]
    for name in filter(None, [*input_paths, str(run.path / METADATA_FILE) if run else ""]):
        if path.resolve().is_relative_to(paths.expand_path(name).resolve()):
            raise UserError(
                f"{format_option('output', output)} would change {name}, which is an input. "
                "Choose a path outside it."
            )
    return path


def _compare_with_run(real: CachedDataset, run: Run, overrides: Overrides[DataConfig]) -> list[str]:
    """Return a note if `real` isn't the training data. That is an error unless it was requested."""
    if real.digest == run.digest:
        return []
    if not any(name in overrides for name in DATA_SOURCE_SETTINGS):
        defaults = vars(DataConfig(image_size=run.data.image_size)) | dict(dataset=None)
        flags = [
            format_option(k, value) for k, value in vars(run.data).items() if value != defaults[k]
        ]
        raise UserError(
            f"The images or labels of {run.data.dataset} have changed since {run.path} was "
            f"trained. Restore them, or score against them as they are now: {' '.join(flags)}"
        )
    return [
        "The real images are not those that the run was trained on, so the search for copies "
        "says nothing about its training images."
    ]
