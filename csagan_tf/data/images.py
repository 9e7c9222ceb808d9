"""One image, from a file's bytes to the pixels that training sees."""

import contextlib
import dataclasses
import io
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageStat

from csagan_tf.data.config import FULL_RANGE, DataConfig, Preprocessing
from csagan_tf.image_size import ImageSize, parse_size
from csagan_tf.settings import define_setting
from csagan_tf.utils import image_files
from csagan_tf.utils.image_files import Samples, build_srgb_transform

CELEBA_SIZE, CELEBA_FACE = (178, 218), (25, 57, 153, 185)
LIGHT_THRESHOLD = 224  # A shape of this mean brightness is hard to see on white.

MAX_OPAQUE_ALPHA = 0.98 * 255  # A lower mean is more transparency than rounded corners.
DEFAULT_SIZE = 64  # Of the shorter side. Smaller images keep their size.
MAX_PIXEL_ART_COLORS = 64

type Extrema = tuple[int, ...]
type Box = tuple[int, int, int, int]  # Left, top, right and bottom.


@dataclasses.dataclass(frozen=True, kw_only=True)
class DecodeOptions(Preprocessing):
    size: ImageSize | None = define_setting(None, "That of the result. None keeps the whole image.")
    max_megapixels: int = define_setting(DataConfig.max_megapixels, "The limit for one image.")

    def check_pixel_count(self, count: int) -> None:
        if count > (limit := self.max_megapixels) * 10**6:
            raise ValueError(f"{count:,} pixels, over the limit of {limit} megapixels")


class ImageTraits(NamedTuple):
    """What the defaults of a data set depend on, for one upright image before resizing."""

    width: int
    height: int
    is_transparent: bool
    is_pixel_art: bool


class Chunk(NamedTuple):
    """One or more consecutive images, at the training size."""

    pixels: np.ndarray  # uint8 [n,H,W,C]
    checksums: list[int]  # Of the undecoded images, so they don't vary with the JPEG library.
    traits: Sequence[ImageTraits] = ()
    extrema: Extrema = ()  # The minimum and maximum of a 16-bit image.


def measure_traits(image: Image.Image, size: tuple[int, int] | None = None) -> ImageTraits:
    """`size` is the original one of a JPEG that was decoded scaled down."""
    size, is_transparent = size or image.size, False
    if image.has_transparency_data:
        image = image.convert("RGBA")
        is_transparent = ImageStat.Stat(image.getchannel("A")).mean[0] < MAX_OPAQUE_ALPHA
    if is_small := min(size) <= DEFAULT_SIZE:  # Colours under full transparency don't count.
        image = image.convert("RGBa") if is_transparent else image
    is_pixel_art = is_small and image.getcolors(MAX_PIXEL_ART_COLORS) is not None
    return ImageTraits(*size, is_transparent, is_pixel_art)


def preprocess_file(data: bytes, options: DecodeOptions) -> Chunk:
    """Return the image as a viewer shows it, fitted to `options.size`.

    The checksum also covers a tag for levels other than `FULL_RANGE`, and `preprocess_image`'s.
    """
    samples: Samples | None
    if image := image_files.open_image(io.BytesIO(data)):
        size = image.size
        if options.size and not options.face:  # Decodes a JPEG scaled down. EXIF may rotate it.
            image.draft(None, (2 * max(parse_size(options.size)),) * 2)
        options.check_pixel_count(image.width * image.height)
        if image.format == "PNG" and image.mode == "L":
            # Pillow scales the samples to 8 bits, but not the value that means transparent.
            maximum = 2 ** data[24] - 1
            if image.info.get("transparency", 256) <= maximum:
                image.info["transparency"] = image.info["transparency"] * 255 // maximum
        samples = image_files.read_samples(image, data)
    else:
        samples = image_files.read_tiff(data, options.check_pixel_count)
        size = samples[0].shape[1::-1]
    extrema, tag = tuple[int, ...](), ""
    if samples:
        image, extrema, tag = _reduce_depth(samples, options)
    assert image
    image.load()
    if not options.face:
        with contextlib.suppress(Exception):  # Viewers ignore a corrupt EXIF block.
            ImageOps.exif_transpose(image, in_place=True)
    shorter, longer = sorted(size)
    size = (longer, shorter) if image.width > image.height else (shorter, longer)
    traits = [] if options.face else [measure_traits(image, size)]
    image, image_tag = preprocess_image(image, options)
    checksum = zlib.crc32((tag + image_tag).encode(), zlib.crc32(data))
    return Chunk(np.asarray(image)[None], [checksum], traits, extrema)


