"""Self-attention over the positions of a feature map (Zhang et al., 2018)."""

from typing import Any, override

import keras
import tensorflow as tf

from csagan_tf.layers import dot_product
from csagan_tf.layers.spectral import Shape


@keras.saving.register_keras_serializable("csagan_tf")
class SelfAttention(keras.layers.Layer):
    """Returns `x + gamma * softmax(query @ key.T) @ value` for `x` of shape `[N,H,W,C]`.

    Query and key are 1x1 projections to C/8 channels, and value to C. The scalar `gamma` is
    learned from zero, so the layer starts as the identity.

    Args:
        pool: Max-pool keys and values 2x2, which makes the attention map a quarter the size.
        seed: Seeds the initial projections.
    """

    def __init__(self, pool: bool = False, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pool, self.seed = pool, seed

    @override
    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        if len(input_shape) != 4 or channels is None:
            raise ValueError(f"`inputs` must have shape [N,H,W,C]. Received: {input_shape}")
        depth = max(channels // 8, 1)
        self.kernels, self.biases = [], []
        for index, (name, width) in enumerate(dict(query=depth, key=depth, value=channels).items()):
            seed = None if self.seed is None else self.seed + index
            # A third of the usual variance keeps the first, unscaled logits near uniform.
            initializer = keras.initializers.VarianceScaling(
                1 / 3, distribution="uniform", seed=seed
            )
            self.kernels.append(
                self.add_weight((channels, width), initializer, name=f"{name}_kernel")
            )
            self.biases.append(self.add_weight((width,), "zeros", name=f"{name}_bias"))
        self.gamma = self.add_weight((), "zeros", name="gamma")

    def _project_inputs(self, x: tf.Tensor) -> list[tf.Tensor]:
        """Return the query, key and value, each `[N, positions, channels]`."""
        batch, height, width, channels = keras.ops.shape(x)
        rows = tf.reshape(x, [-1, channels])
        projections = []
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            y = tf.nn.bias_add(rows @ tf.cast(kernel, x.dtype), tf.cast(bias, x.dtype))
            positions = height * width
            if self.pool and index > 0:
                y = tf.reshape(y, [batch, height, width, bias.shape[0]])
                # XLA has max pooling's second derivative only in float32.
                y = tf.nn.max_pool2d(tf.cast(y, self.variable_dtype), 2, 2, "SAME")
                y = tf.cast(y, x.dtype)
                positions = ((height + 1) // 2) * ((width + 1) // 2)
            projections.append(tf.reshape(y, [batch, positions, bias.shape[0]]))
        return projections

    def attention_map(self, inputs: tf.Tensor) -> tf.Tensor:
        """Return the weights that the layer uses, `[N, queries, keys]`, in row-major order."""
        query, key, _ = self._project_inputs(tf.cast(inputs, self.compute_dtype))
        return dot_product.compute_attention_weights(query, key)

    @override
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        query, key, value = self._project_inputs(inputs)
        attended = dot_product.compute_attention(
            query, key, value * self.gamma
        )  # Pooled values are fewer to scale.
        return inputs + tf.reshape(attended, keras.ops.shape(inputs))

    @override
    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    @override
    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pool": self.pool, "seed": self.seed}
