"""From the settings of a request to the run that will be trained: a new or a stored one."""

import dataclasses
import hashlib
import sys
from pathlib import Path

from csagan_tf import presets
from csagan_tf.bundled_models import BASE_NAME
from csagan_tf.config import Config, Geometry
from csagan_tf.data import array_cache, cache
from csagan_tf.data.config import DataConfig
from csagan_tf.data.readers import sources
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.errors import UserError, format_list, format_option
from csagan_tf.options import TrainOptions
from csagan_tf.pretrained import hub
from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_data import prepare_run_data
from csagan_tf.runs.run_directory import Run
from csagan_tf.runs.scoring_config import ScoringConfig
from csagan_tf.settings import Overrides, get_fields
from csagan_tf.training import inheritance
from csagan_tf.utils import paths, runtime, transparency

ALPHA_EXAMPLE_COUNT = 1024
MUTABLE_ON_RESUME = ("steps", "precision")
MUTABLE_ON_ROLLBACK = ("seed", "g_lr", "d_lr")  # Or the run would only repeat itself.


@dataclasses.dataclass(frozen=True)
class TrainRequest:
    """What one call of `train` asks for."""

    options: TrainOptions
    data: Overrides[DataConfig]
    model: Overrides[Config]
    scoring: Overrides[ScoringConfig]

    @property
    def path(self) -> Path:
        if self.options.run_dir:
            return paths.expand_path(self.options.run_dir)
        name = sources.get_short_name(self.data.apply_to().dataset)
        return Path("runs", f"{name}-{self.model.get('model', Config.model)}-{self.preset}")

    @property
    def preset(self) -> str:
        """That of a new run."""
        return self.model.get("preset", presets.get_default_preset(self.data.apply_to().dataset))


def resolve_run(request: TrainRequest) -> tuple[Run, cache.CachedDataset]:
    parent = paths.expand_path(init_from := request.model.get("init_from", ""))
    if init_from not in inheritance.SCRATCH and (Run.exists(parent) or parent.is_file()):
        model = request.model.with_values(init_from=parent.resolve())
        request = dataclasses.replace(request, model=model)
    if Run.exists(request.path):
        return _resume_run(Run.open(request.path), request)
    if request.options.is_rollback or (request.options.run_dir and "dataset" not in request.data):
        remedy = format_option("dataset")
        remedy += f" and no {format_option('checkpoint')}" * request.options.is_rollback
        raise UserError(
            f"There is no run to resume in {request.path}. To start one, give {remedy}."
        )
    scoring, pretrained_dir = request.scoring.apply_to(), request.options.pretrained_dir
    run, data = create_run(request.path, request.data, request.model, pretrained_dir)
    return dataclasses.replace(run, scoring=scoring), data


def create_run(
    path: Path, source: Overrides[DataConfig], model: Overrides[Config], pretrained_dir: str = ""
) -> tuple[Run, cache.CachedDataset]:
    """Return a new run. Nothing is written to `path`."""
    parent = inheritance.open_parent(model.get("init_from", ""))
    if parent and "image_size" not in source and model.get("init_from") != BASE_NAME:
        source = source.with_values(image_size=parent[0].geometry.size)
    data_config = sources.resolve_paths(source.apply_to())
    for name in (
        ("g_attention", "d_attention") if data_config.image_size else ()
    ):  # Before decoding.
        Geometry(data_config.image_size or 0, 3, 0).check_attention(name, model.get(name, ()))
    data = cache.prepare_dataset(data_config)
    if parent:
        model = inheritance.inherit_settings(parent[0], model, data.geometry)
    has_encoder = bool(parent and parent[1] and parent[0].config.encoder_weight)
    arguments = data.geometry, len(data.images), data_config.dataset, _has_gpu(), has_encoder
    if "alpha_margin" not in model and _has_binary_alpha(data):
        model = model.with_values(alpha_margin=0.5)
    config = presets.resolve_config(model, *arguments)
    if config.critic_weight:
        _require_backbone(pretrained_dir)
    if parent and config.conditional and data.labels.names and config.init_from != BASE_NAME:
        print(inheritance.format_label_matches(data.labels, parent[0].labels), file=sys.stderr)
    data_config = dataclasses.replace(data_config, **data.get_resolved_settings())
    # Runs with equal settings and data take the same steps, so they have the same ID.
    fixed = [value for name, value in vars(config).items() if name not in MUTABLE_ON_RESUME]
    run_id = hashlib.sha256(ascii((fixed, data.geometry, data.digest)).encode()).hexdigest()[:16]
    array_cache.pin_arrays(data_config.dataset, path)
    run = Run(path, data_config, config, data.geometry, data.labels, data.digest, run_id)
    return dataclasses.replace(run, preprocessing=data.preprocessing), data


