import keras
import numpy as np
import pytest
import tensorflow as tf

from csagan_tf import presets
from csagan_tf.config import Config, Geometry
from csagan_tf.layers import ConditionalBatchNorm, SelfAttention
from csagan_tf.models import GAN, randomness
from csagan_tf.models.optimizer import Optimizer, compute_lr_multiplier
from tests.support import run_python


def create_gan(size=16, channels=3, labels=3, **settings):
    geometry = Geometry(size, channels, labels)
    gan = GAN(presets.configure(geometry, **{"width": 8, "batch_size": 4, **settings}), geometry)
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (4, *geometry.shape), np.uint8)
    return gan, (tf.constant(images), tf.constant(random.integers(0, 2, (4, labels)), tf.float32))


def run_steps(gan, batch, count, **options):
    step = tf.function(gan.train_step, autograph=False, **options)
    return [{name: float(value) for name, value in step(batch).items()} for _ in range(count)]


@pytest.mark.parametrize(
    ("size", "channels", "labels", "preset"),
    [
        (28, 1, 10, "paper"),
        (32, 3, 0, "fast"),
        ("45x19", 4, 1, "fast"),
        (64, 3, 4, "paper"),
        (128, 1, 2, "fast"),
        (256, 3, 2, "fast"),
    ],
)
def test_trains_at_4_and_samples_any_number(size, channels, labels, preset):
    gan, batch = create_gan(size, channels, labels, preset=preset, width=2, critic_weight=0.0)
    gan.adapt(*batch)
    assert np.isfinite(list(run_steps(gan, batch, 2)[-1].values())).all()
    for network in (gan.generator, gan.discriminator):
        assert all(layer.gamma.numpy() != 0 for layer in network.get_layers_by_type(SelfAttention))
    for count in (1, 7):
        images = gan(tf.zeros([count, 128]), tf.zeros([count, labels]))
        assert images.shape == (count, *batch[0].shape[1:])


def test_the_losses_are_the_papers_equations():
    gan, (images, labels) = create_gan(preset="paper", d_lr=0.0, l1_weight=1e-3, l1_pixel=2.0)
    reference, _ = create_gan(preset="paper")
    real = images.numpy() / np.float32(127.5) - 1
    fake = reference.generator(
        randomness.sample_normal(0, randomness.Stream.NOISE, 0, 4, 128), labels, training=True
    )
    real_scores = reference.discriminator(real, labels, training=True)[0].numpy()
    fake_scores = reference.discriminator(fake, labels)[0].numpy()
    kernels = sum(
        np.abs(w.numpy()).sum() for w in reference.generator.weights if w.ndim > 1 and w.trainable
    )
    [values] = run_steps(gan, (images, labels), 1)
    assert values["d_loss"] == pytest.approx(
        np.maximum(1 - real_scores, 0).mean() + np.maximum(1 + fake_scores, 0).mean(), rel=1e-4
    )
    assert values["g_loss"] == pytest.approx(
        -fake_scores.mean() + 1e-3 * kernels + 2 * np.abs(fake - real).mean(), rel=1e-4
    )


