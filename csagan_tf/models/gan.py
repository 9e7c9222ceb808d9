"""The GAN: its networks, their optimizers, the generator's EMA, and one training step."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, override

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.config import (
    LATENT_DIM,
    AugmentationConfig,
    Config,
    Geometry,
    LossConfig,
    OptimizerConfig,
)
from csagan_tf.errors import UserError
from csagan_tf.labels import Labels
from csagan_tf.layers import dot_product
from csagan_tf.layers.cpu import portability
from csagan_tf.models import augment, latent_encoder, losses, registry
from csagan_tf.models.base_gan import BaseGAN
from csagan_tf.models.batch import Batch, normalize_images
from csagan_tf.models.discriminators import create_discriminator
from csagan_tf.models.ema import GeneratorEMA
from csagan_tf.models.generators import create_generator
from csagan_tf.models.network import Network
from csagan_tf.models.optimizer import Optimizer, compute_lr_multiplier
from csagan_tf.models.projected_discriminator import Backbone, create_projected_discriminator
from csagan_tf.models.randomness import Stream
from csagan_tf.models.switches import Switches
from csagan_tf.models.thumbnail_encoder import ThumbnailEncoder

COMPONENTS = ("generator", "discriminator", "attention", "loss")
STANDARDIZATION_EXAMPLES = 64

type Terms = dict[str, tf.Tensor]
type Scores = dict[str, tuple[tf.Tensor, tf.Tensor]]  # Real and fake, for each discriminator head.


class Images(NamedTuple):
    """A batch of real or generated images, in the forms that the losses read."""

    original: tf.Tensor
    augmented: tf.Tensor  # For the discriminator.
    features: list[tf.Tensor]  # For the projected discriminator, if there is one.
    logits: tf.Tensor | None = None  # Of generated images, before the tanh.


@keras.saving.register_keras_serializable("csagan_tf")
class GAN(BaseGAN):
    """A conditional self-attention GAN. It makes its own losses and optimizers from `config`.

    A batch is `(images, labels)`, or images alone when there are no labels. Images are
    `[N,H,W,C]`, uint8 or floats from -1 to 1. Labels are `[N,K]` of 0 and 1, or class
    numbers `[N]`. Calling the GAN runs its EMA generator.

    Args:
        config: The settings, from `csagan_tf.presets.configure`.
        geometry: The images' size and channels, and the number of labels.
        label_names: What conditions call the labels. Default: their numbers.
        pretrained_dir: A directory with the pretrained backbone. Default: download it once.
        **kwargs: `label_groups`: for each label, the category that it is an exclusive value of, or
            "" for an attribute. `generator`, `discriminator`, `attention` and `loss`: registered
            classes or functions that replace those of `config`.
    """

    def __init__(
        self,
        config: Config,
        geometry: Geometry,
        label_names: Sequence[str] = (),
        pretrained_dir: str = "",
        **kwargs: Any,
    ) -> None:
        components = {name: kwargs.pop(name) for name in COMPONENTS if name in kwargs}
        config = dataclasses.replace(config, **components)
        super().__init__(config, geometry, label_names, **kwargs)
        self.loss_config = config.get_group(LossConfig)
        self.adversarial_loss = registry.get_adversarial_loss(config.loss)
        # Keras's files are keyed by these attribute names, and checkpoints by the layers' names.
        policy, conditional = self.dtype_policy, config.conditional
        self.generator = create_generator(config, geometry, "generator", policy)
        self.discriminator = create_discriminator(config, geometry, policy)
        self.averaged = create_generator(config, geometry, "averaged")
        d_weights = self.discriminator.get_named_weights()
        self.heads = self.backbone = self.anchors = self.encoder = self.switches = None
        if config.critic_weight:
            self.heads = create_projected_discriminator(config, geometry, policy)
            self.backbone = Backbone(self.heads.config, pretrained_dir)
            d_weights |= self.heads.get_named_weights()
        if config.anchor_weight:
            self.anchors = ThumbnailEncoder(geometry, conditional)
        if config.encoder_weight:
            self.encoder = latent_encoder.LatentEncoder(geometry, conditional)
        if self.generator.conditional and (
            (config.switch_weight and config.aux_weight)
            or (config.critic_switch_weight and config.critic_aux_weight)
        ):
            self.switches = Switches(geometry.num_labels)

        updates, is_float16 = config.get_group(OptimizerConfig), self.compute_dtype == "float16"
        g_weights = self.generator.get_named_weights()
        self.g_optimizer = Optimizer(g_weights, updates, is_float16, name="g_optimizer")
        self.d_optimizer = Optimizer(d_weights, updates, is_float16, name="d_optimizer")
        self.step = self.add_weight((), "zeros", "int64", trainable=False, name="step")
        self.ema = GeneratorEMA(self.averaged, self.generator, config.ema_rampup, config.batch_size)
        self.built, self._is_adapted = True, False
        self.compile()

    @override
    def train_step(self, data: Any) -> Terms:
        """Update the discriminators, then the generator. One generator pass serves both."""
        self._require_adapted()
        config, step = self.g_optimizer.config, tf.convert_to_tensor(self.step)
        batch, real = self._prepare_batch(data, step)
        decay = compute_lr_multiplier(config, step)

        with tf.GradientTape() as g_tape:
            fake = self._generate_images(batch, training=True)

        with tf.GradientTape() as d_tape:
            d_terms, scores = self.compute_d_losses(batch, real, fake, training=True)
            d_loss = sum(d_terms.values())
        self.d_optimizer.minimize(d_tape, d_loss, config.d_lr * decay, clip=config.weight_clip)

        with g_tape:
            g_terms = self.compute_g_losses(batch, fake, scores)
            g_loss = sum(g_terms.values())
        interval = config.d_steps_per_g_step
        should_update = (step + 1) % interval == 0 if interval > 1 else None
        self.g_optimizer.minimize(g_tape, g_loss, config.g_lr * decay, should_update)

        self.ema.update_weights(step, batch.labels)
        self.step.assign_add(1)
        return self.update_metrics(d_loss, g_loss, *next(iter(scores.values()))) | d_terms | g_terms

    def compute_d_losses(
        self, batch: Batch, real: Images, fake: Images, training: bool
    ) -> tuple[Terms, Scores]:
        """Equation 5: the discriminators' weighted loss terms by name, and their scores."""
        weights, terms, scores = self.loss_config, {}, {}

        def score_images(images: tf.Tensor) -> tf.Tensor:
            # The CPU's form of large attention maps has no second derivative.
            with portability.use_portable_ops(dot_product.attend_batched):
                return self.discriminator.score_batch(images, batch, Stream.DROPOUT_REAL)[0]

        if weights.trains_discriminator:
            scores["pixels"], logits = self.discriminator.score_pair(
                real.augmented, fake.augmented, batch, training
            )
            terms["d_adversarial"], _ = self.adversarial_loss(*scores["pixels"])  # Equation 3.
            if weights.r1_weight:
                penalty = losses.compute_r1_penalty(score_images, real.augmented)
                terms["d_r1"] = weights.r1_weight * penalty
            if weights.gp_weight:
                fractions = batch.sample_uniform(Stream.GRADIENT_PENALTY, 1)
                terms["d_gradient_penalty"] = weights.gp_weight * losses.compute_gradient_penalty(
                    score_images, real.augmented, fake.augmented, fractions
                )
            if logits.shape[1]:
                loss = losses.compute_label_loss(logits, batch.labels)
                terms["d_auxiliary"] = weights.aux_weight * loss
        if self.heads:
            pairs, logits = self.heads.score_pair(real.features, fake.features, batch, training)
            scores |= pairs
            terms["d_projected"] = sum(self.adversarial_loss(*pair)[0] for pair in pairs.values())
            if logits.shape[1]:
                with tf.name_scope("heads"):  # As in `_preprocess_images`.
                    terms["d_projected_auxiliary"] = losses.compute_label_loss(logits, batch.labels)
        return terms, scores

    def compute_g_losses(self, batch: Batch, fake: Images, d_scores: Scores) -> Terms:
        """Equation 6: the generator's weighted loss terms by name. `d_scores` has real scores."""
        weights, terms = self.loss_config, {}
        # A switched example is scored on its switch alone, which its other labels may contradict.
        switched = tf.abs(batch.g_labels - batch.labels)
        is_switched = tf.reduce_any(switched > 0, 1, keepdims=True)
        label_weights = tf.where(is_switched, 0.0, losses.compute_label_weights(batch.labels))

        def add_label_term(name: str, logits: tf.Tensor, weight: float, mask: tf.Tensor) -> None:
            if logits.shape[1] and weight and (mask is label_weights or self.switches):
                terms[name] = losses.compute_label_loss(logits, batch.g_labels, weight * mask)

        if "pixels" in d_scores:
            scores, logits = self.discriminator.score_batch(
                fake.augmented, batch, Stream.DROPOUT_FAKE
            )
            _, loss = self.adversarial_loss(d_scores["pixels"][0], scores)  # Equation 4.
            terms["g_adversarial"] = weights.pixel_weight * loss
        if weights.l1_weight:
            terms["g_l1"] = weights.l1_weight * losses.compute_weight_l1(self.generator.weights)
        if "pixels" in d_scores:
            add_label_term("g_auxiliary", logits, weights.g_aux_weight, label_weights)
            add_label_term("g_switch", logits, weights.switch_weight, switched)
        if self.heads:
            patch_scores, logits = self.heads(fake.features, batch.d_labels, batch.z)
            terms["g_projected"] = weights.critic_weight * sum(
                self.adversarial_loss(d_scores[head][0], x)[1] for head, x in patch_scores.items()
            )
            add_label_term(
                "g_projected_auxiliary", logits, weights.critic_aux_weight, label_weights
            )
            add_label_term("g_projected_switch", logits, weights.critic_switch_weight, switched)
        if weights.l1_pixel:
            loss = losses.compute_pixel_l1(fake.original, batch.images)
            terms["g_l1_pixel"] = weights.l1_pixel * loss
        if weights.spectrum_weight:
            loss = losses.compute_spectrum_loss(fake.original, batch.images)
            terms["g_spectrum"] = weights.spectrum_weight * loss
        if weights.saturation_weight and fake.logits is not None:
            loss = losses.compute_saturation_penalty(fake.logits)
            terms["g_saturation"] = weights.saturation_weight * loss
        if self.anchors:
            loss = self.anchors.compute_error(fake.original, batch)
            terms["g_anchor"] = weights.anchor_weight * loss
        if self.encoder:
            features = latent_encoder.extract_features(fake.original, fake.features)
            loss = self.encoder.compute_error(features, batch.g_labels, batch.z)
            terms["g_encoder"] = weights.encoder_weight * loss
        return terms

    @override
    def test_step(self, data: Any) -> Terms:
        """Return the two total losses and the mean scores, and update no weight."""
        batch, real = self._prepare_batch(data, tf.convert_to_tensor(self.step))
        fake = self._generate_images(batch, training=False)
        d_terms, scores = self.compute_d_losses(batch, real, fake, training=False)
        totals = sum(d_terms.values()), sum(self.compute_g_losses(batch, fake, scores).values())
        return self.update_metrics(*totals, *next(iter(scores.values())))

    def _prepare_batch(self, data: Any, step: tf.Tensor) -> tuple[Batch, Images]:
        """Return the batch with its z, and its real images."""
        batch = Batch.from_data(data, self.geometry, self.config.seed, step, self.config.mirror)
        batch = self.switches.switch_labels(batch) if self.switches else batch
        real = self._preprocess_images(batch.images, batch, Stream.AUGMENT_REAL)
        z = batch.sample_normal(Stream.NOISE, LATENT_DIM)
        if self.encoder:
            features = latent_encoder.extract_features(batch.images, real.features)
            noise_std = self.loss_config.encoder_noise
            z = self.encoder.compute_latents(features, batch.labels, z, noise_std)
        z = self.anchors.substitute_latents(z, batch) if self.anchors else z
        return dataclasses.replace(batch, z=z), real

    def _generate_images(self, batch: Batch, training: bool) -> Images:
        images, logits = self.generator(
            batch.z, batch.g_labels, training=training, with_logits=True
        )
        images = normalize_images(images)
        return self._preprocess_images(images, batch, Stream.AUGMENT_FAKE)._replace(logits=logits)

    def _preprocess_images(self, images: tf.Tensor, batch: Batch, stream: Stream) -> Images:
        arguments = images, batch, stream, self.config.get_group(AugmentationConfig)
        augmented, features = augment.augment_batch(*arguments), []
        if self.backbone:
            # TensorFlow adds an image's gradients in the order of their names. Removing this scope
            # or the second call would change the rounding, and so the result of a resumed run.
            with tf.name_scope("projected"):
                features = self.backbone(augment.augment_batch(*arguments), self.compute_dtype)
        return Images(images, augmented, features)

    def _require_adapted(self) -> None:
        with tf.init_scope():
            if not (self._is_adapted or self.step.numpy()) and (self.anchors or self.encoder):
                raise UserError(
                    "With `anchor_weight` or `encoder_weight` above 0, the GAN must see its data "
                    "before the first `train_step`. Call `gan.adapt(x, y)`, or use `fit`."
                )

    @override
    def adapt_to_examples(
        self, labels: Labels, images: np.ndarray, rows: np.ndarray
    ) -> latent_encoder.Examples | None:
        self.set_labels(labels)
        self._is_adapted = True
        if self.step.numpy():
            return None
        for network in self.networks:
            network.adapt_labels(labels.frequencies)
        floats, conditions = normalize_images(tf.constant(images)), tf.constant(rows)
        if self.switches:
            self.switches.adapt(labels, floats, rows, encodes=bool(self.encoder))
        if self.anchors:
            self.anchors.adapt(floats, conditions)
        if self.backbone and self.heads:
            self.heads.adapt(self.backbone.extract_maps(floats[:STANDARDIZATION_EXAMPLES]))
            if self.encoder:
                features = self.backbone.extract_encoder_features(floats)
                self.encoder.adapt(features, conditions)
                return latent_encoder.Examples(features, rows)
        return None

    @property
    def networks(self) -> list[Network]:
        return [layer for layer in self.layers if isinstance(layer, Network)]

    def get_named_weights(self) -> dict[str, keras.Variable]:
        """Return all that a checkpoint holds."""
        weights = {"step": self.step}
        for network in self.networks:
            weights |= {f"{network.name}/{k}": w for k, w in network.get_named_weights().items()}
        for part in (self.anchors, self.encoder, self.switches, self.g_optimizer, self.d_optimizer):
            weights |= {f"{part.name}/{w.name}": w for w in part.weights} if part else {}
        return weights