def _has_binary_alpha(data: cache.CachedDataset) -> bool:
    indices = sample_indices(len(data.images), ALPHA_EXAMPLE_COUNT)
    return all(transparency.has_binary_alpha(data.images[index]) for index in indices)


def _require_backbone(pretrained_dir: str) -> None:
    try:
        hub.EFFICIENTNET_WEIGHTS.load_arrays(pretrained_dir)
    except hub.WeightsUnavailableError as error:
        raise hub.WeightsUnavailableError(
            f"{error} {format_option('critic_weight', 0)} trains without it, to less sharp images."
        ) from None


def _has_gpu() -> bool:
    runtime.start_tensorflow()
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def _resume_run(run: Run, request: TrainRequest) -> tuple[Run, cache.CachedDataset]:
    if (run.has_saved or request.options.is_rollback) and not checkpoints.list_checkpoints(
        run.path
    ):
        raise UserError(
            f"The checkpoints of the run in {run.path} are missing. Restore them, or choose "
            f"another {format_option('run_dir')} to start again."
        )
    if request.options.checkpoint == "best":
        raise UserError(
            f"{format_option('checkpoint', 'best')} holds only a generator. Give a step."
        )
    mutable = MUTABLE_ON_RESUME + MUTABLE_ON_ROLLBACK * request.options.is_rollback
    message = (
        f"The run in {run.path} was made with other settings. Leave these out to resume it, or "
        f"choose another {format_option('run_dir')}."
    )
    fixed = [name for name in get_fields(Config) if name not in mutable]
    conflicts = request.model.find_conflicts(run.config, fixed)
    if run.scoring.eval_every:  # All the FIDs of one log have one protocol.
        conflicts += request.scoring.find_conflicts(run.scoring, ["eval_features", "eval_num"])
    run = dataclasses.replace(run, scoring=request.scoring.apply_to(run.scoring))
    _raise_on_conflicts(conflicts + request.data.find_conflicts(run.data, ["image_size"]), message)

    # The data may have moved: what must match is its content.
    data_config = sources.resolve_paths(request.data.apply_to(run.data))
    requested, dataset = Overrides(DataConfig, vars(data_config)), data_config.dataset
    if not (sources.is_path(dataset) and sources.is_path(run.data.dataset)):
        _raise_on_conflicts(requested.find_conflicts(run.data, ["dataset"]), message)
    if "dataset" not in request.data and sources.is_path(dataset) and not Path(dataset).exists():
        raise UserError(
            "The run's arrays are no longer in the cache. Give them again."
            if array_cache.is_cached_array_path(dataset)
            else f"The run's data is no longer at {dataset}. Set {format_option('dataset')}."
        )
    array_cache.pin_arrays(dataset, run.path)
    data_config, data = prepare_run_data(run, data_config)
    if data.digest != run.digest:
        if not array_cache.is_cached_array_path(dataset):
            _raise_on_conflicts(requested.find_conflicts(run.data, get_fields(DataConfig)), message)
        raise UserError(
            f"The images or labels have changed since the run in {run.path} began with "
            f"{run.labels.counts.sum():,} images. Restore them, or carry the model over with "
            f"{format_option('init_from', run.path)} and another {format_option('run_dir')}."
        )
    data = dataclasses.replace(data, labels=run.labels)  # The digest omits the label groups.
    run = dataclasses.replace(run, data=data_config, config=request.model.apply_to(run.config))
    run = dataclasses.replace(run, has_implicit_data_settings=False)
    return dataclasses.replace(run, preprocessing=data.preprocessing), data


def _raise_on_conflicts(conflicts: list[str], message: str) -> None:
    if conflicts:
        raise UserError(message + format_list(conflicts))
