"""A second discriminator, on the frozen features of a pretrained network, the backbone.

It follows Projected GAN (Sauer et al., 2021) and Kumari et al. (2022). A discriminator that
starts from random weights memorises a few hundred photos before it learns useful features.
"""

import functools
from typing import Any, override

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM, ArchitectureConfig, Config, Geometry
from csagan_tf.layers import SNConv2D
from csagan_tf.models import latent_encoder
from csagan_tf.models.batch import Batch, get_colors, normalize_images
from csagan_tf.models.network import STRIDED_CONV, Network
from csagan_tf.pretrained import hub
from csagan_tf.pretrained.efficientnet import FEATURE_LEVELS, EfficientNet

WIDTH, BATCH_SIZE = 64, 16
CLASSIFIER_GAIN = 3.0  # Pooling shrinks the standardised maps, which would slow the classifier.
MAX_OUTPUTS_FOR_3X3 = 16  # With more, the last kernel is 1x1, or it would be most of a head.


class ProjectedDiscriminator(Network):
    """`(maps, condition [N,K], z [N,128]) -> (patch scores by head, label logits)`.

    Each of the backbone's maps has a small head, which reads `z` if `reads_latents`. Without a
    classifier, the logits are `[N,0]`.
    """

    def __init__(self, *args: Any, reads_latents: bool, **kwargs: Any) -> None:
        object.__setattr__(self, "reads_latents", reads_latents)  # `create_layers` needs it.
        super().__init__(*args, **kwargs)

    @override
    def create_layers(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        leaky = functools.partial(tf.nn.leaky_relu, alpha=0.2)
        outputs = 1 + geometry.num_labels * self.conditional + LATENT_DIM * self.reads_latents
        self.heads, self.means, self.scales = [], [], []
        for stride, channels in FEATURE_LEVELS.values():
            size, shapes = -(-config.critic_size // stride), list[dict[str, Any]]()
            if channels > WIDTH:
                shapes.append(dict(filters=WIDTH, kernel_size=1))
            if size <= 4:
                shapes.append(dict(filters=2 * WIDTH, kernel_size=3, padding="same"))
            while size > 4:
                shapes.append(dict(filters=WIDTH // 2 if size > 16 else WIDTH, **STRIDED_CONV))
                size = -(-size // 2)
            name, kernel_size = f"head{stride}", 3 if outputs <= MAX_OUTPUTS_FOR_3X3 else 1
            head = [
                self.create_layer(SNConv2D, f"{name}_{index}", activation=leaky, **shape)
                for index, shape in enumerate(shapes)
            ]
            head.append(self.create_layer(SNConv2D, name, outputs, kernel_size, padding="same"))
            self.heads.append(head)
            fixed = dict(shape=(channels,), trainable=False)
            self.means.append(self.add_weight(initializer="zeros", name=f"mean{stride}", **fixed))
            self.scales.append(self.add_weight(initializer="ones", name=f"scale{stride}", **fixed))
        self.classifier = None
        if self.has_classifier:
            self.classifier = self.create_layer(
                keras.layers.Dense, "classifier", geometry.num_labels, kernel_initializer="zeros"
            )

    @override
    def make_dummy_input(self) -> list[tf.Tensor]:
        return [tf.zeros([1, 1, 1, channels]) for _, channels in FEATURE_LEVELS.values()]

    def adapt(self, maps: list[np.ndarray]) -> None:
        """Standardise each channel for the `maps` of real images."""
        for x, mean, scale in zip(maps, self.means, self.scales, strict=True):
            mean.assign(x.mean((0, 1, 2)))
            scale.assign(1 / (x.std((0, 1, 2)) + 0.1 * x.std()))

    def compute_mixture(self, condition: tf.Tensor, z: tf.Tensor | None) -> tf.Tensor:
        """Return the weight of each of a head's outputs (Miyato and Koyama, 2018).

        A patch gets an unconditional score, one for each label, and one for each value of `z`.
        """
        parts = [tf.ones([tf.shape(condition)[0], 1])]
        if self.scaler:
            labels = tf.cast(self.scaler(condition), tf.float32)
            parts.append(labels / self.geometry.num_labels**0.5)
        if self.reads_latents:
            z = parts[0] * tf.zeros(LATENT_DIM) if z is None else tf.cast(z, tf.float32)
            parts.append(z / LATENT_DIM**0.5)
        return tf.concat(parts, 1)

    @override
    def call(
        self,
        maps: list[tf.Tensor],
        condition: tf.Tensor,
        z: tf.Tensor | None = None,
        training: bool = False,
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        mixture, scores = self.compute_mixture(condition, z)[:, None, None], {}
        maps = [(x - m) * s for x, m, s in zip(maps, self.means, self.scales, strict=True)]
        for x, head in zip(maps, self.heads, strict=True):
            for layer in head:
                x = layer(x, training=training)
            scores[head[-1].name] = tf.reduce_sum(tf.cast(x, tf.float32) * mixture, 3)
        if not self.classifier:
            return scores, tf.zeros([tf.shape(condition)[0], 0])
        pooled = latent_encoder.pool_maps(maps)
        return scores, tf.cast(self.classifier(CLASSIFIER_GAIN * pooled), tf.float32)

    def score_pair(
        self, real: list[tf.Tensor], fake: list[tf.Tensor], batch: Batch, training: bool
    ) -> tuple[dict[str, tuple[tf.Tensor, tf.Tensor]], tf.Tensor]:
        """Return each head's scores of both sets of maps, and the real ones' label logits."""
        maps = [tf.concat(pair, 0) for pair in zip(real, fake, strict=True)]
        condition, z = (tf.tile(x, [2, 1]) for x in (batch.d_labels, batch.z))
        scores, logits = self(maps, condition, z, training=training)
        return {name: tuple(tf.split(x, 2)) for name, x in scores.items()}, tf.split(logits, 2)[0]


def create_projected_discriminator(
    config: Config, geometry: Geometry, dtype: Any
) -> ProjectedDiscriminator:
    arguments = config.get_group(ArchitectureConfig), geometry, config.seed
    options = dict(name="heads", dtype=dtype, has_classifier=bool(config.critic_aux_weight))
    return ProjectedDiscriminator(*arguments, reads_latents=bool(config.encoder_weight), **options)


class Backbone:
    """The pretrained network. It is loaded on first use, so a saved GAN samples without it."""

    def __init__(self, config: ArchitectureConfig, pretrained_dir: str) -> None:
        self._config, self._pretrained_dir = config, pretrained_dir
        self._extract_batch = tf.function(self.__call__, autograph=False)

    @functools.cached_property
    def _network(self) -> EfficientNet:
        weights = hub.EFFICIENTNET_WEIGHTS.load_arrays(self._pretrained_dir)
        return EfficientNet(weights, self._config.backbone_padding == "symmetric")

    def __call__(self, images: tf.Tensor, dtype: str = "float32") -> list[tf.Tensor]:
        """Return the feature maps of `images`, which are from `normalize_images`."""
        return self._network(get_colors(images), self._config.critic_size, dtype)

    def extract_maps(self, images: tf.Tensor) -> list[np.ndarray]:
        """The same outside the training step, in full batches, so that it is traced only once."""
        indices = np.arange(-(-len(images) // BATCH_SIZE) * BATCH_SIZE) % len(images)
        batches = [
            self._extract_batch(tf.gather(images, i)) for i in indices.reshape(-1, BATCH_SIZE)
        ]
        return [np.concatenate(maps)[: len(images)] for maps in zip(*batches, strict=True)]

    def extract_pooled_features(self, images: np.ndarray) -> np.ndarray:
        """Return the mean of each channel of each map, for uint8 images."""
        maps = self.extract_maps(normalize_images(tf.constant(images)))
        return np.concatenate([x.mean((1, 2)) for x in maps], 1)

    def extract_encoder_features(self, images: tf.Tensor) -> np.ndarray:
        """Return the latent encoder's input."""
        size = 8 * BATCH_SIZE
        chunks = (images[first : first + size] for first in range(0, len(images), size))
        return np.vstack([latent_encoder.extract_features(x, self.extract_maps(x)) for x in chunks])
