"""Batch normalisation whose scale and offset follow a condition (de Vries et al., 2017)."""

from typing import Any, override

import keras
import tensorflow as tf

from csagan_tf.layers.spectral import Shape


@keras.saving.register_keras_serializable("csagan_tf")
class ConditionalBatchNorm(keras.layers.Layer):
    """Normalises `x` `[N,H,W,C]`, with a scale and an offset linear in `condition` `[N,K]`.

    Call it as `layer([x, condition])` or `layer(x, condition)`. With `x` alone it is ordinary
    batch normalisation. Statistics are float32, and are shared by all replicas.

    Args:
        momentum: How much of the moving statistics a training call keeps.
        epsilon: Added to the variance.
    """

    def __init__(self, momentum: float = 0.9, epsilon: float = 1e-4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.epsilon = momentum, epsilon

    @override
    def build(self, inputs_shape: Any, condition_shape: Shape | None = None) -> None:
        if isinstance(inputs_shape[0], (tuple, list)):
            inputs_shape, condition_shape = inputs_shape
        if len(inputs_shape) != 4:
            raise ValueError(f"`inputs` must have shape [N,H,W,C]. Received: {inputs_shape}")

        def add_channel_weight(
            name: str, initializer: str, *rows: int | None, trainable: bool = True
        ) -> keras.Variable:
            shape = (*rows, inputs_shape[-1])
            return self.add_weight(
                shape, initializer, name=name, trainable=trainable, autocast=False
            )

        self.scale, self.offset = (
            add_channel_weight("scale", "ones"),
            add_channel_weight("offset", "zeros"),
        )
        self.moving_mean = add_channel_weight("moving_mean", "zeros", trainable=False)
        self.moving_variance = add_channel_weight("moving_variance", "ones", trainable=False)
        if condition_shape is not None:
            self.scale_kernel = add_channel_weight("scale_kernel", "zeros", condition_shape[-1])
            self.offset_kernel = add_channel_weight("offset_kernel", "zeros", condition_shape[-1])

    @override
    def call(
        self, inputs: Any, condition: tf.Tensor | None = None, training: bool | None = None
    ) -> tf.Tensor:
        x, condition = inputs if isinstance(inputs, (tuple, list)) else (inputs, condition)
        scale, offset = self.scale.value, self.offset.value
        if condition is not None:
            condition = tf.cast(condition, scale.dtype)
            scale = (scale + condition @ self.scale_kernel.value)[:, None, None]
            offset = (offset + condition @ self.offset_kernel.value)[:, None, None]

        if not (training and self.trainable):
            scale = scale * tf.math.rsqrt(self.moving_variance.value + self.epsilon)
            offset = offset - scale * self.moving_mean.value
        elif condition is None:
            return self._normalize_batch(x, scale, offset)
        else:
            x = self._normalize_batch(
                x, tf.ones_like(self.scale.value), tf.zeros_like(self.scale.value)
            )
        return tf.cast(tf.cast(x, scale.dtype) * scale + offset, self.compute_dtype)

    def _normalize_batch(self, x: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
        """Normalise by the statistics of the global batch, and record them."""
        replica = tf.distribute.get_replica_context()
        if replica is None or replica.num_replicas_in_sync == 1:
            y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                x, scale, offset, epsilon=self.epsilon
            )
            count = tf.cast(tf.reduce_prod(tf.shape(x)[:3]), variance.dtype)
            variance *= (count - 1) / count  # The kernel reports the unbiased variance.
        else:
            full_precision = tf.cast(x, scale.dtype)
            mean = replica.all_reduce("mean", tf.reduce_mean(full_precision, [0, 1, 2]))
            variance = replica.all_reduce(
                "mean", tf.reduce_mean(tf.square(full_precision - mean), [0, 1, 2])
            )
            y = tf.nn.batch_normalization(
                full_precision, mean, variance, offset, scale, self.epsilon
            )
        for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            new = self.momentum * moving.value + (1 - self.momentum) * batch
            # One float16 overflow would otherwise stay in the statistics permanently.
            moving.assign(tf.where(tf.math.is_finite(new), new, moving.value))
        return tf.cast(y, x.dtype)

    def reparameterize_statistics(self, mean: Any, variance: Any) -> None:
        """Take other moving statistics, with the scale and offset that give the same output."""
        std = tf.sqrt(self.moving_variance.value + self.epsilon)
        shift, ratio = (
            (mean - self.moving_mean.value) / std,
            tf.sqrt(variance + self.epsilon) / std,
        )
        for scale, offset in zip(
            self.trainable_weights[::2], self.trainable_weights[1::2], strict=True
        ):
            offset.assign_add(scale.value * shift)
            scale.assign(scale.value * ratio)
        self.moving_mean.assign(mean)
        self.moving_variance.assign(variance)

    @override
    def compute_output_shape(self, inputs_shape: Any, condition_shape: Any = None) -> Any:
        return inputs_shape[0] if isinstance(inputs_shape[0], (tuple, list)) else inputs_shape

    @override
    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "momentum": self.momentum, "epsilon": self.epsilon}
