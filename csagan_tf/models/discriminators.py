"""The paper's discriminator, as one family over sizes and widths, and those of its baselines."""

import functools
from typing import Any, override

import keras
import tensorflow as tf
from keras.layers import Conv2D, Dense

from csagan_tf.config import ArchitectureConfig, Config, Geometry
from csagan_tf.layers import SNConv2D
from csagan_tf.layers.conditional_conv import SNConv2DWithPlanes
from csagan_tf.models import registry
from csagan_tf.models.batch import Batch
from csagan_tf.models.network import STRIDED_CONV, Activations, Network
from csagan_tf.models.randomness import Stream


class Discriminator(Network):
    """`(images [N,H,W,C], condition [N,K]) -> (scores [N], label logits [N,K])`, in float32.

    `images` are from `normalize_images`. The label logits are the auxiliary classifier's. Without
    one they are `[N,0]`.
    """

    uses_batch_statistics = False  # With batch norm, real and generated images can't share a batch.
    dropout_units = 0  # How many uniform numbers `call` takes for each image, as `uniform`.

    @override
    def create_layers(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        geometry.check_attention("d_attention", config.d_attention)
        leaky = functools.partial(tf.nn.leaky_relu, alpha=0.1)
        # The labels join one stage's input as constant channels.
        entries = dict(concat=geometry.resolutions[-1], deep=geometry.resolutions[0])
        self.label_stage = entries.get(config.conditioning) if self.conditional else None
        self.concatenates_labels = self.label_stage == entries["concat"]
        self.stages: list[tuple[keras.layers.Layer, ...]] = []
        for size in reversed(geometry.resolutions):
            conv_type = SNConv2DWithPlanes if size == self.label_stage else SNConv2D
            filters = geometry.get_channel_count(size, config.d_width)
            conv = self.create_layer(
                conv_type, f"conv{size}", filters, activation=leaky, **STRIDED_CONV
            )
            self.stages.append((conv, self.create_attention(size, config.d_attention)))
        self.create_heads(config, geometry)

    def create_heads(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        # A convolution that spans the last map is a dense layer over all of it.
        self.score = self.create_layer(Dense, "score", 1)
        self.projection = self.classifier = None
        if self.cbn:  # Miyato and Koyama (2018), on the whole map instead of its sum.
            shape = geometry.num_labels, geometry.base_shape
            self.projection = self.create_layer(SNConv2D, "projection", *shape, use_bias=False)
        if self.has_classifier:
            self.classifier = self.create_layer(Dense, "classifier", geometry.num_labels)

    @override
    def make_dummy_input(self) -> tf.Tensor:
        return tf.zeros([1, *self.geometry.shape])

    @override
    def call(
        self,
        images: tf.Tensor,
        condition: tf.Tensor,
        uniform: tf.Tensor | None = None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        x = self.compute_activations(images, condition, training)["output"]
        flat = tf.reshape(x, [-1, x.shape[1:].num_elements()])
        scores = tf.cast(self.score(flat), tf.float32)[:, 0]
        if self.projection and self.scaler:
            per_label = self.projection(x, training=training)[:, 0, 0] * self.scaler(condition)
            scores += tf.reduce_sum(tf.cast(per_label, tf.float32), 1)
        logits = self.classifier(flat) if self.classifier else tf.zeros([tf.shape(x)[0], 0])
        return scores, tf.cast(logits, tf.float32)

    def compute_activations(
        self, images: tf.Tensor, condition: tf.Tensor, training: bool = False
    ) -> Activations:
        """The forward pass, up to the last map."""
        x, activations = self.pad_images(images), {}
        for conv, attention in self.stages:
            if self.scaler and isinstance(conv, SNConv2DWithPlanes):
                x = conv(x, self.scaler(condition), training=training)
            else:
                x = conv(x, training=training)
            if attention:
                activations[attention.name], x = x, attention(x)
        return activations | {"output": x}

    def score_batch(
        self, images: tf.Tensor, batch: Batch, dropout_stream: Stream, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Call the network with the labels and the random numbers of `batch`."""
        units = self.dropout_units
        uniform = batch.sample_uniform(dropout_stream, units) if units else None
        return self(images, batch.d_labels, uniform, training=training)

    def score_pair(
        self, real: tf.Tensor, fake: tf.Tensor, batch: Batch, training: bool
    ) -> tuple[tuple[tf.Tensor, tf.Tensor], tf.Tensor]:
        """Return the scores of both sets of images, and the real ones' label logits."""
        if self.uses_batch_statistics or self.dropout_units:
            scores, logits = self.score_batch(real, batch, Stream.DROPOUT_REAL, training)
            return (scores, self.score_batch(fake, batch, Stream.DROPOUT_FAKE, training)[0]), logits
        images, labels = tf.concat([real, fake], 0), tf.tile(batch.d_labels, [2, 1])
        scores, logits = self(images, labels, training=training)
        return tuple(tf.split(scores, 2)), tf.split(logits, 2)[0]

    def pad_images(self, images: tf.Tensor) -> tf.Tensor:
        padding = self.geometry.padding
        return tf.pad(images, [(0, 0), *padding, (0, 0)]) if any(map(any, padding)) else images


class DCDiscriminator(Discriminator):
    """Radford, Metz and Chintala (2016): batch norm after all but the first convolution."""

    uses_batch_statistics = True

    @override
    def create_initializer(self, seed: int) -> keras.Initializer:
        return keras.initializers.RandomNormal(stddev=0.02, seed=seed)

    @override
    def create_layers(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        self.stages = []
        for size in reversed(geometry.resolutions):
            filters = geometry.get_channel_count(size, config.d_width)
            conv = self.create_layer(Conv2D, f"conv{size}", filters, **STRIDED_CONV)
            self.stages.append((conv, self.create_norm(f"norm{size}") if self.stages else None))
        self.create_heads(config, geometry)

    @override
    def compute_activations(
        self, images: tf.Tensor, condition: tf.Tensor, training: bool = False
    ) -> Activations:
        x = self.pad_images(images)
        if self.scaler:
            planes = tf.tile(self.scaler(condition)[:, None, None], [1, *x.shape[1:3], 1])
            x = tf.concat([tf.cast(x, planes.dtype), planes], 3)
        for conv, norm in self.stages:
            x = tf.nn.leaky_relu(norm(conv(x), training=True) if norm else conv(x), 0.2)
        return {"output": x}


class DenseDiscriminator(Discriminator):
    """Mirza and Osindero (2014): maxout layers, with dropout of a half.

    The image goes to 240 units, the labels to 50, and both to 240.
    """

    dropout_units = 240 + 50 + 240

    @override
    def create_layers(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        self.on_image = self.create_layer(Dense, "image", 240 * 5)
        if self.conditional:
            self.on_labels = self.create_layer(Dense, "condition", 50 * 5)
        self.joint = self.create_layer(Dense, "joint", 240 * 4)
        self.score = self.create_layer(Dense, "score", 1)

    @override
    def call(
        self,
        images: tf.Tensor,
        condition: tf.Tensor,
        uniform: tf.Tensor | None = None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        def apply_maxout(x: tf.Tensor, first: int, units: int) -> tf.Tensor:
            x = tf.reduce_max(tf.reshape(x, [-1, x.shape[1] // units, units]), 1)
            if uniform is None:
                return x
            return 2 * x * tf.cast(uniform[:, first : first + units] < 0.5, x.dtype)

        pixels = tf.reshape((images + 1) / 2, [-1, images.shape[1:].num_elements()])
        x = apply_maxout(self.on_image(pixels), 0, 240)
        if self.scaler:
            x = tf.concat([x, apply_maxout(self.on_labels(self.scaler(condition)), 240, 50)], 1)
        scores = self.score(apply_maxout(self.joint(x), 290, 240))
        return tf.cast(scores, tf.float32)[:, 0], tf.zeros([tf.shape(x)[0], 0])

    @override
    def compute_activations(
        self, images: tf.Tensor, condition: tf.Tensor, training: bool = False
    ) -> Activations:
        return {}


DISCRIMINATORS = dict(spectral=Discriminator, plain=DCDiscriminator, dense=DenseDiscriminator)


def create_discriminator(
    config: Config, geometry: Geometry, dtype: Any = "float32"
) -> Discriminator:
    name, architecture = config.discriminator, config.get_group(ArchitectureConfig)
    network = registry.get_component("discriminator", name, DISCRIMINATORS, Discriminator)
    options = dict(has_classifier=bool(config.aux_weight), name="discriminator", dtype=dtype)
    return network(architecture, geometry, config.seed, **options)
