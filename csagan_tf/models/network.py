"""What the generators and the discriminators share: named layers with seeded weights."""

import zlib
from typing import Any, override

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.config import ArchitectureConfig, Geometry
from csagan_tf.layers import ConditionalBatchNorm, SelfAttention
from csagan_tf.models import registry

STRIDED_CONV: dict[str, Any] = dict(kernel_size=4, strides=2, padding="same")
MIN_STD = 0.15  # Keeps a very rare label from becoming a very large input.

# The input of each norm and attention layer by name, and "output".
type Activations = dict[str, tf.Tensor]


class LabelScaler(keras.layers.Layer):
    """Standardises each label. It is the identity until `adapt` is called."""

    @override
    def build(self, input_shape: tuple[int, int]) -> None:
        self.mean = self.add_weight(input_shape[1:], "zeros", name="mean", trainable=False)
        self.std = self.add_weight(input_shape[1:], "ones", name="spread", trainable=False)

    def adapt(self, frequencies: np.ndarray, length: float = 0) -> None:
        """With `length`, a typical label vector has at most that norm."""
        std = np.maximum(np.sqrt(frequencies * (1 - frequencies)), MIN_STD)
        self.mean.assign(frequencies)
        self.std.assign(std * (max(len(std) ** 0.5 / length, 1) if length else 1))

    @override
    def call(self, labels: tf.Tensor) -> tf.Tensor:
        return (labels - self.mean) / self.std


class Network(keras.Model):
    """A model that is built on construction. A subclass defines `create_layers`."""

    is_generator = False

    def __init__(
        self,
        config: ArchitectureConfig,
        geometry: Geometry,
        seed: int = 0,
        has_classifier: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.config, self.geometry, self.seed = config, geometry, seed
        self.conditional = config.conditional and geometry.num_labels > 0
        self.has_classifier = self.conditional and has_classifier
        self.cbn = self.conditional and config.conditioning == "cbn"
        dtype = self.dtype_policy
        self.scaler = LabelScaler(name="labels", dtype=dtype) if self.conditional else None
        if self.scaler:  # A user's network may never call it.
            self.scaler.build((1, geometry.num_labels))
        self.create_layers(config, geometry)
        self.built = True  # Or Keras would trace the network before running it, to the same end.
        self(self.make_dummy_input(), tf.zeros([1, geometry.num_labels]))

    def create_layers(self, config: ArchitectureConfig, geometry: Geometry) -> None:
        """Create the layers, as attributes."""
        raise NotImplementedError

    def make_dummy_input(self) -> Any:
        """Return a first input that builds the layers."""
        raise NotImplementedError

    def create_initializer(self, seed: int) -> keras.Initializer:
        return keras.initializers.GlorotUniform(seed)

    def derive_seed(self, name: str) -> int:
        return zlib.crc32(f"{self.seed}/{self.is_generator}/{name}".encode()) >> 2

    def create_layer(
        self, layer_type: type, name: str, *args: Any, **kwargs: Any
    ) -> keras.layers.Layer:
        """Return a convolution or a dense layer whose initial kernel follows from the seed."""
        kwargs.setdefault("kernel_initializer", self.create_initializer(self.derive_seed(name)))
        return layer_type(*args, name=name, dtype=self.dtype_policy, **kwargs)

    def create_norm(self, name: str) -> ConditionalBatchNorm:
        return ConditionalBatchNorm(name=name, dtype=self.dtype_policy)

    def create_attention(self, size: int, sizes: tuple[int, ...]) -> keras.layers.Layer | None:
        if size not in sizes:
            return None
        name, config, built_in = f"attention{size}", self.config, dict(self_attention=SelfAttention)
        layer = registry.get_component("attention", config.attention, built_in, keras.layers.Layer)
        options = dict(pool=config.attention_pool, seed=self.derive_seed(name))
        options = options if issubclass(layer, SelfAttention) else {}
        return layer(name=name, dtype=self.dtype_policy, **options)

    def adapt_labels(self, frequencies: np.ndarray) -> None:
        if self.scaler and self.config.standardize_labels:
            self.scaler.adapt(frequencies, self.config.label_length if self.is_generator else 0)

    def get_named_weights(self) -> dict[str, keras.Variable]:
        """Return the weights by their keys in a checkpoint."""
        layers = (self, *self.layers)
        if any(type(x).__module__.split(".")[0] not in ("csagan_tf", "keras") for x in layers):
            # A user's layers may have automatic names, which differ between instances.
            return {str(index): weight for index, weight in enumerate(self.weights)}
        named = {f"{layer.name}/{w.name}": w for layer in self.layers for w in layer.weights}
        ids = set(map(id, named.values()))
        return named | {w.name: w for w in self.weights if id(w) not in ids}

    def get_layers_by_type(self, layer_type: type) -> list[Any]:
        return [layer for layer in self.layers if isinstance(layer, layer_type)]
