"""Reads a user's image as training would, and encodes its edited version."""

import contextlib
import dataclasses
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from csagan_tf.config import Geometry
from csagan_tf.data import images
from csagan_tf.data.config import Preprocessing
from csagan_tf.errors import UserError, format_option
from csagan_tf.inference.blending import Photo
from csagan_tf.utils import image_files, image_grid, outputs, paths
from csagan_tf.utils.warning_filters import suppress_warnings

type PathValidator = Callable[[str | os.PathLike[str]], Path]
EDIT_PURPOSE = "an edited photo"  # Stored in the files' markers.
OUT_OF_DISTRIBUTION_MESSAGE = (
    "The image is unlike the training data, so the edit may be poor. Use one that is framed and "
    "lit like the model's samples."
)


class OutOfDistributionWarning(UserWarning):
    """An image is unlike the training data."""


def read_image(image: Any, geometry: Geometry, preprocessing: Preprocessing) -> np.ndarray:
    """Return uint8 `[H,W,C]` for a path, a file's bytes, a PIL image or uint8 pixels."""
    with _open_content(image, geometry, preprocessing) as (content, options):
        return _decode_pixels(content, options, geometry)


def read_photo(image: Any, geometry: Geometry, preprocessing: Preprocessing) -> Photo:
    """Like `read_image`, and also keep the whole image at its own resolution."""
    with _open_content(image, geometry, preprocessing) as (content, options):
        pixels = _decode_pixels(content, dataclasses.replace(options, size=None), geometry)
        box, input_box = images.get_boxes(pixels.shape[1], pixels.shape[0], options)
        return Photo(pixels, box, _decode_pixels(content, options, geometry), input_box)


@contextlib.contextmanager
def _open_content(
    image: Any, geometry: Geometry, preprocessing: Preprocessing
) -> Iterator[tuple[bytes, images.DecodeOptions]]:
    """Any exception inside the block becomes a `UserError` that names `image`."""
    try:
        with suppress_warnings():  # Its lock also bounds the memory of concurrent uploads.
            content = _get_file_content(image)
            header = image_files.open_image(io.BytesIO(content))
            # Only an aligned CelebA image has its face where the crop expects it.
            face = preprocessing.face and header is not None and header.size == images.CELEBA_SIZE
            settings: dict[str, Any] = vars(preprocessing) | dict(face=face, size=geometry.size)
            yield content, images.DecodeOptions(**settings)
    except Exception as error:  # Pillow's decoders raise many types.
        is_path = isinstance(image, str | os.PathLike)
        name = format_option("image", image) if is_path else "the image"
        raise UserError(f"Can't read {name}: {getattr(error, 'strerror', '') or error}.") from None


def _decode_pixels(content: bytes, options: images.DecodeOptions, geometry: Geometry) -> np.ndarray:
    [pixels] = images.preprocess_file(content, options).pixels
    return (
        pixels
        if geometry.channels > 1
        else np.array(Image.fromarray(pixels).convert("L"))[..., None]
    )


def _get_file_content(image: Any) -> bytes:
    if isinstance(image, bytes):
        return image
    if isinstance(image, Image.Image):
        return image_files.encode_image(image)
    if isinstance(image, str | os.PathLike):
        if not (path := paths.expand_path(image)).is_file():
            raise ValueError("it is a directory" if path.is_dir() else "there is no such file")
        if path.stat().st_size > image_files.MAX_BYTES:
            raise ValueError(f"over the limit of {image_files.MAX_BYTES:,} bytes")
        return path.read_bytes()
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
        raise ValueError(f"it must be uint8 [H,W] or [H,W,C], not {pixels.dtype} {pixels.shape}")
    return image_grid.encode_png(np.atleast_3d(pixels))


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class EditedImage(image_grid.EncodedImage):
    """A PNG of one edited image. Its `data` is the uint8 pixels `[H,W,C]`."""

    validate_path: PathValidator  # Also rejects the path of the original.

    @classmethod
    def from_pixels(cls, image: np.ndarray, validate_path: PathValidator) -> EditedImage:
        file, text = io.BytesIO(), PngImagePlugin.PngInfo()
        text.add_text("Software", outputs.format_marker(EDIT_PURPOSE))
        Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(
            file, "PNG", pnginfo=text
        )
        return cls(file.getvalue(), ".png", EDIT_PURPOSE, image, validate_path=validate_path)

    def save(self, output: str | os.PathLike[str]) -> Path:
        self.write_file(path := self.validate_path(output))
        return path
