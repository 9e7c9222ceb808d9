"""Labelled grids of images, drawn with matplotlib."""

import base64
import contextlib
import dataclasses
import io
import math
import os
import re
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from PIL import Image

from csagan_tf.utils import outputs
from csagan_tf.utils.transparency import flatten_on_checkerboard

MAX_IMAGES, MIN_TILE_SIZE = 2048, 56
GAP, LINE_HEIGHT, LETTER_WIDTH = 2, 16, 8  # In pixels. The gap separates the images.
TEXT_STYLE = dict(fontsize=9, parse_math=False)  # A `$` in a label is literal text.
FIGURE_KINDS = (".png", ".pdf", ".svg")
# Text stays text. Publishers reject matplotlib's default Type 3 fonts.
VECTOR_STYLE: Any = {"pdf.fonttype": 42, "svg.fonttype": "none"}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class EncodedImage:
    """A PNG or a GIF. A notebook displays it, and `np.asarray` gives its RGB pixels."""

    content: bytes
    suffix: str
    purpose: str
    data: Any = None  # The arrays that it shows.
    figure: Figure | None = None  # With it, the image can also be saved as `.pdf` or `.svg`.

    def save(self, output: str | os.PathLike[str]) -> Path:
        """Write to `output`, which must be new or an earlier output with the same `purpose`."""
        kinds = FIGURE_KINDS if self.figure else [self.suffix]
        path, _ = outputs.validate_output_path(output, kinds, self.purpose)
        self.write_file(path)
        return path

    def write_file(self, path: Path) -> None:
        """Write to `path`, which the caller has validated."""
        content, kind = self.content, path.suffix.lower()
        if self.figure and kind != self.suffix:
            content = encode_figure(self.figure, kind, self.purpose)
        with outputs.open_atomic(path) as file:
            file.write(content)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(Image.open(io.BytesIO(self.content)).convert("RGB"), dtype)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {f"image/{self.suffix[1:]}": base64.b64encode(self.content).decode()}

    def __repr__(self) -> str:
        return f"<csagan_tf image of {self.purpose}>"


def split_rows(images: np.ndarray, columns: int | None = None) -> list[np.ndarray]:
    """Split `images` into the rows of a grid, which is square unless `columns` is given."""
    columns = columns or math.ceil(math.sqrt(len(images)))
    return [images[start : start + columns] for start in range(0, len(images), columns)]


def _wrap_label(label: str, width: int, max_lines: int) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in label)
    return textwrap.fill(printable, max(width, 4), max_lines=max(max_lines, 1), placeholder="...")


def _measure_text_width(text: str) -> int:
    """Return the width of the widest line, in pixels."""
    measure = RendererAgg(1, 1, dpi=100).get_text_width_height_descent
    font = FontProperties(size=TEXT_STYLE["fontsize"])
    return math.ceil(max(measure(line, font, ismath=False)[0] for line in text.split("\n")))


def _wrap_column_label(label: str, pitch: int) -> str:
    """Wrap a column's label to a width of under `pitch` pixels."""
    for width in range(pitch // LETTER_WIDTH, 3, -1):
        if _measure_text_width(text := _wrap_label(label, width, 2)) <= pitch - GAP:
            break
    return text


def _get_pitch(rows: Sequence[np.ndarray], zoom: int) -> tuple[int, int]:
    """Return the height and the width of a cell, with its gap."""
    height, width = rows[0].shape[1:3]
    return height * zoom + GAP, width * zoom + GAP


def tile_images(rows: Sequence[np.ndarray], zoom: int) -> np.ndarray:
    """Return rows of uint8 `[n,H,W,C]` as one RGB image, enlarged, on white."""
    height, width = _get_pitch(rows, zoom)
    canvas = np.full((height * len(rows), width * max(map(len, rows)), 3), 255, np.uint8)
    for row, images in enumerate(rows):
        for column, image in enumerate(images):
            y, x, tile = row * height, column * width, image.repeat(zoom, 0).repeat(zoom, 1)
            canvas[y : y + height - GAP, x : x + width - GAP] = flatten_on_checkerboard(tile)
    return canvas


def render_grid(
    rows: Sequence[np.ndarray],
    row_labels: Sequence[str] = (),
    column_labels: Sequence[str] = (),
    title: str = "",
    purpose: str = "samples",
    data: Any = None,
    zoom: int | None = None,
) -> EncodedImage:
    """Return a PNG of `rows` of uint8 `[n,H,W,C]`, each enlarged to `MIN_TILE_SIZE` or more."""
    zoom = zoom or math.ceil(MIN_TILE_SIZE / min(rows[0].shape[1:3]))
    y_pitch, x_pitch = _get_pitch(rows, zoom)
    names = [
        _wrap_label(re.sub(", ?", ", ", label), 24, y_pitch // LINE_HEIGHT) for label in row_labels
    ]
    with warnings.catch_warnings(action="ignore"):  # The font may lack a label's glyphs.
        headers = [_wrap_column_label(label, x_pitch) for label in column_labels]
        left = max((_measure_text_width(name) + 14 for name in names), default=GAP)
        title_width = _measure_text_width(title) + 14
    header_line_count = max((header.count("\n") + 1 for header in headers), default=0)
    top = GAP + LINE_HEIGHT * header_line_count + bool(title) * (LINE_HEIGHT + 6)
    width, height = (
        max(left + x_pitch * max(map(len, rows)), title_width),
        top + y_pitch * len(rows),
    )

    figure = Figure(figsize=((width + 0.01) / 100, (height + 0.01) / 100), dpi=100)
    tiles = tile_images(rows, zoom)
    bounds = np.array([left, 0, tiles.shape[1], len(tiles)]).reshape(2, 2) / figure.bbox.size
    axes = figure.add_axes(bounds.ravel().tolist(), frameon=False, xticks=[], yticks=[])
    axes.imshow(tiles, interpolation="none", aspect="auto", origin="upper")

    def draw_text(x: float, y: float, text: str, ha: str, va: str) -> None:
        figure.text(x / width, 1 - y / height, text, TEXT_STYLE, ha=ha, va=va)

    for row, name in enumerate(names):
        draw_text(left - 6, top + (row + 0.5) * y_pitch, name, "right", "center")
    for column, header in enumerate(headers):
        draw_text(left + (column + 0.5) * x_pitch, top - GAP, header, "center", "bottom")
    draw_text(width / 2, 4, title, "center", "top")
    return EncodedImage(encode_figure(figure, ".png", purpose), ".png", purpose, data, figure)


def encode_figure(figure: Figure, kind: str, purpose: str) -> bytes:
    """Return `figure` as one of `FIGURE_KINDS`, with the marker in its metadata."""
    file, is_png = io.BytesIO(), kind == ".png"
    metadata = {"Software" if is_png else "Creator": outputs.format_marker(purpose)}
    with (
        contextlib.nullcontext() if is_png else matplotlib.rc_context(VECTOR_STYLE),
        warnings.catch_warnings(action="ignore"),
    ):
        figure.savefig(file, format=kind[1:], dpi="figure", metadata=metadata)
    return file.getvalue()


def encode_png(image: np.ndarray) -> bytes:
    """Return one uint8 `[H,W,C]` image as a PNG without metadata."""
    file = io.BytesIO()
    pixels = image.squeeze(2) if image.shape[2] == 1 else image
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()
