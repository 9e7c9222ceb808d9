"""Interpolates between seeds or conditions, or along a closed loop of seeds."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from csagan_tf.errors import UserError, format_option
from csagan_tf.inference import animation
from csagan_tf.inference.options import INTERPOLATION_PURPOSE, InterpolationOptions
from csagan_tf.inference.sampler import Sampler
from csagan_tf.inference.scaling import render_scaled_grid
from csagan_tf.labels import ANY
from csagan_tf.options import LatentOptions
from csagan_tf.utils import image_grid

MAX_IMAGES = 4096


def compute_angle(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the angle between latents, as `[..., 1]`."""
    norms = np.linalg.norm(start, axis=-1) * np.linalg.norm(end, axis=-1)
    return np.arccos(np.clip((start * end).sum(-1) / (norms + 1e-30), -1, 1))[..., None]


def apply_slerp(start: np.ndarray, end: np.ndarray, t: float | np.ndarray) -> np.ndarray:
    """Interpolate spherically. Linear interpolation would give latents of atypically low norm."""
    turn = compute_angle(start, end) / np.pi
    # sin(t * angle) / sin(angle), in a form that is also defined when the angle is 0.
    return ((1 - t) * np.sinc((1 - t) * turn) * start + t * np.sinc(t * turn) * end) / np.sinc(turn)


def sample_keyframes(
    sampler: Sampler, texts: tuple[str, str], seeds: Sequence[int], num: int, truncation: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the latents and the labels of `num` interpolations, each `[seeds, num, ...]`."""
    start, target = sampler.parse_condition(texts[0]), sampler.parse_condition(texts[1] or texts[0])
    batches = itertools.chain.from_iterable(
        sampler.iterate_inputs(target if index else start, num, seed, truncation)
        for index, seed in enumerate(seeds)
    )
    z, labels = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    z, labels = (array.reshape(len(seeds), num, array.shape[1]) for array in (z, labels))
    if seeds[0] == seeds[1]:  # The latent is constant, so only the specified labels change.
        is_changed = target != ANY
        for index in np.flatnonzero(is_changed).tolist():
            is_changed[sampler.labels.get_exclusive_indices(index)] = True
        labels[1] = np.where(is_changed, labels[1], labels[0])
    return z, labels


def interpolate_keyframes(
    z: np.ndarray, labels: np.ndarray, fractions: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the inputs at `fractions` of the path through the keyframes, by angular distance."""
    angles = compute_angle(z[:-1], z[1:])[..., 0] + 1e-6  # [segments, num]
    ends, columns = angles.cumsum(0), np.arange(z.shape[1])
    for fraction in fractions:
        segment = (ends[:-1] < fraction * ends[-1]).sum(0)
        start, end = (segment, columns), (segment + 1, columns)
        t = (1 - (ends[start] - fraction * ends[-1]) / angles[start])[:, None]
        yield apply_slerp(z[start], z[end], t), (1 - t) * labels[start] + t * labels[end]


def _get_seeds(options: InterpolationOptions, latent: LatentOptions) -> list[int]:
    """Return the seed of each keyframe. A loop ends with its first seed."""
    seeds = [latent.seed, *(options.to_seed or [latent.seed + (not options.to_condition)])]
    return seeds + seeds[:1] * options.is_loop


def generate_frames(
    sampler: Sampler, options: InterpolationOptions, latent: LatentOptions, animated: bool
) -> np.ndarray:
    """Return uint8 `[frames,num,H,W,C]`."""
    seeds, texts = _get_seeds(options, latent), (options.condition, options.to_condition)
    frame_count = options.frames or (24 if animated else 9) * (len(seeds) - 1)
    if frame_count * options.num > MAX_IMAGES:
        raise UserError(
            f"{format_option('frames', frame_count)} times {format_option('num', options.num)} "
            f"must be at most {MAX_IMAGES:,}."
        )
    z, labels = sample_keyframes(sampler, texts, seeds, options.num, latent.truncation)
    fractions = np.linspace(0, 1, frame_count, endpoint=not options.is_loop)
    inputs = interpolate_keyframes(z, labels, fractions)
    return np.stack([sampler.generate_images(*frame_inputs) for frame_inputs in inputs])


def render_interpolation(
    sampler: Sampler, options: InterpolationOptions, latent: LatentOptions, suffix: str
) -> image_grid.EncodedImage:
    """Return a `.png` strip, a `.gif` or a `.webp`."""
    frames = generate_frames(sampler, options, latent, animated=suffix != ".png")
    if suffix != ".png":
        return animation.encode_animation(
            frames, options.is_loop, suffix, options.fps, options.scale
        )
    seeds = _get_seeds(options, latent)
    texts = options.condition, options.to_condition
    title = " \u2192 ".join(
        ", ".join(filter(None, (text, f"seed {seed}" * (len(set(seeds)) > 1)))) or "any"
        for text, seed in itertools.zip_longest(texts, seeds, fillvalue="")
    )
    settings = dict(title=title, purpose=INTERPOLATION_PURPOSE, data=frames)
    return render_scaled_grid(list(frames.swapaxes(0, 1)), options.scale, **settings)
