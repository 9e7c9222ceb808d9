"""Computes and renders the attention weights of selected pixels."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import ImageColor

from csagan_tf.errors import UserError, format_option
from csagan_tf.layers import SelfAttention
from csagan_tf.models import Discriminator, Generator
from csagan_tf.models.discriminators import create_discriminator
from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_directory import Run
from csagan_tf.snapshot import restore_weights
from csagan_tf.utils import image_grid
from csagan_tf.utils.transparency import flatten_alpha, flatten_on_checkerboard

type Point = tuple[int, int]  # (x, y) in image pixels, from the top left.
COLORS = ("#ff4646", "#3cdc5a", "#50a0ff", "#ffd228", "#e65aff", "#28e6e6", "#ff8c1e", "#ffffff")
MIN_TILE_SIZE = 128
DEFAULT_POINTS = ((0.35, 0.42), (0.5, 0.75), (0.5, 0.1), (0.06, 0.5))  # Eye, mouth, hair, side.


@dataclasses.dataclass(frozen=True)
class AttentionMaps:
    title: str
    weights: np.ndarray  # [points, key rows, key columns]. Each point's weights sum to 1.
    pixel_weights: np.ndarray  # [points,H,W]: the weight of the key that covers each pixel.


def parse_points(value: str | Sequence[Point], shape: Sequence[int]) -> list[Point]:
    """Parse `x,y;x,y` or pairs, inside an image of `shape`. Empty gives `DEFAULT_POINTS`."""
    pairs: Any = value
    if isinstance(value, str):
        pairs = [pair.split(",") for pair in value.split(";") if pair.strip()]
    height, width = shape[:2]
    error = UserError(
        f"{format_option('points', value)} must be up to {len(COLORS)} pairs such as '2,3;12,9', "
        f"with x from 0 to {width - 1} and y from 0 to {height - 1}."
    )
    try:
        points = [(int(x), int(y)) for x, y in pairs]
    except ValueError, TypeError:
        raise error from None
    if len(points) > len(COLORS) or not all(0 <= x < width and 0 <= y < height for x, y in points):
        raise error
    return points or [(round(x * width), round(y * height)) for x, y in DEFAULT_POINTS]


def compute_attention_maps(
    network: Generator | Discriminator, x: np.ndarray, labels: np.ndarray, points: Sequence[Point]
) -> list[AttentionMaps]:
    """Return the maps of each attention layer, for a network input `x` of batch size 1."""
    geometry, maps = network.geometry, []
    activations = network.compute_activations(tf.cast(x, tf.float32), tf.cast(labels, tf.float32))
    for layer in network.get_layers_by_type(SelfAttention):
        height, width = shape = activations[layer.name].shape[1:3]
        rows, columns = (  # Of the map, for each row and each column of pixels.
            (np.arange(side) + padding[0]) * count // (side + sum(padding))
            for side, padding, count in zip(
                geometry.shape[:2], geometry.padding, shape, strict=True
            )
        )
        queries = [rows[row] * width + columns[column] for column, row in points]
        stride = 2 if layer.pool else 1
        weights = layer.attention_map(activations[layer.name])[0].numpy()[queries]
        weights = weights.reshape(len(points), math.ceil(height / stride), -1)
        title = f"{network.name} {width}x{height}, gamma {layer.gamma.numpy():.2f}"
        pixel_weights = weights[:, rows[:, None] // stride, columns // stride]
        maps.append(AttentionMaps(title, weights, pixel_weights))
    if not maps:
        raise UserError(f"The {network.name} of this model has no SelfAttention layer.")
    return maps


def draw_points(image: np.ndarray, points: Sequence[Point], colors: Sequence[str]) -> np.ndarray:
    """Return `image` enlarged and in RGB, with a dot on each point."""
    zoom = math.ceil(MIN_TILE_SIZE / min(image.shape[:2]))
    canvas = flatten_on_checkerboard(image.repeat(zoom, 0).repeat(zoom, 1))
    canvas = np.broadcast_to(canvas, (*canvas.shape[:2], 3)).copy()
    ys, xs = np.indices(canvas.shape[:2])
    for (x, y), color in zip(points, colors, strict=False):
        distance = np.hypot(xs + 0.5 - (x + 0.5) * zoom, ys + 0.5 - (y + 0.5) * zoom)
        canvas[distance < 4.5] = 0
        canvas[distance < 3.2] = ImageColor.getrgb(color)
    return canvas


def render_overlay(image: np.ndarray, weights: np.ndarray, color: str) -> np.ndarray:
    """Blend `color` over a dimmed `image`, in proportion to `weights / weights.max()`."""
    alpha = 0.85 * (weights / max(weights.max(), 1e-30))[..., None]
    grey = 0.45 * flatten_alpha(image).mean(2, keepdims=True)
    return (grey * (1 - alpha) + alpha * ImageColor.getrgb(color)).astype(np.uint8)


def render_figure(
    image: np.ndarray, maps: Sequence[AttentionMaps], points: Sequence[Point]
) -> image_grid.EncodedImage:
    """Return a grid with a row for each layer and a column for each point."""
    rows, weights = [], {layer.title: layer.weights for layer in maps}
    for layer in maps:
        columns = zip(layer.pixel_weights, points, COLORS, strict=False)
        overlays = [draw_points(render_overlay(image, w, c), [p], [c]) for w, p, c in columns]
        rows.append(np.stack([draw_points(image, points, COLORS), *overlays]))
    headers = ["", *(f"{x},{y}" for x, y in points)]
    return image_grid.render_grid(rows, [*weights], headers, purpose="attention maps", data=weights)


def load_discriminator(run: Run, step: int) -> Discriminator:
    if not run.config.trains_discriminator:
        raise UserError(
            f"{format_option('image')} needs the discriminator on pixels, which {run.path} didn't "
            f"train. Start a run with {format_option('pixel_weight', 0.5)}."
        )
    if not checkpoints.get_path(run.path, step).exists():
        raise UserError(
            f"{format_option('image')} needs the discriminator, which {run.path} doesn't store "
            f"for step {step:,}. Use the latest checkpoint."
        )
    network = create_discriminator(run.config, run.geometry)
    state = checkpoints.load_state(run.path, str(step), f"{network.name}/")
    restore_weights(network.get_named_weights(), state, f"{network.name}/")
    return network
