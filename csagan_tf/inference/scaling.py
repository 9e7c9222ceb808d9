"""Enlarges output images by a whole factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from csagan_tf.errors import UserError, format_option
from csagan_tf.utils import image_grid

MAX_OUTPUT_SIZE = 16_000  # Of each side. WebP and H.264 allow little more.


def _validate_scale(size: int, scale: int) -> None:
    """`size` is the output's longer side before scaling."""
    if size * scale > MAX_OUTPUT_SIZE:
        raise UserError(
            f"{format_option('scale', scale)} gives a side of {size * scale:,} pixels, and the "
            f"limit is {MAX_OUTPUT_SIZE:,}."
        )


def scale_images(images: np.ndarray, scale: int) -> np.ndarray:
    """Repeat each pixel of `[...,H,W,C]`, so that no edge is blurred."""
    _validate_scale(max(images.shape[-3:-1]), scale)
    return images.repeat(scale, -3).repeat(scale, -2)


def render_scaled_grid(
    rows: Sequence[np.ndarray], scale: int | None, **settings: Any
) -> image_grid.EncodedImage:
    """Like `image_grid.render_grid`, which chooses the scale if `scale` is None."""
    if scale:
        height, width = rows[0].shape[1:3]
        _validate_scale(max(height * len(rows), width * max(map(len, rows))), scale)
    return image_grid.render_grid(rows, zoom=scale, **settings)
