"""`init_from`: transferring trained networks to new data, new labels and another image size."""

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM, Config
from csagan_tf.inference.sampler import Sampler
from csagan_tf.layers import ConditionalBatchNorm
from csagan_tf.models import GAN, randomness
from csagan_tf.models.generators import STYLE_DIM
from csagan_tf.models.latent_encoder import Examples
from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import Overrides
from csagan_tf.snapshot import Snapshot, get_conditioning_labels
from csagan_tf.training import inheritance, latent_alignment, resizing

BATCH_SIZE = 32
RESIZING_PIXELS = 2**18  # In the images that a new output layer is fitted to.

# For a weight with an axis of labels or colours: that axis, and the parent's index of each entry.
type SourceIndices = dict[str, tuple[int, np.ndarray]]


def initialize_from_parent(gan: GAN, examples: Examples | None) -> None:
    """Load the weights of the GAN's `init_from`, if it has one."""
    if parent := inheritance.open_parent(gan.config.init_from):
        inheritance.inherit_settings(parent[0], Overrides(Config, vars(gan.config)), gan.geometry)
        transfer_weights(*parent, gan, examples)


def transfer_weights(
    parent: Snapshot, run: Run | None, gan: GAN, examples: Examples | None
) -> None:
    """Copy the parent's EMA generator into `gan`, and its discriminators if it has a `run`.

    A label's weights and scaling follow its name. A new label starts with no effect on the
    generator, unless both models have a latent encoder: then z and the labels are aligned on the
    real `examples`.
    """
    is_resized = parent.geometry.stage_count != gan.geometry.stage_count
    parent = resizing.resize_first_map(parent, gan.geometry.base_shape)
    state = {f"averaged/{name}": array for name, array in parent.weights.items()}
    prefixes = ["encoder/", *["discriminator/"] * (not is_resized)]
    if parent.config.backbone_padding == gan.config.backbone_padding:
        prefixes.append("heads/")
    if run:
        state |= checkpoints.load_state(run.path, prefix=tuple(prefixes))
    label_indices = get_conditioning_labels(gan.config, gan.labels).match_labels(parent.labels)
    indices = _get_source_indices(gan, label_indices, parent)
    for network in gan.networks:
        for name, weight in network.get_named_weights().items():
            key = f"{network.name}/{name}"
            if key in state and name != "projection/u":
                entry = indices.get(key) or indices.get(name.rpartition("/")[2])
                keeps_initial = network is not gan.averaged or name.startswith("labels/")
                _copy_weight(state[key], weight, entry, keeps_initial)
    if examples and "encoder/kernel" in state:
        latent_alignment.align_latents(parent, state, gan, label_indices, examples)

    rows = np.random.default_rng(0).permutation(gan.ema.get_calibration_labels()).astype(np.float32)
    z = randomness.sample_normal(0, randomness.Stream.NOISE, 0, len(rows), LATENT_DIM)
    if is_resized or parent.geometry.has_alpha != gan.geometry.has_alpha:
        count = RESIZING_PIXELS // max(gan.geometry.pixel_count, parent.geometry.pixel_count)
        _resize_generator(parent, gan, label_indices, z[:count], rows[:count])
    _renormalize_generator(gan, z, rows)
    gan.generator.set_weights(gan.averaged.get_weights())


def _copy_weight(
    source: np.ndarray,
    weight: keras.Variable,
    entry: tuple[int, np.ndarray] | None,
    keeps_initial: bool,
) -> None:
    """Copy `source`. Entries that it lacks keep their initial values, or become 0.

    A weight of another shape is skipped: a head or an output layer, which depends on the size.
    """
    values = np.array(weight.numpy() * keeps_initial)
    target = values
    if entry:
        axis, indices = entry
        target, source = np.moveaxis(values, axis, 0), np.moveaxis(source, axis, 0)
        if source.shape[1:] == target.shape[1:]:
            target[indices >= 0] = source[indices[indices >= 0]]
            weight.assign(values)
    elif source.shape == target.shape:
        weight.assign(source.astype(values.dtype))


