import copy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import csagan_tf
from csagan_tf import presets
from csagan_tf.config import Geometry
from csagan_tf.errors import UserError
from csagan_tf.models import GAN
from tests.support import run_command, run_python

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.integers(0, 256, (16, 16, 16), np.uint8), np.arange(16) % 3
Z, C = RANDOM.normal(size=(5, 128)).astype("float32"), np.eye(3, dtype="float32")[[0, 1, 2, 0, 1]]


def create_gan(**settings):
    geometry = Geometry(16, 1, 3)
    config = presets.configure(geometry, width=2, batch_size=8, **settings)
    return GAN(config, geometry, ["a", "b", "c"])


def create_calibrated_copy(gan, rows):
    reference = create_gan()
    reference.set_weights([weight.numpy() for weight in gan.weights])
    reference.calibrate(rows)
    return reference


@pytest.fixture(scope="module")
def fit_results(tmp_path_factory):
    """A GAN after two epochs, with what callbacks saved and generated before `fit` had ended."""
    gan, directory, recorded = create_gan(), tmp_path_factory.mktemp("fitted"), dict(losses=[])
    callbacks = [
        keras.callbacks.ModelCheckpoint(directory / "{epoch}.keras"),
        keras.callbacks.ModelCheckpoint(directory / "gan.weights.h5", save_weights_only=True),
        keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda _, logs: recorded["losses"].append(float(logs["d_loss"])),
            on_epoch_end=lambda epoch, _: recorded.update({epoch: gan(Z, C).numpy()}),
        ),
        keras.callbacks.TensorBoard(directory / "board"),
        keras.callbacks.EarlyStopping("val_d_loss", mode="min", patience=9),
    ]
    history = gan.fit(X, Y, epochs=2, validation_data=(X, Y), callbacks=callbacks, verbose=0)
    return gan, directory, recorded, history.history


def test_fit_on_arrays_reports_each_epochs_means(fit_results):
    gan, _, recorded, history = fit_results
    assert gan.step.numpy() == 4  # It took the batch size from its settings.
    assert history["d_loss"] == pytest.approx(np.reshape(recorded["losses"], (2, 2)).mean(1))
    before = gan.get_weights()
    assert gan.evaluate(X, Y, 8, verbose=0, return_dict=True)["d_loss"] == history["val_d_loss"][1]
    assert all(map(np.array_equal, before, gan.get_weights(), strict=True))


def test_model_saved_by_a_callback_generates_the_live_images(fit_results):
    gan, directory, recorded, _ = fit_results
    np.testing.assert_array_equal(
        recorded[1], create_calibrated_copy(gan, gan.labels.sample_stratified(512))(Z, C)
    )
    np.savez("inputs.npz", z=Z, c=C)
    script = """
import sys, csagan_tf.models, keras, numpy as np
inputs = np.load("inputs.npz")
np.save("generated.npy", keras.saving.load_model(sys.argv[1])(inputs["z"], inputs["c"]))
"""
    run_python(script, directory / "1.keras")
    np.testing.assert_array_equal(np.load("generated.npy"), recorded[0])
    other = create_gan()
    other.load_weights(directory / "gan.weights.h5")
    np.testing.assert_array_equal(other(Z, C), recorded[1])


def test_a_fitted_model_is_read_by_the_library_and_the_commands(fit_results, run_failing_command):
    gan, directory, *_ = fit_results
    run_command("sample", f"--weights={directory}/2.keras", "--num=40", "--output=x.npz")
    np.testing.assert_array_equal(np.load("x.npz")["images"], csagan_tf.load(gan).sample(num=40))
    assert np.load("x.npz")["label_names"].tolist() == ["a", "b", "c"]
    Path("cut.keras").write_bytes((directory / "2.keras").read_bytes()[:999])
    assert "not a valid .keras" in run_failing_command("sample", "--weights=cut.keras")


def test_every_way_to_run_it_gives_the_same_images(fit_results):
    gan, _, recorded, _ = fit_results
    gan.export("exported", verbose=False)
    exported = tf.saved_model.load("exported")
    for images in (
        gan([Z, C]),
        gan(Z, C.argmax(1)),
        gan.predict([Z, C], verbose=0),
        gan.predict_on_batch((Z, C)),
        copy.deepcopy(gan)(Z, C),
        exported.serve(Z, C),
    ):
        np.testing.assert_allclose(images, recorded[1], atol=1e-5)
    assert gan.compute_output_shape([(5, 128), (5, 3)]) == (5, 16, 16, 1)
    assert keras.models.model_from_json(gan.to_json()).config == gan.config
    lines = []
    gan.summary(print_fn=lambda text, **_: lines.append(text))
    assert "discriminator" in "".join(lines)


