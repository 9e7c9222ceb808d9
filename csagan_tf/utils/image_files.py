"""Image file formats: opening, encoding, and the samples that Pillow would truncate."""

import contextlib
import functools
import io
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

MAX_BYTES = 2**30
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
# A file with one of these extensions is an image, so it is an error if it can't be read.
EXTENSIONS = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm",
    ".pgm", ".avif", ".heic", ".heif",
)  # fmt: skip
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Photo editors write more than Pillow's default of 1 MB. Its limit for a whole file still holds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY

type Samples = tuple[np.ndarray, dict[Any, Any]]  # Values [H,W,C], and Pillow's `info` for them.


def open_image(file: IO[bytes]) -> Image.Image | None:
    """Read the header of an image. Return None for a TIFF that only `tifffile` can decode."""
    try:
        image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise ValueError("more megapixels than Pillow opens") from None
    except Image.UnidentifiedImageError:
        file.seek(0)
        if (signature := file.read(12)).startswith(TIFF_SIGNATURES):
            return None
        if not re.match(rb"(?s)....ftyp(he[iv][cxms]|m[is]f1)", signature):
            raise OSError("not a JPEG, PNG, WebP, BMP, GIF, TIFF, PPM, AVIF or HEIC") from None
        from pillow_heif import HeifImageFile

        file.seek(0)
        return HeifImageFile(file)  # Registering it would change Pillow for the whole process.
    if image.format == "TIFF" and image.mode != "CMYK":
        tags = image.getexif()
        band_count, bits = tags.get(ExifTags.Base.SamplesPerPixel, 1), tags.get(258, 1)
        is_deep = (max(bits) if isinstance(bits, tuple) else bits) > 8
        if band_count > 1 and (is_deep or len(image.getbands()) == 1):
            return None
    return image


def read_tiff(data: bytes, check_pixel_count: Callable[[int], None]) -> Samples:
    """Decode the first page. Bands beyond grey or RGB are dropped, except for alpha."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        colour_count = 3 if page.photometric == tifffile.PHOTOMETRIC.RGB else 1
        band_count = colour_count + any(page.extrasamples[:1])
        if page.photometric > 2 or (colour_count == 1 and page.samplesperpixel > band_count):
            raise ValueError(
                f"a TIFF with {page.samplesperpixel} bands that are not marked as RGB; save one "
                "band as grey, or three as RGB"
            )
        check_pixel_count(page.size // band_count)
        values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1)
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        info = dict(icc_profile=page.iccprofile, exif=exif.tobytes())
        return values.reshape(*values.shape[:2], -1)[..., :band_count], info


def read_samples(image: Image.Image, data: bytes) -> Samples | None:
    """Decode a 16-bit colour PNG or a deep grey image. Return None for any other image."""
    if image.format == "PNG" and data[24] == 16 and image.mode != "I;16":
        import imagecodecs

        return imagecodecs.png_decode(data), image.info | dict(transparency=None)
    if not image.mode.startswith(("I", "F")):
        return None
    values = np.atleast_3d(np.asarray(image))
    if "transparency" in image.info:
        values = np.dstack([values, (values != image.info["transparency"]) * np.uint16(65535)])
    return values, image.info


def encode_image(image: Image.Image) -> bytes:
    """Return a lossless file of a PIL image, with its orientation, transparency and profile."""
    with contextlib.suppress(Exception):  # Viewers ignore a corrupt EXIF block.
        image = ImageOps.exif_transpose(image)
    file, is_png = io.BytesIO(), image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
    image.save(file, "PNG" if is_png else "TIFF", compress_level=1, compression="raw")
    return file.getvalue()


@functools.lru_cache(maxsize=16)
def build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None  # Viewers ignore a profile that is corrupt or for another mode.
