"""GAN inversion: finds the latent and the labels whose generated image is nearest to an image."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM
from csagan_tf.inference.blending import apply_gaussian_blur
from csagan_tf.inference.sampler import Sampler
from csagan_tf.layers import dot_product
from csagan_tf.layers.cpu import portability
from csagan_tf.models.batch import normalize_images
from csagan_tf.utils.progress_bars import TransientProgressBar

CANDIDATE_COUNT, START_COUNT = 128, 3  # The optimization starts from the nearest candidates.
STEP_COUNT, LEARNING_RATE, BETA1, BETA2 = 80, 0.15, 0.8, 0.99  # Adam.
PRIOR_WEIGHT = 0.02  # Of the latent's mean square. Labels act well only on likely latents.
INITIAL_LOGIT = 5.0  # Of a start's own labels in its mixture.


@dataclasses.dataclass(frozen=True)
class Projection:
    image: np.ndarray  # uint8 [H,W,C]
    z: np.ndarray  # [128]
    labels: np.ndarray  # [K], each in [0, 1].
    is_negative: bool  # Whether `255 - image` was projected.
    is_in_distribution: bool


class Projector:
    """Optimizes the latent and a mixture of training label rows, which keeps the labels likely."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._evaluate = tf.function(self._compute_gradient, autograph=False)

    def project_image(self, image: np.ndarray, condition: np.ndarray) -> Projection:
        """`condition` specifies the labels that `image` is known to have."""
        z, rows = self._sampler.sample_inputs_per_seed(condition, range(CANDIDATE_COUNT), 0.7)
        candidates = normalize_images(self._sampler.generate_images(z, rows)).numpy()
        target = normalize_images(image).numpy()
        errors, negatives = (np.square(candidates - t).mean((1, 2, 3)) for t in (target, -target))
        # Ink is dark on light in some data, and light on dark in other data.
        if is_negative := bool(image.shape[2] == 1 and negatives.min() < errors.min() / 4):
            target, errors = -target, negatives
        logits = INITIAL_LOGIT * np.eye(CANDIDATE_COUNT, dtype=np.float32)
        params = np.hstack([z, logits])[errors.argsort()[:START_COUNT]]
        params, losses, labels, images = minimize_loss(
            lambda params: self._evaluate(params, rows, target), params, LEARNING_RATE, STEP_COUNT
        )
        best = losses.argmin()
        is_near = _is_in_distribution(target, images[best], candidates)
        return Projection(image, params[best, :LATENT_DIM], labels[best], is_negative, is_near)

    def _compute_gradient(
        self, params: tf.Tensor, rows: tf.Tensor, target: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        with (
            tf.GradientTape(watch_accessed_variables=False) as tape,
            portability.use_portable_ops(dot_product.attend_batched),
        ):
            tape.watch(params)
            z, labels = params[:, :LATENT_DIM], tf.nn.softmax(params[:, LATENT_DIM:]) @ rows
            images = normalize_images(self._sampler.generator(z, labels, training=False))
            # The Charbonnier loss limits the influence of pixels that can't be generated.
            errors = tf.reduce_mean(tf.sqrt(tf.square(images - target) + 0.01), [1, 2, 3])
            losses = errors + PRIOR_WEIGHT * tf.reduce_mean(tf.square(z), 1)
        return tape.gradient(losses, params), losses, labels, images


def minimize_loss(
    evaluate: Callable[[np.ndarray], Sequence[tf.Tensor]],
    params: np.ndarray,
    learning_rate: float | np.ndarray,
    step_count: int,
) -> list[np.ndarray]:
    """Run Adam. `evaluate` returns a gradient and other outputs. Return `params` and the latter."""
    params, mean, square = params.copy(), np.zeros_like(params), np.zeros_like(params)
    for step in TransientProgressBar(range(1, step_count + 1), "Fitting the image"):
        gradient, *outputs = map(np.asarray, evaluate(params))
        mean += (1 - BETA1) * (gradient - mean)
        square += (1 - BETA2) * (gradient**2 - square)
        lr = learning_rate * min(1, 2 - 2 * step / step_count)  # 0 in the last step.
        params -= lr * mean / (1 - BETA1**step) / np.sqrt(square / (1 - BETA2**step) + 1e-24)
    return [params, *outputs]


def _is_in_distribution(image: np.ndarray, projected: np.ndarray, samples: np.ndarray) -> bool:
    """Return whether `projected` is as near to `image` as the mean sample is to a typical one.

    Both pixels and edges are compared. The threshold is thus strict for aligned data such as
    faces, and lenient for diverse data.
    """
    grey = np.stack([image, projected, *samples]).mean(3, keepdims=True)
    grey = apply_gaussian_blur(grey, 1 / 64)
    edges = np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])
    edges /= np.linalg.norm(edges, axis=1, keepdims=True) + 1e-3
    is_near = np.square(projected - image).mean() <= samples.var(0).mean()
    return bool(is_near and edges[0] @ edges[1] >= np.linalg.norm(edges[2:].mean(0)))
