"""Each loss term against NumPy, and each weight against its own term."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.layers import dot_product
from csagan_tf.models import losses
from tests.models.test_gan import create_gan, run_steps
from tests.support import make_smooth_images, use_random_backbone

SCORES = st.lists(st.floats(-5, 5, width=32), min_size=1, max_size=6).map(np.float32)
TERMS = dict(
    pixel_weight="g_adversarial",
    l1_weight="g_l1",
    l1_pixel="g_l1_pixel",
    r1_weight="d_r1",
    gp_weight="d_gradient_penalty",
    aux_weight="d_auxiliary",
    g_aux_weight="g_auxiliary",
    switch_weight="g_switch",
    critic_weight="g_projected",
    critic_aux_weight="g_projected_auxiliary",
    critic_switch_weight="g_projected_switch",
    spectrum_weight="g_spectrum",
    saturation_weight="g_saturation",
    anchor_weight="g_anchor",
    encoder_weight="g_encoder",
)


@given(SCORES, SCORES)
def test_adversarial_losses_match_their_definitions(real, fake):
    entropy = keras.losses.BinaryCrossentropy(from_logits=True)
    expected = dict(
        hinge=((1 - real).clip(0).mean() + (1 + fake).clip(0).mean(), -fake.mean()),
        logistic=(entropy(real**0, real) + entropy(0 * fake, fake), entropy(fake**0, fake)),
        wasserstein=(fake.mean() - real.mean(), -fake.mean()),
        least_squares=(
            (np.mean((real - 1) ** 2) + np.mean(fake**2)) / 2,
            np.mean((fake - 1) ** 2) / 2,
        ),
    )
    for name, function in losses.ADVERSARIAL_LOSSES.items():
        np.testing.assert_allclose(function(real, fake), expected[name], atol=1e-5)


@pytest.mark.parametrize("size", [16, 48])
def test_spectrum_loss_matches_numpy_and_detects_a_checkerboard(size):
    real, other = make_smooth_images(0, 8, size).reshape(2, 4, size, size, 3) / np.float32(128) - 1
    hatched = other + np.float32(0.2) * (-1) ** np.indices(other.shape[1:], np.float32)[:2].sum(0)

    def compute_log_power(images):
        power = np.square(abs(np.fft.fft2(images, axes=(1, 2), norm="ortho")))
        return np.log(power.reshape(4, 16, size // 16, 16, -1).mean((2, 4)) + 1e-5).mean(0)

    plain_loss, loss = (
        losses.compute_spectrum_loss(tf.constant(x), real) for x in (other, hatched)
    )
    expected = np.square(compute_log_power(hatched) - compute_log_power(real)).mean()
    assert float(loss) == pytest.approx(expected, 1e-3) and loss > 2 * plain_loss


def test_saturation_penalty_is_zero_within_its_limit():
    assert losses.compute_saturation_penalty(tf.constant([0, 2.5, -2, -4.5])) == 2**2 / 4


def test_penalties_match_the_analytic_gradient_of_a_quadratic():
    real, fake = np.random.default_rng(0).normal(size=(2, 3, 4, 4, 1)).astype("float32")
    fractions = np.float32([[0], [0.25], [1]])

    def score_images(images):  # Its gradient is `images`.
        return tf.reduce_sum(images**2, [1, 2, 3]) / 2

    r1 = losses.compute_r1_penalty(score_images, tf.constant(real))
    assert float(r1) == pytest.approx(np.square(real).sum() / 3 / 2, 1e-5)
    mixed = (1 - fractions) * real.reshape(3, -1) + fractions * fake.reshape(3, -1)
    penalty = losses.compute_gradient_penalty(score_images, tf.constant(real), fake, fractions)
    assert float(penalty) == pytest.approx(np.mean((np.linalg.norm(mixed, axis=1) - 1) ** 2), 1e-5)


def test_penalty_gradients_through_attention_match_finite_differences(monkeypatch):
    monkeypatch.setattr(dot_product, "LARGE_MAP", 1)  # Every map takes the CPU's own form.
    gan, data = create_gan(r1_weight=1, gp_weight=1, augment=0)
    attention = gan.discriminator.get_layer("attention8")
    attention.gamma.assign(1)
    kernel = attention.kernels[0]
    kernel.assign(20 * kernel.value)

    @tf.function(autograph=False)
    def compute_penalties():
        batch, real = gan._prepare_batch(data, gan.step.value)
        with tf.GradientTape() as tape:
            terms, _ = gan.compute_d_losses(batch, real, gan._generate_images(batch, False), False)
            total = terms["d_r1"] + terms["d_gradient_penalty"]
        return total, tape.gradient(total, kernel.value)

    initial, gradient = kernel.numpy(), compute_penalties()[1].numpy()
    norm, totals = np.linalg.norm(gradient), []
    for offset in (0.05, -0.05):
        kernel.assign(initial + offset * gradient / norm)
        totals.append(float(compute_penalties()[0]))
    assert (totals[0] - totals[1]) / 0.1 == pytest.approx(norm, rel=0.03)


def test_each_weight_scales_one_logged_term_and_the_terms_sum_to_the_totals(monkeypatch):
    use_random_backbone(monkeypatch)
    factors = {weight: 2.0 + index for index, weight in enumerate(TERMS)}
    results = []
    for weights in (dict.fromkeys(TERMS, 1.0), factors):
        gan, batch = create_gan(width=2, critic_size=32, d_lr=0, **weights)
        gan.adapt(*batch)
        gan.generator.to_image.bias.assign([3, 0, 0])
        gan.switches.probabilities.assign([1, 0, 0])
        results.append({name: float(value) for name, value in gan.train_step(batch).items()})
    plain, scaled = results
    expected = {TERMS[weight]: factor * plain[TERMS[weight]] for weight, factor in factors.items()}
    expected |= {k: plain[k] for k in ("d_adversarial", "d_projected", "d_projected_auxiliary")}
    assert all(expected.values())
    for total in ("d_loss", "g_loss"):
        expected[total] = sum(value for name, value in expected.items() if name[0] == total[0])
    assert {k: v for k, v in scaled.items() if k not in ("d_real", "d_fake")} == pytest.approx(
        expected, rel=1e-4
    )


def test_penalties_train_under_xla_in_float16():
    settings = dict(loss="wasserstein", gp_weight=10, r1_weight=1, spectrum_weight=1, width=2)
    gan, batch = create_gan(precision="mixed_float16", **settings)
    [actual] = run_steps(gan, batch, 1, jit_compile=True)
    expected = create_gan(**settings)[0].train_step(batch)
    for name in ("d_r1", "d_gradient_penalty", "g_spectrum"):
        assert actual[name] == pytest.approx(float(expected[name]), rel=0.02)
