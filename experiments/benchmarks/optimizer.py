"""Time the fused Adam against Keras's, on the weights of each preset's networks.

python -m experiments.benchmarks.optimizer
"""

import statistics
import timeit

from csagan_tf import presets
from csagan_tf.config import Geometry
from csagan_tf.utils import runtime


def time_steps(preset: str) -> dict[str, float]:
    """Return the time of one whole step, with each Adam."""
    import keras
    import tensorflow as tf

    from csagan_tf.models import GAN
    from csagan_tf.models.optimizer import Optimizer

    def use_keras_adam(optimizer: Optimizer, weights: list[keras.Variable]) -> None:
        adam = keras.optimizers.Adam(config.g_lr, config.beta1, config.beta2)
        adam.build(weights)
        values = [weight.value for weight in weights]
        optimizer.minimize = lambda tape, loss, *_, **__: adam.apply(tape.gradient(loss, values))  # type: ignore[method-assign]

    geometry = Geometry(64 if preset == "paper" else 28, 3 if preset == "paper" else 1, 10)
    config = presets.configure(geometry, 10_000, preset=preset)
    images = tf.random.uniform([config.batch_size, *geometry.shape], -1, 1)
    batch, steps = (images, tf.range(config.batch_size) % 10), {}
    for name in ("fused", "Keras's"):
        gan = GAN(config, geometry)
        if name != "fused":
            use_keras_adam(gan.g_optimizer, gan.generator.trainable_weights)
            use_keras_adam(gan.d_optimizer, gan.discriminator.trainable_weights)
        steps[name] = tf.function(gan.train_step, autograph=False).get_concrete_function(batch)
    rounds = [
        [timeit.timeit(lambda step=step: step(batch), number=1) for step in steps.values()]  # type: ignore[misc]
        for _ in range(7 if preset == "paper" else 60)
    ]
    return {
        name: 1000 * statistics.median(r[i] for r in rounds[1:]) for i, name in enumerate(steps)
    }


if __name__ == "__main__":
    runtime.start_tensorflow()
    for preset in ("paper", "fast"):
        print(preset, ", ".join(f"{name} {ms:.1f} ms" for name, ms in time_steps(preset).items()))
