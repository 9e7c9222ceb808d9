"""Changes the class of a colour photo, guided by a linear classifier on pretrained features.

The classifier is fitted to generated images, so that it needs no training data.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM
from csagan_tf.errors import UserError, format_option
from csagan_tf.inference.blending import Edit, create_blur_matrix
from csagan_tf.inference.projector import minimize_loss
from csagan_tf.inference.sampler import Sampler
from csagan_tf.labels import ANY
from csagan_tf.layers import dot_product
from csagan_tf.layers.cpu import portability
from csagan_tf.pretrained.efficientnet import EfficientNet, scale_shape
from csagan_tf.utils.progress_bars import TransientProgressBar

MIN_IMAGE_SIZE, MAX_CLASS_COUNT = 32, 128
BACKBONE_SIZE, BACKBONE_BATCH_SIZE = 128, 16
MIN_SAMPLE_COUNT, MIN_SAMPLES_PER_CLASS = 640, 16
RIDGE, COVARIANCE_RIDGE = 1.0, 0.3  # On standardized features.
MAX_DISTANCE_RATIO = 2.25  # A photo's Mahalanobis distance over the samples' median.
START_COUNT, STEP_COUNT, LATENT_LR, MASK_LR = 2, 25, 0.12, 0.06
MASK_SIZE, MASK_GAIN, INITIAL_MASK_VALUE = 8, 8.0, 0.1  # The mask is a sigmoid of a coarse grid.
COLOR_MATCH = 0.45  # The fraction of the photo's low frequencies that new content adopts.
SCORE_OVERSHOOT = 2.0  # The target scores, in multiples of those of the class's mean sample.
CLASS_WEIGHT, PIXEL_WEIGHT, BINARY_MASK_WEIGHT, PRIOR_WEIGHT = 0.18, 1.2, 0.5, 0.1


class Classification(NamedTuple):
    image: np.ndarray  # uint8 [H,W,C]
    labels: np.ndarray  # One-hot [K].
    scores: np.ndarray  # [K]. -inf for a class that the user has excluded.
    is_in_distribution: bool


@dataclasses.dataclass(frozen=True)
class LinearProbe:
    """Ridge regression from features to one-hot classes, and the features' Gaussian."""

    mean: np.ndarray
    kernel: np.ndarray
    precision: np.ndarray

    @classmethod
    def from_features(cls, features: np.ndarray, labels: np.ndarray) -> LinearProbe:
        mean, std = features.mean(0), features.std(0) + 1e-6
        x, identity = (features - mean) / std, np.eye(features.shape[1], dtype=np.float32)
        covariance = x.T @ x / len(x)
        kernel = np.linalg.solve(covariance + RIDGE * identity, x.T @ labels / len(x))
        precision = np.linalg.inv(covariance + COVARIANCE_RIDGE * identity)
        return cls(mean, kernel / std[:, None], precision / np.outer(std, std))

    def compute_scores(self, features: np.ndarray | tf.Tensor) -> np.ndarray | tf.Tensor:
        return (features - self.mean) @ self.kernel

    def compute_distances(self, features: np.ndarray) -> np.ndarray:
        centered = features - self.mean
        return np.sqrt((centered @ self.precision * centered).sum(1))


def is_supported(sampler: Sampler) -> bool:
    geometry = sampler.generator.geometry
    has_classes = sampler.labels.is_multiclass and len(sampler.label_names) <= MAX_CLASS_COUNT
    return has_classes and geometry.channels == 3 and geometry.shorter_side >= MIN_IMAGE_SIZE


