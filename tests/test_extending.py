"""A user's own networks, blocks, losses and callbacks."""

import json
import runpy
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import csagan_tf
from csagan_tf.errors import UserError
from csagan_tf.models import Discriminator, Generator
from csagan_tf.training.logs import monitor
from tests.models.test_gan import create_gan
from tests.support import ROOT, assert_same_state, read_log, run_command

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 16, 16), np.uint8)
CLASSES = np.arange(12) % 2
SMALL = dict(width=2, batch_size=4, verbose=False)


@pytest.fixture(autouse=True)
def _shorten_scoring(monkeypatch):
    monkeypatch.setattr(monitor, "EXAMPLE_COUNT", 16)


@keras.saving.register_keras_serializable("test")
class LinearGenerator(Generator):
    def create_layers(self, config, geometry):
        seeded = keras.initializers.GlorotUniform(self.seed)
        dense = keras.layers.Dense(int(np.prod(geometry.shape)), "tanh", kernel_initializer=seeded)
        self.body = keras.Sequential([dense, keras.layers.Reshape(geometry.shape)])

    def compute_activations(self, z, condition, training=False):
        return {"output": self.body(tf.concat([z, condition], 1))}


@keras.saving.register_keras_serializable("test")
class PatchDiscriminator(Discriminator):
    def create_layers(self, config, geometry):
        self.conv = self.create_layer(keras.layers.Conv2D, "conv", 3, 4, 4)
        self.create_heads(config, geometry)

    def compute_activations(self, images, condition, training=False):
        return {"output": self.conv(images)}


@keras.saving.register_keras_serializable("test")
def subtract_scores(real, fake):
    return fake - real, real - fake


def test_custom_networks_resume_exactly_and_sample_evaluate_and_export():
    settings = SMALL | dict(generator=LinearGenerator, discriminator="test>PatchDiscriminator")
    csagan_tf.train(IMAGES, CLASSES, run_dir="unbroken", steps=3, **settings)
    csagan_tf.train(IMAGES, CLASSES, run_dir="resumed", steps=1, **settings)
    model = csagan_tf.train(run_dir="resumed", steps=3, verbose=False)
    assert_same_state("resumed", "unbroken")
    assert np.isfinite(csagan_tf.evaluate(model, features="judge", num=12)["fid"])
    expected = model.sample(num=2)
    model.export("model.safetensors")
    np.testing.assert_allclose(csagan_tf.load("model.safetensors").sample(num=2), expected, atol=1)
    model.export("saved/")
    z, condition = tf.ones([2, 128]), tf.eye(2)
    outputs = tf.saved_model.load("saved").signatures["serving_default"](z=z, condition=condition)
    np.testing.assert_allclose(outputs["images"], model.generate(z, condition), atol=1)
    with pytest.raises(UserError, match="no SelfAttention"):
        model.attention()


@pytest.mark.parametrize(
    ("example", "setting", "name"),
    [("custom_loss", "loss", "relativistic"), ("custom_block", "attention", "SqueezeExcitation")],
)
def test_example_runs_and_a_command_imports_it_only_on_request(
    monkeypatch, run_failing_command, example, setting, name
):
    path, train = ROOT / "examples" / f"{example}.py", csagan_tf.train
    assert len(path.read_text().splitlines()) < 40
    with monkeypatch.context() as patch:
        patch.setattr(
            csagan_tf, "train", lambda _, **x: train(IMAGES, CLASSES, **x | SMALL | dict(steps=1))
        )
        run_dir = runpy.run_path(str(path), run_name="__main__")["model"].run_dir
    assert f"--{setting}=example>{name}\n" in (run_dir / "config.flags").read_text()

    del keras.saving.get_custom_objects()[f"example>{name}"]
    command = f"--run_dir={run_dir}", "--steps=2"
    assert "--import_module=MODULE" in run_failing_command(*command)
    Path("a.flags").write_text(f"--import_module={path}")
    assert "can't hold --import_module" in run_failing_command(*command, "--flagfile=a.flags")
    assert example not in sys.modules
    run_command(*command, f"--import_module={path}")
    assert read_log(run_dir)[-1]["step"] == 2


def test_custom_loss_gives_the_logged_terms():
    @keras.saving.register_keras_serializable("test")
    def compute_offset_losses(real, fake):
        return tf.reduce_mean(real) + 7, tf.reduce_mean(real - fake)

    gan, batch = create_gan(width=2, d_lr=0)
    gan = type(gan)(gan.config, gan.geometry, loss=compute_offset_losses)
    values = {name: float(value) for name, value in gan.train_step(batch).items()}
    assert values["d_adversarial"] == pytest.approx(values["d_real"] + 7)
    assert values["g_adversarial"] == pytest.approx(values["d_real"] - values["d_fake"], abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(loss=lambda real, fake: (real, fake)), "register_keras_serializable"),
        (dict(attention=keras.layers.ReLU()), "must be a class or a function"),
        (dict(generator="test>PatchDiscriminator"), "subclass of Generator"),
        (dict(loss="hinged"), "not one of hinge.*PACKAGE>NAME"),
        (dict(loss="test>subtract_scores"), r"two scalars.*\(2,\)"),
    ],
)
def test_invalid_component_is_rejected(settings, message):
    with pytest.raises(UserError, match=message):
        create_gan(**settings)


def test_opening_a_keras_file_imports_no_module_that_it_names(monkeypatch):
    Path("planted.py").write_text("")
    monkeypatch.syspath_prepend(".")
    with zipfile.ZipFile(ROOT / "tests/fixtures/keras_0.2.0/gan.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for generator in ("planted>G", dict(module="planted", class_name="G", config={})):
        config = json.loads(members["config.json"])
        config["config"]["config"]["generator"] = generator
        with zipfile.ZipFile("gan.keras", "w") as archive:
            for name, content in (members | {"config.json": json.dumps(config)}).items():
                archive.writestr(name, content)
        with pytest.raises(UserError):
            csagan_tf.load("gan.keras")
        assert "planted" not in sys.modules


def test_train_calls_keras_callbacks_and_they_change_no_bit():
    losses, history = [], keras.callbacks.History()

    def record_batch(batch, logs):
        losses.append(logs["g_adversarial"])
        history.model(tf.zeros([1, 128]), tf.eye(1, 2))
        history.model.stop_training = len(losses) == 5

    callbacks = [history, keras.callbacks.LambdaCallback(on_train_batch_end=record_batch)]
    settings = SMALL | dict(checkpoint_steps=3)
    assert csagan_tf.train(IMAGES, CLASSES, run_dir="a", callbacks=callbacks, **settings).step == 5
    assert history.epoch == [0, 1]
    assert history.history["g_adversarial"] == pytest.approx(
        [np.mean(losses[:3]), np.mean(losses[3:])]
    )
    csagan_tf.train(IMAGES, CLASSES, run_dir="b", steps=5, **settings)
    assert_same_state("a", "b")
