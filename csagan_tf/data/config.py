"""The settings that say where the data is and how to read it. A run stores them."""

import dataclasses
from typing import Any, Self

from csagan_tf.errors import UserError, format_option
from csagan_tf.image_size import ImageSize
from csagan_tf.settings import Settings, define_setting

FULL_RANGE = (0, 65535)
MAX_MEGAPIXELS = 160
BACKGROUNDS = ("transparent", "auto", "white", "black")
RESIZE_MODES, RESAMPLING_FILTERS = ("crop", "pad"), ("bicubic", "nearest")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig(Settings):
    """Where the images and labels are, and how to read them."""

    dataset: str = define_setting(
        "mnist_small",
        "celeba, mnist, mnist_small, tfds:NAME, or a directory, zip, tar, .parquet or .npz.",
    )
    data_dir: str = define_setting("", "The directory that holds CelebA, MNIST or tfds data.")
    labels: str = define_setting("", "A CSV, .xlsx, .json or other table that labels the images.")
    label_columns: tuple[str, ...] = define_setting((), "The columns or features to use, or none.")
    image_size: ImageSize | None = define_setting(
        None,
        "A side such as 64, or WIDTHxHEIGHT: 16 to 256 pixels, up to 4:1. Default: the images' "
        "common shape with a shorter side of up to 64, else 64.",
    )
    resize_mode: str = define_setting(
        "crop", "How an image of another aspect ratio is fitted.", choices=RESIZE_MODES
    )
    resample: str | None = define_setting(
        None, "The resizing filter. Default: nearest for pixel art.", choices=RESAMPLING_FILTERS
    )
    skip_damaged: bool = define_setting(False, "Exclude unreadable images instead of stopping.")
    skip_unmatched: bool = define_setting(False, "Exclude rows and images whose names don't join.")
    exclude: tuple[str, ...] = define_setting((), "Paths to exclude, such as thumbs,*_old.*")
    folders: str = define_setting(
        "auto", "Whether directory names are classes.", choices=("auto", "classes", "ignore")
    )
    split: tuple[str, ...] = define_setting((), "The splits to read, or all. Default: train.")
    split_column: str = define_setting("", "The column that holds the split, or none.")
    image_column: str = define_setting("", "The column or feature that holds or names the images.")
    sheet: str = define_setting("", "Which sheet of a workbook holds the labels.")
    encoding: str = define_setting("utf-8", "The table's text encoding, such as utf-16 or cp1252.")
    tag_separator: str = define_setting(
        "auto", "What separates several tags in one cell: auto, none, space, or a mark such as |."
    )
    tag_columns: tuple[str, ...] = define_setting((), "The only columns that tag_separator splits.")
    merge_rows: bool = define_setting(False, "Give an image the labels of all its rows.")
    empty_cells: str = define_setting(
        "auto",
        "What a missing label means: none of the column's values, or skip the image.",
        choices=("auto", "none", "skip"),
    )
    exact_cells: bool = define_setting(False, "Take cells as typed, with marks, case and NA.")
    ignore_case: bool = define_setting(False, "Always merge cells that differ only in letter case.")
    black_level: int | None = define_setting(None, "Black in 16-bit files. Default: from the set.")
    white_level: int | None = define_setting(None, "White in 16-bit files. Default: from the set.")
    background: str | None = define_setting(
        None,
        "Behind transparency and padding. auto: white, or black for white shapes. Default: "
        "transparent, which trains RGBA, if the images have transparency, else auto.",
        choices=BACKGROUNDS,
    )
    max_megapixels: int = define_setting(70, "The limit for one decoded image.", 1, MAX_MEGAPIXELS)
    holdout: float | None = define_setting(
        None, "Set this fraction of each label aside, for evaluate --downstream.", 0, 0.9
    )
    celeba_decoder: str = define_setting(
        "tensorflow", "What decodes and resizes CelebA.", choices=("tensorflow", "pillow")
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preprocessing(Settings):
    """How an image becomes pixels. Runs and weights files store it, with resolved levels.

    The levels stay None if no setting gave them and the training data had no 16-bit image.
    """

    face: bool = define_setting(False, "Crop aligned CelebA images to the face.")
    black_level: int | None = define_setting(None, "The 16-bit value that is black.")
    white_level: int | None = define_setting(None, "The 16-bit value that is white.")
    background: str = define_setting("auto", "Behind transparency.", choices=BACKGROUNDS)
    resize_mode: str = define_setting("crop", "For another aspect ratio.", choices=RESIZE_MODES)
    resample: str = define_setting("bicubic", "The resizing filter.", choices=RESAMPLING_FILTERS)

    @property
    def has_alpha(self) -> bool:
        return self.background == "transparent"

    def get_data_settings(self) -> dict[str, Any]:
        """Return the `DataConfig` settings that preprocess other data in the same way."""
        return {name: value for name, value in vars(self).items() if name != "face"}

    def resolve_levels(self, low: int, high: int) -> Self:
        """Fill in the levels for 16-bit values that range from `low` to `high`.

        The scale is 0 to the largest value of the bits in use, such as 4095. Values that are
        negative, or that span less than half of that scale, are scaled from their own range.
        """
        bit_maximum = 2 ** max(high.bit_length(), 8) - 1
        black, white = self.black_level, self.white_level
        if black is None:
            is_narrow = white is None and high > 255 and 0 < 2 * (high - low) < bit_maximum
            black = low if low < 0 or is_narrow else 0
        if white is None:
            white = high if black else bit_maximum
        if black >= white:
            levels = format_option("black_level", black), format_option("white_level", white)
            raise UserError(f"{levels[0]} must be less than {levels[1]}.")
        return dataclasses.replace(self, black_level=black, white_level=white)
