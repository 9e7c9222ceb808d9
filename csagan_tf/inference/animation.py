"""Encodes uint8 frames `[T,N,H,W,C]` as a GIF, a WebP, an MP4 or a directory of PNG files."""

import fractions
import io
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from csagan_tf.errors import UserError, format_option
from csagan_tf.inference.options import INTERPOLATION_PURPOSE
from csagan_tf.inference.scaling import scale_images
from csagan_tf.utils import image_grid, outputs
from csagan_tf.utils.transparency import flatten_alpha, has_alpha

MAX_COLUMNS, DEFAULT_FRAME_SIZE = 8, 512
MAX_BUFFERED_PIXELS = 2**29  # Pillow holds all the frames of an animation in memory.
MAX_GIF_FPS = 50  # Browsers replace a delay of under 20 ms with 100 ms.
SMPTE_170M = 6  # FFmpeg's name for the BT.601 matrix, with which it converts RGB.


def tile_frames(frames: np.ndarray) -> np.ndarray:
    """Return `[T,H',W',C]`, with each frame's N images in rows. Unused cells are zero."""
    frame_count, count, height, width, channels = frames.shape
    row_count = math.ceil(count / MAX_COLUMNS)
    column_count = math.ceil(count / row_count)
    padded = np.pad(frames, [(0, 0), (0, row_count * column_count - count), *[(0, 0)] * 3])
    cells = padded.reshape(frame_count, row_count, column_count, height, width, channels)
    return cells.swapaxes(2, 3).reshape(frame_count, row_count * height, -1, channels)


def _get_default_scale(tiled: np.ndarray) -> int:
    return max(DEFAULT_FRAME_SIZE // max(tiled.shape[1:3]), 1)


def _iterate_images(tiled: np.ndarray, scale: int) -> Iterator[Image.Image]:
    for frame in tiled:
        pixels = scale_images(frame, scale)
        yield Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def encode_animation(
    frames: np.ndarray, is_loop: bool, suffix: str, fps: float, scale: int | None
) -> image_grid.EncodedImage:
    """Return an endless `.gif` or `.webp`. Unless `is_loop`, it plays forward and then backward."""
    tiled = tile_frames(frames)
    scale = scale or _get_default_scale(tiled)
    if (pixel_count := tiled[..., 0].size * scale**2) > MAX_BUFFERED_PIXELS:
        raise UserError(
            f"A {suffix} holds at most {MAX_BUFFERED_PIXELS:,} pixels. Received: {pixel_count:,}. "
            f"Lower {format_option('scale')} or {format_option('frames')}, or write an .mp4."
        )
    if suffix == ".gif" and has_alpha(tiled):  # Its pixels are either transparent or opaque.
        tiled = (tiled | np.array([0, 0, 0, 255], np.uint8)) * (tiled[..., 3:] > 127)
    first, *rest = _iterate_images(tiled, scale)
    rest += [] if is_loop else rest[-2::-1]
    file, marker = io.BytesIO(), outputs.format_marker(INTERPOLATION_PURPOSE)
    if suffix == ".gif":
        delay_ms = 10 * round(100 / min(fps, MAX_GIF_FPS))
        settings = dict(duration=delay_ms, comment=marker, disposal=2)  # Clears each frame.
    else:
        settings = dict(duration=round(1000 / fps), xmp=marker.encode(), lossless=True)
    first.save(file, suffix[1:], append_images=rest, loop=0, **settings)
    return image_grid.EncodedImage(file.getvalue(), suffix, INTERPOLATION_PURPOSE, frames)


def write_mp4(path: Path, frames: np.ndarray, fps: float, scale: int | None) -> None:
    """Write H.264 in yuv420p, which every player supports. It needs opaque, even-sized frames."""
    import av

    tiled = tile_frames(frames)
    scale = scale or _get_default_scale(tiled)
    height, width, _ = scale_images(tiled[0], scale).shape
    with outputs.open_atomic(path) as file, av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = outputs.format_marker(INTERPOLATION_PURPOSE)
        rate = fractions.Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, options={"crf": "16"})
        stream.cctx.height, stream.cctx.width = height + height % 2, width + width % 2
        stream.cctx.pix_fmt, stream.cctx.colorspace = "yuv420p", SMPTE_170M
        for image in _iterate_images(flatten_alpha(tiled, 255), scale):
            pixels = np.pad(
                np.asarray(image.convert("RGB")), [(0, height % 2), (0, width % 2), (0, 0)], "edge"
            )
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def write_frames(path: Path, frames: np.ndarray, scale: int | None, overwrite: bool) -> None:
    """Write `000000.png` and so on. Such a directory is protected like one of samples."""
    with outputs.create_directory_atomic(path, "samples", overwrite) as directory:
        for index, image in enumerate(_iterate_images(tile_frames(frames), scale or 1)):
            image.save(directory / f"{index:06d}.png")
