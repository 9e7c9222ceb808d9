"""The settings of the inference commands. Importing them doesn't start TensorFlow."""

import dataclasses
from collections.abc import Sequence

from csagan_tf.errors import UserError, format_option
from csagan_tf.settings import Settings, define_setting
from csagan_tf.utils import outputs

CONDITION_HELP = "Labels by name: 7, roses, colour=red or Male,Smiling=0."
INTERPOLATION_PURPOSE = "a walk"  # Stored in the files' markers.
PRETRAINED_DIR_HELP = "A directory with the feature network for class edits. Default: download it."
SCALE_HELP, MAX_SCALE = "Enlarge each pixel to this many a side.", 32
EXPORT_FORMATS = dict(
    saved_model="/", litert=".tflite", onnx=".onnx", html=".html", weights=".safetensors"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampleOptions(Settings):
    """The images."""

    condition: Sequence[str] = define_setting((), f"{CONDITION_HELP} Repeat it for --num of each.")
    balanced: bool = define_setting(False, "Divide --num equally among the labels.")
    num: int | None = define_setting(None, "The image count. Default: 64, or 8 a row.", 1, 10**8)
    counts: tuple[int, ...] = define_setting((), "Instead of --num: a count for each --condition.")
    output: str = define_setting(
        "samples.png", "A .png, .pdf or .svg grid, an .npz, or a directory/ of images."
    )
    overwrite: bool = define_setting(False, "Replace a directory or an .npz of earlier samples.")
    scale: int | None = define_setting(
        None, f"{SCALE_HELP} Default: 1, or more for small images in a grid.", 1, MAX_SCALE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        is_valid = len(self.counts) == len(self.condition) and min(self.counts, default=0) > 0
        if self.counts and (self.num or not is_valid):
            raise UserError(
                f"{format_option('counts')} replaces {format_option('num')}, and needs a positive "
                f"count for each of {len(self.condition)} conditions. Received: {self.counts}"
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttentionOptions(Settings):
    """The figure."""

    condition: str = define_setting("", CONDITION_HELP)
    points: str = define_setting("", "Pixels as x,y;x,y from the top left. Default: four of them.")
    image: str = define_setting("", "Show the discriminator's maps for this file instead.")
    output: str = define_setting("attention.png", "A .png.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class InterpolationOptions(Settings):
    """The interpolation."""

    condition: str = define_setting("", f"The start. {CONDITION_HELP}")
    to_condition: str = define_setting("", "The labels that change. The others are constant.")
    to_seed: tuple[int, ...] = define_setting(
        (), "The end. Several make a loop. Default: --seed with --to_condition, else --seed + 1."
    )
    num: int = define_setting(1, "The number of interpolations, side by side.", 1, 32)
    frames: int | None = define_setting(
        None, "Default: 9 in a strip, 24 otherwise; in a loop, that for each seed.", 2, 1000
    )
    output: str = define_setting(
        "walk.png", "A .png strip; a .gif, .webp or .mp4; or a directory/ of frames."
    )
    fps: float = define_setting(15.0, "Frames per second of an animation or a video.", 0.1, 120)
    scale: int | None = define_setting(
        None, f"{SCALE_HELP} Default: up to 512 pixels in an animation or a video.", 1, MAX_SCALE
    )
    overwrite: bool = define_setting(False, "Replace a directory of earlier frames or samples.")

    @property
    def is_loop(self) -> bool:
        return len(self.to_seed) > 1

    def __post_init__(self) -> None:
        super().__post_init__()
        seeds = format_option("to_seed", self.to_seed)
        if not all(0 <= seed <= 2**62 for seed in self.to_seed) or len(self.to_seed) > 40:
            raise UserError(f"{seeds} must be at most 40 seeds, each from 0 to {2**62}.")
        if self.is_loop and self.to_condition:
            raise UserError(f"{seeds} is a loop, which takes no {format_option('to_condition')}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EditOptions(Settings):
    """The edit."""

    image: str = define_setting("", "The image file. It is preprocessed as in training.")
    to_condition: str = define_setting("", f"What to change. {CONDITION_HELP}")
    condition: str = define_setting("", "Labels that the image has now. Default: an estimate.")
    strength: float = define_setting(1.0, "Higher values change more of the image.", 0, 3)
    output: str = define_setting("edited.png", "A .png of the edited image, at its own size.")
    pretrained_dir: str = define_setting("", PRETRAINED_DIR_HELP)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportOptions(Settings):
    """The export."""

    format: str | None = define_setting(
        None, "Default: by the extension of --output.", choices=tuple(EXPORT_FORMATS)
    )
    output: str = define_setting("", "The path to write. Default: in the run directory.")
    force: bool = define_setting(False, "Export even if the model copies its training images.")

    def resolve_format(self) -> str:
        formats = {kind: name for name, kind in EXPORT_FORMATS.items()}
        kind = outputs.get_output_kind(self.output)
        if not self.format and kind not in formats:
            raise UserError(
                f"{format_option('output', self.output)} has the unknown extension {kind}. It must "
                f"end in one of {', '.join(formats)}, where / is a SavedModel directory."
            )
        return self.format or formats[kind]