def test_rates_decay_each_epoch_and_the_ema_follows_its_half_life():
    gan, batch = create_gan(preset="paper", epoch_steps=2, ema_rampup=0.5)
    step, expected = tf.function(gan.train_step, autograph=False), 0
    for index in range(5):
        assert float(compute_lr_multiplier(gan.config, gan.step.value)) == pytest.approx(
            0.95 ** (index // 2)
        )
        step(batch)
        decay = 0.5 ** (2 / index) if index else 0
        expected = decay * expected + (1 - decay) * gan.generator.get_layer("conv4").kernel.numpy()
    np.testing.assert_allclose(gan.averaged.get_layer("conv4").kernel.numpy(), expected, atol=1e-7)


def test_fit_leaves_the_ema_generator_with_its_own_statistics():
    gan, (images, _) = create_gan(ema_rampup=1.0, batch_size=64, g_lr=0.01, balance=0)
    dataset = tf.data.Dataset.from_tensor_slices((images, [0, 1, 2, 0])).repeat(10).batch(4)
    assert np.isfinite(gan.fit(dataset, verbose=0).history["d_loss"]).all()
    assert gan.step.numpy() == 10
    maps = gan.averaged.compute_activations(
        tf.random.stateless_normal([2000, 128], [1, 2]), tf.one_hot([0, 1, 2, 0] * 500, 3)
    )
    for layer in gan.averaged.get_layers_by_type(ConditionalBatchNorm):
        x = maps[layer.name]
        std = np.std(x, (0, 1, 2))
        assert (abs(layer.moving_mean.numpy() - np.mean(x, (0, 1, 2))) < 0.1 * std).all()
        np.testing.assert_allclose(layer.moving_variance.numpy(), std**2, rtol=0.2)
    with pytest.raises(ValueError, match="from 0 to 2"):
        gan.fit(dataset.map(lambda x, y: (x, y + 1)))
    with pytest.raises(ValueError, match="from -1 to 1"):
        gan.fit(dataset.map(lambda x, y: (tf.cast(x, tf.float32), y)))


@pytest.fixture(scope="module")
def float32_values():
    return run_steps(*create_gan(augment=0.8, mirror=True), 3)


@pytest.mark.parametrize(
    ("precision", "xla"),
    [
        ("float32", True),
        ("mixed_float16", True),
        ("mixed_float16", False),
        ("mixed_bfloat16", True),
    ],
)
def test_xla_and_mixed_precision_track_plain_float32(float32_values, precision, xla):
    gan, batch = create_gan(augment=0.8, mirror=True, precision=precision)
    for actual, expected in zip(
        run_steps(gan, batch, 3, jit_compile=xla), float32_values, strict=True
    ):
        assert actual == pytest.approx(expected, abs=0.01 if precision == "float32" else 0.25)
    assert gan.g_optimizer.updates.numpy() == gan.d_optimizer.updates.numpy() == 3
    assert {weight.dtype for weight in gan.get_named_weights().values()} == {"float32", "int64"}
    assert len(gan.get_named_weights()) == len(gan.weights)


def apply_cubic_gradient(optimizer, weight, factor):
    with tf.GradientTape() as tape:
        loss = factor * tf.reduce_sum(weight.value**3)
    optimizer.minimize(tape, loss, tf.constant(0.1))


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("kind", ["adam", "rmsprop", "sgd"])
def test_optimizers_equal_keras_and_an_overflow_changes_only_the_scale(kind, scaled):
    actual, expected = keras.Variable([1.0, -2.0]), keras.Variable([1.0, -2.0])
    optimizer = Optimizer({"w": actual}, Config(optimizer=kind), scaled)
    peer = dict(
        adam=keras.optimizers.Adam(0.1, 0.5, 0.9),
        rmsprop=keras.optimizers.RMSprop(0.1, 0.9),
        sgd=keras.optimizers.SGD(0.1, 0.5),
    )[kind]
    for _ in range(4):
        apply_cubic_gradient(optimizer, actual, 1.0)
        peer.apply([3 * expected.value**2], [expected])
        if scaled:
            scale = optimizer.loss_scale.numpy()
            apply_cubic_gradient(optimizer, actual, np.inf)
            assert optimizer.loss_scale.numpy() == scale / 2
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-5)


def test_two_replicas_make_the_update_of_one():
    assert (
        run_python("from tests.models import replicas; replicas.check_replicas()").strip()
        == "equal"
    )


@pytest.mark.parametrize("model", ["sagan", "cgan", "dcgan", "wgan"])
def test_baselines(model):
    gan, (images, labels) = create_gan(28, model=model, preset="paper")
    values = run_steps(gan, (images, labels), 5, jit_compile=model == "cgan")
    z = tf.ones([4, 128])
    assert np.array_equal(gan(z, labels), gan(z, 1 - labels)) == (model == "sagan")
    assert bool(gan.generator.get_layers_by_type(SelfAttention)) == (model == "sagan")
    assert gan.config.l1_weight == 0
    assert gan.g_optimizer.updates.numpy() == (1 if model == "wgan" else 5)
    if model == "wgan":
        assert max(
            np.abs(w.numpy()).max() for w in gan.discriminator.trainable_weights
        ) == np.float32(0.01)
        assert values[0]["d_loss"] == pytest.approx(
            values[0]["d_fake"] - values[0]["d_real"], abs=1e-6
        )


def test_a_combination_that_no_model_names_trains():
    gan, batch = create_gan(generator="plain", discriminator="dense", loss="wasserstein")
    assert np.isfinite(list(run_steps(gan, batch, 2)[-1].values())).all()
    assert gan.generator.get_layers_by_type(SelfAttention) and gan.g_optimizer.updates.numpy() == 2


@pytest.mark.parametrize(("step", "multiplier"), [(0, 1), (100, 1), (400, 0.5), (10_000, 0.1)])
def test_the_rates_hold_and_then_fall_as_the_root_of_the_step(step, multiplier):
    config = Config(lr_hold=100, lr_decay=1.0)
    assert float(compute_lr_multiplier(config, tf.constant(step, tf.int64))) == pytest.approx(
        multiplier
    )
