"""The paper's generator, as one family over sizes and widths, and those of its baselines."""

from typing import Any, override

import keras
import tensorflow as tf
from keras.layers import Conv2DTranspose, Dense

from csagan_tf.config import LATENT_DIM, ArchitectureConfig, Config, Geometry
from csagan_tf.layers import SNConv2D, SNConv2DTranspose
from csagan_tf.layers.smooth import ICNRInitializer, SmoothConv2DTranspose
from csagan_tf.models import registry
from csagan_tf.models.network import STRIDED_CONV, Activations, Network

STYLE_DIM, STYLE_GAIN, RESIDUAL_GAIN = 64, 0.3, 0.5


class Generator(Network):
    """`(z [N,128], condition [N,K]) -> images [N,H,W,C]`, float32 from -1 to 1.

    In training, `headroom` lets the images pass those bounds a little.
    """

    is_generator = True
    upsampler: type = SNConv2DTranspose

    @override
    def create_layers(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        geometry.check_attention("g_attention", config.g_attention)
        self.stages = []
        for size in geometry.resolutions:
            name = f"conv{size}"
            filters = geometry.get_channel_count(size, config.width, config.g_max_channels)
            shape = self._get_upsampling_options(name)
            shape = dict(kernel_size=geometry.base_shape) if size == 4 else shape
            conv = self.create_layer(self.upsampler, name, filters, **shape)
            norm = self.create_norm(f"norm{size}")
            attention = self.create_attention(size, config.g_attention)
            residual = self._create_residual(size, filters) if config.residual else ()
            self.stages.append((conv, norm, residual, attention))
        self.style = self.latent_map = None
        if config.latent_map:
            identity = dict(kernel_initializer="identity")
            self.latent_map = self.create_layer(Dense, "latent_map", LATENT_DIM, **identity)
        if config.modulate:  # Chen et al. (2019).
            self.style = self.create_layer(Dense, "style", STYLE_DIM, "leaky_relu")
        last = SmoothConv2DTranspose if config.smooth else Conv2DTranspose
        shape = self._get_upsampling_options("image")
        self.to_image = self.create_layer(last, "image", geometry.channels, **shape)

    def _get_upsampling_options(self, name: str) -> dict[str, Any]:
        icnr = dict(kernel_initializer=ICNRInitializer(self.derive_seed(name)))
        return STRIDED_CONV | icnr if self.config.smooth else STRIDED_CONV

    def _create_residual(self, size: int, filters: int) -> tuple[keras.layers.Layer, ...]:
        kernel_size = 3 if size > 4 else 1
        conv = self.create_layer(SNConv2D, f"residual{size}", filters, kernel_size, padding="same")
        return conv, self.create_norm(f"residual_norm{size}")

    @override
    def make_dummy_input(self) -> tf.Tensor:
        return tf.zeros([1, LATENT_DIM])

    @override
    def call(
        self, z: tf.Tensor, condition: tf.Tensor, training: bool = False, with_logits: bool = False
    ) -> Any:
        """With `with_logits`, also return the input of the last tanh, or None without one."""
        activations = self.compute_activations(z, condition, training)
        images = tf.cast(activations["output"], tf.float32)
        return (images, activations.get("logits")) if with_logits else images

    def compute_activations(
        self, z: tf.Tensor, condition: tf.Tensor, training: bool = False
    ) -> Activations:
        """The forward pass: the generator of the paper's section 2."""
        z, activations = tf.cast(z, self.compute_dtype), {}
        labels = [self.scaler(condition)] if self.scaler else []
        if self.latent_map:
            z = activations["latent"] = self.latent_map(tf.concat([z, *labels], 1))
        x = tf.concat([z, *labels], 1)
        modulation = labels * self.cbn + ([STYLE_GAIN * self.style(x)] if self.style else [])
        modulation += [STYLE_GAIN * z] if self.latent_map else []
        modulation = [tf.concat(modulation, 1)] if modulation else []

        def apply_norm(x: tf.Tensor, norm: keras.layers.Layer) -> tf.Tensor:
            activations[norm.name] = x
            return norm(x, *modulation, training=training and not self.config.freeze_norm)

        x = x[:, None, None]
        for conv, norm, residual, attention in self.stages:
            x = apply_norm(conv(x, training=training), norm)
            if residual:
                inner = residual[0](tf.nn.relu(x), training=training)
                x += RESIDUAL_GAIN * apply_norm(inner, residual[1])
            x = tf.nn.relu(x)
            if attention:
                activations[attention.name], x = x, attention(x)
        activations[self.to_image.name] = x
        activations["logits"] = tf.cast(self.to_image(x), tf.float32)
        padded = tf.tanh(activations["logits"])
        if self.config.headroom:
            padded *= 1 + self.config.headroom
            padded = padded if training else tf.clip_by_value(padded, -1, 1)
        ((top, _), (left, _)), (height, width, _) = self.geometry.padding, self.geometry.shape
        return activations | {"output": padded[:, top : top + height, left : left + width]}


class DCGenerator(Generator):
    """Radford, Metz and Chintala (2016): the same stages, with no spectral norm."""

    upsampler = Conv2DTranspose

    @override
    def create_initializer(self, seed: int) -> keras.Initializer:
        return keras.initializers.RandomNormal(stddev=0.02, seed=seed)


class DenseGenerator(Generator):
    """Mirza and Osindero (2014): noise to 200 units, labels to 1,000, both to 1,200."""

    @override
    def create_layers(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        self.on_noise = self.create_layer(Dense, "noise", 200, "relu")
        if self.conditional:
            self.on_labels = self.create_layer(Dense, "condition", 1000, "relu")
        self.joint = self.create_layer(Dense, "joint", 1200, "relu")
        self.pixels = self.create_layer(Dense, "image", geometry.pixel_count * geometry.channels)

    @override
    def compute_activations(
        self, z: tf.Tensor, condition: tf.Tensor, training: bool = False
    ) -> Activations:
        x = self.on_noise(z)
        if self.scaler:
            x = tf.concat([x, self.on_labels(self.scaler(condition))], 1)
        pixels = 2 * tf.sigmoid(tf.cast(self.pixels(self.joint(x)), tf.float32)) - 1
        return {"output": tf.reshape(pixels, [-1, *self.geometry.shape])}


GENERATORS = dict(spectral=Generator, plain=DCGenerator, dense=DenseGenerator)


def create_generator(
    config: Config, geometry: Geometry, name: str = "generator", dtype: Any = "float32"
) -> Generator:
    network = registry.get_component("generator", config.generator, GENERATORS, Generator)
    return network(
        config.get_group(ArchitectureConfig), geometry, config.seed, name=name, dtype=dtype
    )
