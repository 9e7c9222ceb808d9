"""The settings of one call, such as how long to train. Unlike a run's, they are not stored."""

import dataclasses
import math
from pathlib import Path

from csagan_tf.errors import UserError, format_option
from csagan_tf.settings import Settings, define_setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainOptions(Settings):
    """This call of train. These may change from one call to the next."""

    run_dir: str = define_setting(
        "", "The run directory. Default: runs/<dataset>-<model>-<preset>."
    )
    minutes: float | None = define_setting(
        None, "Save and stop after this much more training.", 1e-6
    )
    checkpoint_steps: int = define_setting(5000, "Save at every multiple of this step.", 1)
    checkpoint_minutes: float = define_setting(2.0, "Save at least this often.", 0)
    xla: bool | None = define_setting(None, "Compile the step with XLA. Default: on a GPU.")
    checkpoint: str = define_setting(
        "latest", "A stored step to roll back to. Later ones are archived."
    )
    allow_copies: bool = define_setting(False, "Train on even if samples copy the training images.")
    pretrained_dir: str = define_setting("", "A directory with the backbone. Default: download it.")
    verbose: bool = define_setting(True, "Show a summary and a progress bar.")

    def __post_init__(self) -> None:
        super().__post_init__()
        ModelSourceOptions(checkpoint=self.checkpoint)

    @property
    def is_rollback(self) -> bool:
        return self.checkpoint != "latest"

    @property
    def seconds(self) -> float:
        """How long this call may train."""
        return 60 * (self.minutes or math.inf)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSourceOptions(Settings):
    """The trained model."""

    run_dir: str = define_setting("", "The run directory.")
    weights: str = define_setting(
        "",
        "Instead of a run directory: a bundled model (digits, flowers), an exported .safetensors "
        "file, hf:USER/REPO[@REVISION], or the .keras file of a GAN.",
    )
    checkpoint: str = define_setting(
        "latest", "Which checkpoint to use: latest, best, or a stored step."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.checkpoint not in ("latest", "best") and not self.checkpoint.isdecimal():
            raise UserError(
                f"{format_option('checkpoint', self.checkpoint)} is not latest, best or a step."
            )

    @property
    def source(self) -> Path | str:
        """A path is never taken for a bundled model's name, so a missing run is an error."""
        return Path(self.run_dir) if self.run_dir else self.weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class LatentOptions(Settings):
    """The latent vectors z, which are noise."""

    seed: int = define_setting(0, "Chooses the noise and any labels left unnamed.", 0, 2**62)
    truncation: float = define_setting(
        1.0, "Scales the noise: below 1, cleaner and less varied.", 0, 2
    )
