"""Adam, RMSprop and SGD, with dynamic loss scaling.

Keras's optimizers check for a float16 overflow before the replicas add their gradients, so an
overflow on one replica turns the weights of all into NaN.
"""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from csagan_tf.config import OptimizerConfig

INITIAL_SCALE, MAX_SCALE = 2.0**12, 2.0**24
GROWTH_STEPS = 1000  # The scale doubles after this many updates without an overflow.
EPSILON = 1e-8


def compute_lr_multiplier(config: OptimizerConfig, step: tf.Tensor) -> tf.Tensor:
    """Return the factor of both learning rates. It doesn't depend on the run's length."""
    decay = config.lr_decay ** tf.cast(step // config.epoch_steps, tf.float32)
    if config.lr_hold:
        decay *= tf.math.rsqrt(tf.maximum(tf.cast(step, tf.float32) / config.lr_hold, 1))
    return decay


def _get_handle(variable: keras.Variable) -> tf.Tensor:
    variable.value.value()  # Never run. It lists the variable among those of the traced function.
    return variable.value.handle


class Optimizer(keras.layers.Layer):
    """Trains the given weights. Every replica applies the same update to its own copy."""

    def __init__(
        self,
        targets: Mapping[str, keras.Variable],
        config: OptimizerConfig,
        use_loss_scaling: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.config, self.use_loss_scaling = config, use_loss_scaling
        trained = {name: weight for name, weight in targets.items() if weight.trainable}
        self._targets = lambda: list(trained.values())  # Hidden, or Keras would count them here.
        self.updates = self._add_state("updates", dtype="int64")
        self.finite_steps = self._add_state("clean_updates", dtype="int64")
        self.loss_scale = self._add_state("loss_scale", INITIAL_SCALE)
        moments = "m" if config.optimizer == "sgd" else "mv"
        self.moments = [
            [
                self._add_state(f"{name}.{moment}".replace("/", "."), shape=w.shape)
                for moment in moments
            ]
            for name, w in trained.items()
        ]
        self.built = True

    def _add_state(self, name: str, start: float = 0, **kwargs: Any) -> keras.Variable:
        first = keras.initializers.Constant(start)
        return self.add_weight(name=name, initializer=first, trainable=False, **kwargs)

    def minimize(
        self,
        tape: tf.GradientTape,
        loss: tf.Tensor,
        learning_rate: tf.Tensor,
        should_update: tf.Tensor | None = None,
        clip: float = 0,
    ) -> None:
        """Descend on the replicas' mean `loss`, unless it overflows or `should_update` is false."""
        replica = tf.distribute.get_replica_context()
        pairs = [(w, m) for w, m in zip(self._targets(), self.moments, strict=True) if w.trainable]
        scale = tf.convert_to_tensor(self.loss_scale) if self.use_loss_scaling else tf.ones(())
        variables = [weight.value for weight, _ in pairs]
        gradients = tape.gradient(loss, variables, scale / replica.num_replicas_in_sync)
        pairs = [pair for pair, g in zip(pairs, gradients, strict=True) if g is not None]
        if not (gradients := [g for g in gradients if g is not None]):
            return  # The network is frozen.
        if replica.num_replicas_in_sync > 1:
            gradients = replica.all_reduce("sum", gradients)
        if self.use_loss_scaling:
            finite = tf.math.is_finite(tf.add_n([tf.reduce_sum(g * 0) for g in gradients]))
            self._adjust_scale(scale, finite)
            should_update = finite if should_update is None else should_update & finite

        config = self.config
        betas = tf.stack([0.0 if config.optimizer == "rmsprop" else config.beta1, config.beta2])
        # RMSprop is Adam with neither momentum nor bias correction.
        exponent = tf.cast(self.updates.value + 1, tf.float32)
        powers = betas**exponent * float(config.optimizer == "adam")
        if should_update is not None:
            # With a rate of 0 and betas of 1 an update changes nothing, so a skipped one needs
            # no branch, which would make a GPU wait for the host.
            gradients = [tf.where(should_update, g / scale, 0.0) for g in gradients]
            learning_rate = tf.where(should_update, learning_rate, 0.0)
            betas = tf.where(should_update, betas, 1.0)
        self.updates.assign_add(1 if should_update is None else tf.cast(should_update, tf.int64))

        (beta1, beta2), (power1, power2) = tf.unstack(betas), tf.unstack(powers)
        adam = dict(beta1=beta1, beta2=beta2, beta1_power=power1, beta2_power=power2)
        for (weight, moments), gradient in zip(pairs, gradients, strict=True):
            update = dict(var=_get_handle(weight), grad=gradient, lr=learning_rate)
            m, *v = map(_get_handle, moments)
            if v:
                tf.raw_ops.ResourceApplyAdam(m=m, v=v[0], epsilon=EPSILON, **update, **adam)
            else:
                tf.raw_ops.ResourceApplyMomentum(accum=m, momentum=beta1, **update)
            if clip:
                weight.assign(tf.clip_by_value(weight.value, -clip, clip))

    def _adjust_scale(self, scale: tf.Tensor, finite: tf.Tensor) -> None:
        count = (self.finite_steps.value + 1) * tf.cast(finite, tf.int64)
        grown = tf.where(count == GROWTH_STEPS, tf.minimum(2 * scale, MAX_SCALE), scale)
        self.loss_scale.assign(tf.where(finite, grown, scale / 2))
        self.finite_steps.assign(count % GROWTH_STEPS)
