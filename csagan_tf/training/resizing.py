"""Transfer between image sizes: the layers that the parent generator has no weights for."""

import dataclasses

import numpy as np
import tensorflow as tf

from csagan_tf.config import Geometry
from csagan_tf.image_size import format_size
from csagan_tf.models import Generator
from csagan_tf.snapshot import Snapshot

RESIDUAL_SCALE = 0.1  # A new stage's residual branch starts small, so that it adds little noise.


class _UnlimitedGeometry(Geometry):
    """A parent with another first map may exceed the limits of `image_size`."""

    def __post_init__(self) -> None:
        pass


def resize_first_map(parent: Snapshot, shape: tuple[int, ...]) -> Snapshot:
    """Return `parent` with a first map of `shape`, and an image that grows in step."""
    geometry = parent.geometry
    if geometry.base_shape == shape:
        return parent
    kernel = parent.weights["conv4/kernel"].transpose(2, 0, 1, 3)
    kernel = tf.image.resize(kernel, shape, "area").numpy().transpose(1, 2, 0, 3)
    weights = {**parent.weights, "conv4/kernel": kernel}
    size = format_size(*(side * 2**geometry.stage_count for side in shape[::-1]))
    geometry = _UnlimitedGeometry(size, geometry.channels, geometry.num_labels)
    return dataclasses.replace(parent, geometry=geometry, weights=weights)


def match_channels(channels: int, parent_channels: int) -> np.ndarray:
    """Return the parent's index of each channel, or -1 for an alpha channel that it lacks.

    Grey feeds all three colours, and red feeds grey.
    """
    indices = np.arange(channels) % parent_channels
    return np.where((np.arange(channels) == 3) & (indices != 3), -1, indices)


def initialize_new_stages(
    parent: Generator, generator: Generator, z: tf.Tensor, condition: tf.Tensor
) -> None:
    """Make the stages beyond the parent's last one carry its image, and normalise them.

    The image takes two channels a colour, with opposite signs, so that ReLU loses none of it.
    """
    image_kernel = parent.to_image.kernel.numpy()
    carried = np.concatenate([image_kernel, -image_kernel], 2)
    bilinear = np.outer(*[np.array([1, 3, 3, 1]) / 4] * 2)[..., None, None]
    for conv, norm, residual, _ in generator.stages[len(parent.stages) :]:
        kernel = conv.kernel.numpy()
        carried = carried[:, :, : conv.filters]
        kernel[:, :, : carried.shape[2]] = carried * kernel.std() / carried.std()
        conv.kernel.assign(kernel)
        carried = bilinear * np.eye(carried.shape[2], conv.filters)
        for layer in (norm, *residual[1:]):
            inputs = generator.compute_activations(z, condition)[layer.name]
            mean, variance = tf.nn.moments(inputs, [0, 1, 2])
            layer.moving_mean.assign(mean)
            layer.moving_variance.assign(variance)
        for layer in residual[1:]:
            layer.scale.assign(layer.scale * RESIDUAL_SCALE)


def fit_output_layer(
    generator: Generator, z: tf.Tensor, condition: tf.Tensor, images: tf.Tensor
) -> None:
    """Fit the last convolution by least squares, so that these inputs give `images`, resized."""
    layer, inputs = generator.to_image, generator.compute_activations(z, condition)["image"]
    height, width, channels = inputs.shape[1:]
    images = tf.image.resize(images, (2 * height, 2 * width), "bicubic", antialias=True).numpy()
    indices = match_channels(layer.filters, images.shape[3])
    images = images[..., indices] * (indices >= 0)
    targets = np.arctanh(np.clip(images / (1 + generator.config.headroom), -0.99, 0.99))
    padded = np.pad(inputs, [(0, 0), (1, 1), (1, 1), (0, 0)])
    mean, kernel = targets.mean((0, 1, 2)), np.zeros(layer.kernel.shape)
    # An output pixel depends on 2x2 inputs, through the taps that its row and column parity select.
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 2), (1, 2))
    for row, column in np.ndindex(2, 2):
        x = windows[:, row : row + height, column : column + width].reshape(-1, 4 * channels)
        y = (targets[:, row::2, column::2] - mean).reshape(len(x), -1)
        gram = (x.T @ x).astype(np.float64) + 1e-3 * len(x) * np.eye(4 * channels)
        taps = np.linalg.solve(gram, x.T @ y).reshape(channels, 2, 2, -1).transpose(1, 2, 3, 0)
        kernel[1 - row :: 2, 1 - column :: 2] = taps[::-1, ::-1]
    if generator.config.smooth:
        damping = layer.get_preconditioner()
        kernel = np.linalg.solve(damping, kernel.reshape(len(damping), -1)).reshape(kernel.shape)
    layer.set_weights([kernel, mean])