def _reduce_depth(samples: Samples, options: Preprocessing) -> tuple[Image.Image, Extrema, str]:
    """Return the 8-bit image, the extrema of its integer values, and a tag for its scale."""
    values, info = samples
    colour, alpha = np.split(values, [3 if values.shape[2] > 2 else 1], 2)
    extrema, tag = tuple[int, ...](), ""
    if values.dtype.kind == "f":
        if not 0 <= colour.min() <= colour.max() <= 1:
            raise ValueError(
                f"its floating-point values range from {colour.min():g} to {colour.max():g}; "
                "scale them to [0, 1], or save them as integers"
            )
        black, white, opaque = 0, 1, 1
    else:
        extrema, opaque = (int(colour.min()), int(colour.max())), np.iinfo(values.dtype).max
        resolved = options.resolve_levels(*extrema)
        black, white = resolved.black_level or 0, resolved.white_level or 0
        tag = "" if (black, white) == FULL_RANGE else f"{black}:{white}".removeprefix("0:")
    if (black, white) == FULL_RANGE and values.shape[2] > 1 and info.get("transparency") is None:
        colour = colour.clip(0) >> 8  # As Pillow reduces images with several channels.
    else:
        colour = colour.astype(np.result_type(colour, np.float32)).clip(black, white)
        colour = np.rint((colour - black) * np.float32(255 / (white - black)))
    alpha = alpha >> 8 if opaque == 65535 else np.rint(alpha * (255 / opaque))
    pixels = np.dstack([colour.astype(np.uint8), alpha.astype(np.uint8)])
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.info = {key: info[key] for key in ("icc_profile", "exif", "xmp") if key in info}
    return image, extrema, tag


def preprocess_image(image: Image.Image, options: DecodeOptions) -> tuple[Image.Image, str]:
    """Return an 8-bit image at `options.size`, in sRGB with or without alpha.

    Also return a tag. It is empty unless a setting gives other pixels than a bicubic crop on white.
    """
    profile, background, tag = image.info.get("icc_profile"), options.background, ""
    if options.has_alpha:
        tag = "alpha"
        image = image.convert("RGBA") if image.has_transparency_data else image
    elif image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        tag = "black" if _choose_background(image, background) == "black" else ""
        image = Image.alpha_composite(Image.new("RGBA", image.size, tag or "white"), image)
        image, background = image.convert("RGB"), tag or background
    if image.mode not in ("L", "RGB", "RGBA", "CMYK"):
        image = image.convert("RGB")
    source, target = get_boxes(*image.size, options)
    image = image if source == (0, 0, *image.size) else image.crop(source)
    if (size := (target[2] - target[0], target[3] - target[1])) != image.size:
        # Bicubic antialiases, and weights each colour by its alpha.
        image = image.resize(size, Image.Resampling[options.resample.upper()])
        tag += "nearest" * (options.resample == "nearest")
    alpha = image.getchannel("A") if image.mode == "RGBA" else Image.new("L", size, 255)
    image = image.convert("RGB") if image.mode == "RGBA" else image
    if profile and image.mode != "L" and (transform := build_srgb_transform(profile, image.mode)):
        image = transform.apply(image)
    image = image if image.mode == "RGB" else image.convert("RGB")
    if options.has_alpha:
        image = Image.merge("RGBA", [*image.split(), alpha])
        image.paste(0, mask=alpha.point(lambda value: 255 * (value == 0)))  # Invisible colours.
    if options.size and size != parse_size(options.size):
        fill = 255 if background in ("auto", "white") else 0
        canvas = Image.new(image.mode, parse_size(options.size), (fill,) * 4)
        canvas.paste(image, target)
        image, tag = canvas, f"{tag}pad{fill}"
    return image, tag


def get_boxes(width: int, height: int, options: DecodeOptions) -> tuple[Box, Box]:
    """Return the part of such an image that is used, and the part of the result that it fills."""
    source = 0, 0, width, height
    if not options.size:
        return source, source
    columns, rows = size = parse_size(options.size)
    if options.face:
        if (width, height) != CELEBA_SIZE:
            raise ValueError(f"{width}x{height}, where aligned CelebA is 178x218")
        return CELEBA_FACE, (0, 0, *size)
    if options.resize_mode == "crop":
        return _center_box(size, (width, height), min(width / columns, height / rows)), (
            0,
            0,
            *size,
        )
    scale = min(columns / width, rows / height)
    if options.resample == "nearest" and scale > 1:  # A whole factor keeps the pixels even.
        scale = int(scale)
    return source, _center_box((width, height), size, scale)


def _center_box(inner: tuple[int, int], outer: tuple[int, int], scale: float) -> Box:
    width, height = (max(round(scale * side), 1) for side in inner)
    left, top = (outer[0] - width) // 2, (outer[1] - height) // 2
    return left, top, left + width, top + height


def _choose_background(image: Image.Image, background: str) -> str:
    alpha = image.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return "white"
    if background != "auto":
        return background
    brightness = ImageStat.Stat(image.convert("L"), mask=alpha).mean[0]
    is_cut_out = ImageStat.Stat(alpha).mean[0] < MAX_OPAQUE_ALPHA
    return "black" if is_cut_out and brightness >= LIGHT_THRESHOLD else "white"
