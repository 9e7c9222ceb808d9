"""The defaults of `image_size`, `background` and `resample`, which follow from all the images."""

import collections
import math
from collections.abc import Callable
from typing import Any

from csagan_tf.data.config import DataConfig
from csagan_tf.data.images import DEFAULT_SIZE, DecodeOptions, ImageTraits, get_boxes
from csagan_tf.image_size import MAX_ASPECT_RATIO, MIN_SIZE, ImageSize, format_size

RATIO_TOLERANCE = 1.02  # 500x333 and 320x215 have one aspect ratio.
MIN_TRANSPARENT_FRACTION, MIN_PIXEL_ART_FRACTION = 0.1, 0.9  # Of the images.


class ImageStatistics(collections.Counter[ImageTraits]):
    def compute_mean(self, get_value: Callable[[ImageTraits], float]) -> float:
        return sum(count * get_value(traits) for traits, count in self.items()) / max(
            self.total(), 1
        )

    def resolve_settings(self, config: DataConfig) -> dict[str, Any]:
        """Return those three settings as `DecodeOptions` takes them."""
        is_transparent = self.compute_mean(lambda t: t.is_transparent) >= MIN_TRANSPARENT_FRACTION
        is_pixel_art = self.compute_mean(lambda t: t.is_pixel_art) >= MIN_PIXEL_ART_FRACTION
        return dict(
            size=config.image_size or self._choose_size(config.resize_mode == "pad"),
            background=config.background or ("transparent" if is_transparent else "auto"),
            resample=config.resample or ("nearest" if is_pixel_art else "bicubic"),
        )

    def _choose_size(self, is_padded: bool) -> ImageSize:
        """Return the bounding size of the images, with a shorter side of at most `DEFAULT_SIZE`."""
        if not self:
            return DEFAULT_SIZE
        ratios = [traits.width / traits.height for traits in self]
        width, height = max(t.width for t in self), max(t.height for t in self)
        shorter = min(width, height)
        is_mixed = max(ratios) > RATIO_TOLERANCE * min(ratios)
        if is_mixed and not (is_padded and shorter <= DEFAULT_SIZE):
            return DEFAULT_SIZE
        scale = min(DEFAULT_SIZE / shorter, math.ceil(MIN_SIZE / shorter))
        sides = (min(side, MAX_ASPECT_RATIO * shorter) for side in (width, height))
        return format_size(*(round(scale * side) for side in sides))

    def format_notes(self, config: DataConfig, options: DecodeOptions) -> list[str]:
        """Return a note on what the crop removes, and one on transparency that a default drops."""

        def compute_cropped_fraction(traits: ImageTraits) -> float:
            (left, top, right, bottom), _ = get_boxes(traits.width, traits.height, options)
            return 1 - (right - left) * (bottom - top) / (traits.width * traits.height)

        notes, maximum = [], max(map(compute_cropped_fraction, self), default=0)
        if maximum > RATIO_TOLERANCE - 1:
            notes.append(
                f"what the crop cuts off: {self.compute_mean(compute_cropped_fraction):.0%} of an "
                f"image on average, and up to {maximum:.0%}, which `resize_mode=pad` would keep"
            )
        count = sum(count for traits, count in self.items() if traits.is_transparent)
        if count and not (config.background or options.has_alpha):
            notes.append(
                f"the transparency of {count:,} images, which `background=transparent` would keep"
            )
        return notes
