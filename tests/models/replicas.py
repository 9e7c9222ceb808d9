"""Checks on two logical CPUs. They need a process in which TensorFlow has not started."""

import numpy as np
import pytest

from csagan_tf.utils import runtime
from tests.support import use_random_backbone


def check_replicas():
    runtime.start_tensorflow()
    import keras
    import tensorflow as tf

    from tests.models.test_gan import create_gan

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def step_on_two_replicas(gan, batch):
        halves = strategy.experimental_distribute_values_from_function(
            lambda context: tuple(tf.split(t, 2)[context.replica_id_in_sync_group] for t in batch)
        )
        tf.function(lambda: strategy.run(gan.train_step, (halves,)), autograph=False)()

    # With beta1 0, Adam's first moment is the gradient itself, whose scale the update would hide.
    settings = dict(augment=0.8, mirror=True, l1_weight=1e-3, d_lr=1e-6, beta1=0.0)
    settings |= dict(
        residual=True,
        modulate=True,
        anchor_weight=5.0,
        critic_weight=1.0,
        critic_size=32,
        spectrum_weight=1.0,
        r1_weight=1.0,
        gp_weight=1.0,
    )
    use_random_backbone(pytest.MonkeyPatch())
    single, batch = create_gan(**settings)
    single.adapt(*batch)
    single.train_step(batch)
    with strategy.scope():
        double, _ = create_gan(**settings)
    double.adapt(*batch)
    step_on_two_replicas(double, batch)
    for name, weight in single.get_named_weights().items():
        if name.endswith((".m", "moving_mean", "moving_variance", "/u")):
            for copy in strategy.experimental_local_results(double.get_named_weights()[name].value):
                np.testing.assert_allclose(copy, weight.numpy(), rtol=2e-3, atol=2e-5, err_msg=name)

    with strategy.scope():
        gan, (images, labels) = create_gan(precision="mixed_float16")
    images = np.array(images, "float32") / 127.5 - 1
    images[3] = 1e30  # Only the second replica overflows.
    step_on_two_replicas(gan, (tf.constant(images), labels))
    assert (gan.d_optimizer.updates.numpy(), gan.g_optimizer.updates.numpy()) == (0, 1)
    for name, weight in gan.get_named_weights().items():
        first, second = strategy.experimental_local_results(weight.value)
        assert np.isfinite(first).all() and np.array_equal(first, second), name

    # The reason for a custom optimizer: on the same overflow, Keras's corrupts every replica.
    with strategy.scope():
        weight = keras.Variable([1.0])
        keras_optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam())
        keras_optimizer.build([weight])

    def overflow_on_one():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        keras_optimizer.apply([tf.where(replica == 1, [np.inf], [1.0])], [weight])

    tf.function(lambda: strategy.run(overflow_on_one))()
    assert np.isnan(strategy.experimental_local_results(weight.value)).all()
    print("equal")