class ClassEditor:
    def __init__(self, sampler: Sampler, backbone: EfficientNet) -> None:
        self._generator, self._backbone = sampler.generator, backbone
        self._extract_batch = tf.function(self._extract_features, autograph=False)
        self._evaluate = tf.function(self._compute_gradient, autograph=False)
        class_count = len(sampler.label_names)
        sample_count = max(MIN_SAMPLE_COUNT, MIN_SAMPLES_PER_CLASS * class_count)
        self._labels = np.eye(class_count, dtype=np.float32)[np.arange(sample_count) % class_count]
        self._z = np.random.default_rng(0).standard_normal((sample_count, LATENT_DIM), np.float32)
        self._samples = sampler.generate_images(self._z, self._labels)
        batches = self._samples.reshape(-1, BACKBONE_BATCH_SIZE, *self._samples.shape[1:])
        progress = TransientProgressBar(batches, "Fitting a classifier")
        features = np.concatenate([self._extract_batch(_normalize_pixels(x)) for x in progress])
        self._probe = LinearProbe.from_features(features, self._labels)
        self._scores = self._probe.compute_scores(features)
        self._max_distance = MAX_DISTANCE_RATIO * np.median(self._probe.compute_distances(features))

    def analyze_image(self, image: np.ndarray, condition: np.ndarray) -> Classification:
        """`condition` specifies the classes that `image` is known to have or to lack."""
        features = self._extract_batch(_normalize_pixels(np.stack([image, image])))[:1].numpy()
        scores = np.where(condition == 0, -np.inf, self._probe.compute_scores(features)[0])
        is_near = self._probe.compute_distances(features)[0] <= self._max_distance
        return Classification(image, np.eye(len(scores))[scores.argmax()], scores, bool(is_near))

    def compute_edit(self, analysis: Classification, target: np.ndarray, strength: float) -> Edit:
        """Optimize a latent and a mask, so that their blend with the image has the new class."""
        image, allowed = analysis.image, np.flatnonzero(target != 0)
        if not len(allowed):
            raise UserError(f"{format_option('to_condition')} must not exclude every class.")
        index = allowed[analysis.scores[allowed].argmax()]
        # An estimate may be wrong, so an explicit target is applied even if it is the estimate.
        is_certain = target[index] == ANY or np.isfinite(analysis.scores).sum() == 1
        if not strength or (analysis.labels[index] and is_certain):
            return Edit(image.astype(np.float32), np.zeros((*image.shape[:2], 1), np.float32))
        members = np.flatnonzero(self._labels[:, index])
        # Start from the samples that are nearest to the image, among the most typical of the class.
        typical = members[self._scores[members, index].argsort()[int(0.6 * len(members)) :]]
        errors = np.abs(self._samples[typical].astype(np.int16) - image).mean((1, 2, 3))
        starts = typical[errors.argsort()[:START_COUNT]]
        mask_values = np.full((len(starts), MASK_SIZE**2), INITIAL_MASK_VALUE, np.float32)
        inputs = (self._labels[starts], self._scores[members].mean(0), _normalize_pixels(image))
        _, losses, images, masks = minimize_loss(
            lambda params: self._evaluate(params, *inputs, tf.constant(strength, tf.float32)),
            np.hstack([self._z[starts], mask_values]),
            np.repeat([LATENT_LR, MASK_LR], [LATENT_DIM, MASK_SIZE**2]),
            STEP_COUNT,
        )
        # A sigmoid never reaches 0, and pixels outside the mask must be unchanged.
        mask = np.clip((masks[losses.argmin()] - 0.05) / 0.9, 0, 1)
        return Edit(image + mask * (127.5 * (images[losses.argmin()] + 1) - image), mask)

    def _extract_features(self, images: tf.Tensor) -> tf.Tensor:
        resized = tf.image.resize(
            images, scale_shape(images.shape[1:3], BACKBONE_SIZE), antialias=True
        )
        return tf.concat(
            [tf.reduce_mean(x, [1, 2]) for x in self._backbone(resized, BACKBONE_SIZE)], 1
        )

    def _compute_gradient(
        self,
        params: tf.Tensor,
        labels: tf.Tensor,
        class_scores: tf.Tensor,
        image: tf.Tensor,
        strength: tf.Tensor,
    ) -> tuple[tf.Tensor, ...]:
        """Return the gradient, the losses, the generated images and their masks."""
        sizes = image.shape[:2]
        blur = [create_blur_matrix(size, size, 1 / 8) for size in sizes]
        upsample = [create_blur_matrix(size, MASK_SIZE, 0.6 / MASK_SIZE) for size in sizes]
        with (
            tf.GradientTape(watch_accessed_variables=False) as tape,
            portability.use_portable_ops(dot_product.attend_batched),
        ):
            tape.watch(params)
            z, grid = params[:, :LATENT_DIM], params[:, LATENT_DIM:]
            generated = self._generator(z, labels, training=False)
            color_shift = tf.einsum("ay,bx,nyxc->nabc", *blur, image - generated)
            generated += COLOR_MATCH / tf.maximum(strength, 1) * color_shift
            generated = tf.clip_by_value(generated, -1, 1)
            grid = tf.reshape(grid, [-1, MASK_SIZE, MASK_SIZE, 1])
            mask = tf.sigmoid(MASK_GAIN * tf.einsum("ay,bx,nyxc->nabc", *upsample, grid))
            change = mask * (generated - image)
            scores = self._probe.compute_scores(self._extract_features(image + change))
            score_errors = (scores - SCORE_OVERSHOOT * class_scores) / tf.reduce_max(class_scores)
            losses = (
                CLASS_WEIGHT * tf.reduce_sum(tf.square(score_errors), 1)
                + PIXEL_WEIGHT / strength * tf.reduce_mean(tf.sqrt(change**2 + 0.01), [1, 2, 3])
                + BINARY_MASK_WEIGHT * tf.reduce_mean(mask * (1 - mask), [1, 2, 3])
                + PRIOR_WEIGHT * tf.reduce_mean(tf.square(z), 1)
            )
        return tape.gradient(losses, params), losses, generated, mask


def _normalize_pixels(images: np.ndarray) -> np.ndarray:
    return images / np.float32(127.5) - 1
