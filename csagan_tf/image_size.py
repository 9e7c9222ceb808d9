"""The value of `image_size`: the side of a square, such as `64`, or `"WIDTHxHEIGHT"`."""

import re

from csagan_tf.errors import UserError, format_option

MIN_SIZE, MAX_SIZE, MAX_ASPECT_RATIO = 16, 256, 4

type ImageSize = int | str


def format_size(width: int, height: int) -> ImageSize:
    """Return the canonical form, in which equal sizes compare equal. Files store it."""
    return width if width == height else f"{width}x{height}"


def parse_size(size: ImageSize) -> tuple[int, int]:
    """Return the width and the height. `validate_size` checks their limits."""
    text = str(size).strip().removesuffix(".0")  # As for any whole number, 64.0 is valid.
    if not (match := re.fullmatch(r"(\d{1,9})(?: ?[xX\u00d7] ?(\d{1,9}))?", text)):
        raise UserError(
            f"{format_option('image_size', size)} must be a side such as 64, or WIDTHxHEIGHT such "
            f"as {format_option('image_size', '24x48')}."
        )
    return int(match[1]), int(match[2] or match[1])


def validate_size(size: ImageSize) -> ImageSize:
    """Return `size` in the canonical form."""
    shorter, longer = sorted(sides := parse_size(size))
    if shorter < MIN_SIZE or longer > min(MAX_SIZE, MAX_ASPECT_RATIO * shorter):
        raise UserError(
            f"{format_option('image_size', format_size(*sides))} must be from {MIN_SIZE} to "
            f"{MAX_SIZE} pixels a side, with an aspect ratio of at most {MAX_ASPECT_RATIO}:1."
        )
    return format_size(*sides)
