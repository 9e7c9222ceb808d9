"""Training must bring samples to match their labels, and this test must notice if it doesn't."""

import numpy as np
import pytest

import csagan_tf
from csagan_tf.models import ema, losses

# The paper's rates are meant for 500,000 steps, so they are ten times as high here.
SETTINGS = dict(
    paper=dict(steps=700, width=16, g_lr=1e-3, d_lr=4e-3), fast=dict(steps=200, width=8)
)
SPOTS = np.zeros((4, 16, 16))  # Class k is a bright square in quarter k.
for k in range(4):
    SPOTS[k, 8 * (k // 2) + 1 : 8 * (k // 2) + 7, 8 * (k % 2) + 1 : 8 * (k % 2) + 7] = 1


def train_and_check_accuracy(preset, shuffled=False):
    random, classes = np.random.default_rng(0), np.arange(256) % 4
    brightness = random.uniform(150, 220, (256, 1, 1))
    images = np.uint8(SPOTS[classes] * brightness + random.uniform(10, 30, (256, 16, 16)))
    labels = random.permutation(classes) if shuffled else classes
    model = csagan_tf.train(images, labels, preset=preset, batch_size=16, **SETTINGS[preset])
    samples = np.stack([model.sample(k, 32)[..., 0] for k in range(4)]).reshape(128, -1)
    correlations = np.corrcoef(samples, SPOTS.reshape(4, -1))[:128, 128:]
    expected = np.arange(4).repeat(32)
    return (correlations.argmax(1) == expected).mean() > 0.9 and correlations[
        range(128), expected
    ].mean() > 0.6


@pytest.mark.parametrize("preset", SETTINGS)
def test_samples_come_to_match_their_labels(preset):
    assert train_and_check_accuracy(preset)


@pytest.mark.parametrize("fault", ["sign", "labels", "ema"])
def test_a_fault_in_training_is_noticed(fault, monkeypatch):
    if fault == "sign":

        def compute_flipped_losses(real, fake):
            d_loss, g_loss = losses.compute_hinge_losses(real, fake)
            return d_loss, -g_loss

        monkeypatch.setitem(losses.ADVERSARIAL_LOSSES, "hinge", compute_flipped_losses)
    if fault == "ema":
        monkeypatch.setattr(ema, "update_averages", lambda *_: None)
    assert not train_and_check_accuracy("fast", shuffled=fault == "labels")
