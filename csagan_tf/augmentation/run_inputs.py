"""The generator and the training data that `augment` and the downstream test start from."""

import dataclasses

from csagan_tf.augmentation.options import TopUpOptions
from csagan_tf.augmentation.targets import Target, list_targets
from csagan_tf.augmentation.top_up import TopUp
from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError, format_option
from csagan_tf.inference import loading
from csagan_tf.options import LatentOptions, ModelSourceOptions
from csagan_tf.runs.run_data import prepare_run_data
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import Overrides
from csagan_tf.snapshot import Snapshot
from csagan_tf.utils import runtime


@dataclasses.dataclass(frozen=True)
class RunInputs:
    run: Run
    model: Snapshot
    config: DataConfig
    real: CachedDataset
    targets: list[Target]
    options: TopUpOptions
    latents: LatentOptions

    @classmethod
    def from_settings(
        cls,
        source: ModelSourceOptions,
        overrides: Overrides[DataConfig],
        options: TopUpOptions,
        latents: LatentOptions,
    ) -> RunInputs:
        """`overrides` say where the training data is now. Other data is an error."""
        if source.weights or not source.run_dir:
            raise UserError(
                f"Give {format_option('run_dir')}, without {format_option('weights')}: samples are "
                "compared with the run's training images."
            )
        model, run = loading.load_snapshot(source.source, source.checkpoint)
        assert run
        if not model.labels.names:
            raise UserError(
                f"The run in {run.path} is unconditional, so it has no label to top up."
            )
        config, real = prepare_run_data(run, overrides.apply_to(run.data))
        if real.digest != run.digest or real.geometry != run.geometry:
            raise UserError(
                f"The images or labels of {config.dataset} are not those that {run.path} was "
                f"trained on. Restore them, or give their path as {format_option('dataset')}."
            )
        return cls(
            run, model, config, real, list_targets(real.labels, options.per_class), options, latents
        )

    def create_top_up(self) -> TopUp:
        runtime.start_tensorflow()
        from csagan_tf.inference.sampler import Sampler

        sampler = Sampler.from_snapshot(self.model)
        return TopUp(sampler, self.real, self.targets, self.options, self.latents)
