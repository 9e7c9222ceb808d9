"""Gaussian filters, and the transfer of an edit to a photo's own resolution."""

import dataclasses
from typing import NamedTuple

import numpy as np
from PIL import Image

from csagan_tf.utils.transparency import (
    has_alpha,
    has_binary_alpha,
    premultiply_pixels,
    unpremultiply_pixels,
)

FADE_FRACTION = 0.1  # Of the crop's side: an edit fades out where the photo extends beyond it.


class Edit(NamedTuple):
    """An edited image at the model's size."""

    pixels: np.ndarray  # float [H,W,C], in grey levels. RGBA is premultiplied.
    mask: np.ndarray  # [H,W,1]: 1 where the content is new, and 0 where it is unchanged.


@dataclasses.dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # uint8 [H',W',C], upright and uncropped.
    box: tuple[int, ...]  # The left, top, right and bottom of the part that the model sees.
    model_input: np.ndarray  # uint8 [H,W,C]: that part, as training would read it.
    input_box: tuple[int, ...]  # The part of `model_input` that isn't padding.

    def create_preview(self, max_size: int) -> Photo:
        if (factor := max_size / max(self.pixels.shape[:2])) >= 1:
            return self
        height, width = (max(round(size * factor), 1) for size in self.pixels.shape[:2])
        planes = np.moveaxis(premultiply_pixels(self.pixels), 2, 0)
        pixels = _round_pixels(np.dstack([_resize_channel(x, width, height) for x in planes]))
        left, top, right, bottom = (round(value * factor) for value in self.box)
        left, top = min(left, width - 1), min(top, height - 1)
        box = left, top, max(right, left + 1), max(bottom, top + 1)
        return dataclasses.replace(self, pixels=unpremultiply_pixels(pixels), box=box)

    def apply_edit(self, edit: Edit) -> np.ndarray:
        """Add the enlarged change to `pixels`, and remove their finer detail under the mask."""
        left, top, right, bottom = self.input_box
        edited, mask, originals = (
            x[top:bottom, left:right] for x in (*edit, premultiply_pixels(self.model_input))
        )
        left, top, right, bottom = self.box
        before, size = premultiply_pixels(self.pixels), (right - left, bottom - top)
        result, (height, width, channel_count) = before.copy(), before.shape
        fade = np.outer(_create_fade(top, bottom, height), _create_fade(left, right, width))
        mask = _resize_channel(mask[..., 0], *size).clip(0, 1)
        for channel in range(channel_count):  # One at a time, to bound the memory.
            crop, original = result[top:bottom, left:right, channel], originals[..., channel]
            change = _resize_channel(edited[..., channel] - original, *size)
            detail = crop - _resize_channel(original, *size)
            crop[:] = _round_pixels(crop + fade * (change - mask * detail))
        if not has_alpha(result):
            return result
        is_unchanged = (result == before).all(2, keepdims=True)
        result = unpremultiply_pixels(result, has_binary_alpha(self.model_input))
        return np.where(is_unchanged, self.pixels, result)


def _resize_channel(values: np.ndarray, width: int, height: int) -> np.ndarray:
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))


def _round_pixels(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _create_fade(start: int, end: int, size: int) -> np.ndarray:
    ramp = np.minimum((np.arange(end - start) + 0.5) / (FADE_FRACTION * (end - start)), 1)
    return (ramp ** (start > 0) * ramp[::-1] ** (end < size)).astype(np.float32)


def create_blur_matrix(output_size: int, input_size: int, relative_std: float) -> np.ndarray:
    """Return `[output_size, input_size]` of a Gaussian whose std is that fraction of the side."""
    outputs, inputs = ((np.arange(size) + 0.5) / size for size in (output_size, input_size))
    kernel = np.exp(-0.5 * ((inputs - outputs[:, None]) / relative_std) ** 2)
    return (kernel / kernel.sum(1, keepdims=True)).astype(np.float32)


def apply_gaussian_blur(images: np.ndarray, relative_std: float) -> np.ndarray:
    """Blur `[...,H,W,C]` with standard deviations of `relative_std` times each side."""
    rows, columns = (create_blur_matrix(size, size, relative_std) for size in images.shape[-3:-1])
    return np.moveaxis(rows @ np.moveaxis(images, -1, -3) @ columns.T, -3, -1)