def test_each_form_of_a_batch_works_after_the_others():
    gan, reference = create_gan(), create_gan()
    for images, labels in ((X, Y), (X[..., None], Y[:, None]), (X, np.eye(3, dtype=int)[Y])):
        gan.fit(images, labels, shuffle=False, verbose=0)
        reference.fit(X, Y, shuffle=False, verbose=0)
    np.testing.assert_allclose(gan(Z, C), reference(Z, C), atol=0.02)


def test_custom_loop_needs_no_calibrate_and_a_frozen_network_stays():
    gan = create_gan()
    gan.discriminator.trainable = False
    before = gan.discriminator.get_weights()
    for _ in range(2):
        assert np.isfinite(gan.train_on_batch(X, Y)).all()
    assert all(map(np.array_equal, before, gan.discriminator.get_weights(), strict=True))
    images = gan.predict([Z, C], verbose=0)
    np.testing.assert_allclose(
        images, create_calibrated_copy(gan, np.eye(3)[[*Y, *Y]])(Z, C), atol=1e-5
    )


def test_traced_call_uses_current_statistics_after_more_training():
    gan = create_gan(g_lr=0.05)
    generate = tf.function(lambda z, condition: gan(z, condition), autograph=False)
    before = generate(Z, C)
    gan.train_step((X, Y))
    np.testing.assert_allclose(generate(Z, C), gan(Z, C), atol=1e-5)
    assert not np.allclose(before, gan(Z, C), atol=1e-2)


@pytest.mark.parametrize("endless", [False, True])
def test_data_stored_class_by_class_gets_its_true_frequencies(monkeypatch, endless):
    monkeypatch.setattr(keras.Model, "fit", lambda *_, **__: None)
    gan, classes = create_gan(balance=0), np.repeat([0, 1, 2], [100, 60, 40])
    data = tf.data.Dataset.from_tensor_slices((X[classes], classes)).batch(2)
    gan.fit(data.repeat(), steps_per_epoch=100) if endless else gan.fit(data)
    np.testing.assert_allclose(gan.generator.scaler.mean, [0.5, 0.3, 0.2])


WEIGHTED = tf.data.Dataset.from_tensors((X, Y, np.ones(16)))


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda gan: gan.fit(X, Y, class_weight={0: 2.0}), "repeat them"),
        (lambda gan: gan.fit(X, Y, sample_weight=np.ones(16)), "repeat them"),
        (lambda gan: gan.fit(WEIGHTED), "repeat them"),
        (lambda gan: gan.train_on_batch(X, Y, np.ones(16)), "repeat them"),
        (lambda gan: gan.compile("adam"), "two optimizers"),
        (lambda gan: gan.compile(loss="mse"), "two losses"),
        (lambda gan: gan.compile(metrics=["mae"]), "csagan_tf.evaluate"),
        (lambda gan: gan.fit(X, Y, callbacks=[keras.callbacks.ReduceLROnPlateau()]), "lr_decay"),
        (lambda gan: gan.fit(X, np.arange(16) // 15), "balance=0"),
        (lambda gan: create_gan(anchor_weight=1).train_step((X, Y)), r"gan.adapt\(x, y\)"),
        (lambda gan: gan.fit(X), "`y` is required"),
        (lambda gan: gan.fit(X, Y[1:]), "16 images and 15 labels"),
        (lambda gan: gan.fit(X[:, 1:], Y), "must have shape"),
        (lambda gan: gan.fit(X, 2 * np.eye(3)[Y] - 1), "Write -1 as 0"),
        (lambda gan: gan.fit(iter([(X, Y)])), "read once before training"),
        (lambda gan: gan(X, Y), "`z` must have shape"),
        (lambda gan: gan.add_loss(1.0), "no single loss"),
        (lambda gan: gan.compute_loss(X), "no single loss"),
        (lambda gan: gan.quantize("int8"), "convolutions"),
        (lambda gan: gan.save("gan.h5"), "Save a .keras"),
    ],
)
def test_unsupported_calls_raise_the_reason(fit_results, call, reason):
    with pytest.raises(UserError, match=reason):
        call(fit_results[0])
    assert fit_results[0].step.numpy() == 4