def _get_source_indices(gan: GAN, label_indices: np.ndarray, parent: Snapshot) -> SourceIndices:
    config, parent_channels = gan.config, parent.geometry.channels

    def append_labels(indices: np.ndarray, offset: int) -> np.ndarray:
        return np.r_[indices, np.where(label_indices < 0, -1, offset + label_indices)]

    colours = resizing.match_channels(gan.geometry.channels, parent_channels)
    inputs = (
        append_labels(colours, parent_channels)
        if gan.discriminator.concatenates_labels
        else colours
    )
    styles = np.arange(STYLE_DIM * config.modulate + LATENT_DIM * config.latent_map)
    styles += len(parent.labels.names) * (parent.config.conditioning == "cbn")
    modulation = np.r_[label_indices[: len(label_indices) * gan.averaged.cbn], styles]
    latents = append_labels(np.arange(LATENT_DIM), LATENT_DIM)
    indices = {
        **dict.fromkeys(("mean", "spread"), (0, label_indices)),
        **dict.fromkeys(("scale_kernel", "offset_kernel"), (0, modulation)),
        "averaged/latent_map/kernel": (0, latents),
        "averaged/style/kernel": (0, latents),
        "averaged/conv4/kernel": (3, latents),
        "averaged/image/kernel": (2, colours),
        "averaged/image/bias": (0, colours),
        f"discriminator/conv{gan.geometry.resolutions[-1]}/kernel": (2, inputs),
        "discriminator/projection/kernel": (3, label_indices),
    }
    for network in ("discriminator", "heads"):
        indices[f"{network}/classifier/kernel"] = 1, label_indices
        indices[f"{network}/classifier/bias"] = 0, label_indices
    if config.conditioning == "deep" and gan.discriminator.conditional:
        channels = gan.geometry.get_channel_count(8, config.d_width)
        indices["discriminator/conv4/kernel"] = 2, append_labels(np.arange(channels), channels)
    outputs = append_labels(np.arange(1), 1)
    if config.encoder_weight:  # `align_latents` sets the outputs for z.
        outputs = np.r_[outputs, np.full(LATENT_DIM, -1)]
    for head in gan.heads.heads if gan.heads else ():
        for name, axis in dict(kernel=3, bias=0, u=0).items():
            indices[f"heads/{head[-1].name}/{name}"] = axis, outputs
    return indices


def _resize_generator(
    parent: Snapshot, gan: GAN, label_indices: np.ndarray, z: tf.Tensor, rows: np.ndarray
) -> None:
    """Fit the layers that depend on the size or on alpha, to reproduce the parent's images."""
    source = Sampler.from_snapshot(parent).generator
    parent_z = z
    if source.latent_map:  # The new generator's map may have been aligned.
        parent_z = gan.averaged.compute_activations(z, rows)["latent"]
        source.latent_map.set_weights(
            [np.eye(*source.latent_map.kernel.shape), np.zeros(LATENT_DIM)]
        )
    images = source(parent_z, latent_alignment.convert_labels(rows, label_indices, parent))
    resizing.initialize_new_stages(source, gan.averaged, z, rows)
    resizing.fit_output_layer(gan.averaged, z, rows, images)


def _renormalize_generator(gan: GAN, z: tf.Tensor, rows: np.ndarray) -> None:
    """Give each batch norm the statistics of the new inputs, and keep its output unchanged.

    Training normalises by the batch, so another mix of labels would otherwise change every image.
    """
    norms = gan.averaged.get_layers_by_type(ConditionalBatchNorm)

    @tf.function(autograph=False)
    def compute_moments(z: tf.Tensor, condition: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
        maps = gan.averaged.compute_activations(z, condition)
        return [tf.nn.moments(maps[norm.name], [0, 1, 2]) for norm in norms]

    batches = [
        compute_moments(z[first : first + BATCH_SIZE], rows[first : first + BATCH_SIZE])
        for first in range(0, len(rows), BATCH_SIZE)
    ]
    for norm, measured in zip(norms, zip(*batches, strict=True), strict=True):
        means, variances = np.array(measured).swapaxes(0, 1)
        norm.reparameterize_statistics(means.mean(0), variances.mean(0) + means.var(0))
