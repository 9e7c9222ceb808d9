import dataclasses
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import csagan_tf
from csagan_tf.config import Config, Geometry
from csagan_tf.data.config import Preprocessing
from csagan_tf.errors import UserError
from csagan_tf.inference import loading, user_images
from csagan_tf.inference.sampler import Sampler
from csagan_tf.labels import Labels
from csagan_tf.runs.weights_file import ExportedSnapshot
from csagan_tf.snapshot import Snapshot
from tests.support import prepare_dataset, run_command

FAIL_ON_WARNING = pytest.mark.filterwarnings(
    "error::csagan_tf.inference.user_images.OutOfDistributionWarning"
)
REGIONS = np.s_[4:10, 4:10], np.s_[4:10, 22:28], np.s_[22:28, 13:19]


class FakeGenerator:
    """A generator with a known answer: z sets the background, and each label brightens a square."""

    geometry = Geometry(32, 1, 3)

    def __call__(self, z, condition, training):
        ramp, masks = np.linspace(-1, 1, 32, dtype="f"), np.zeros((3, 32, 32), "f")
        for spot, region in zip(masks, REGIONS, strict=True):
            spot[region] = 0.8
        gradients = 0.1 * np.stack(np.broadcast_arrays(ramp, ramp[:, None], np.float32(1)))
        image = tf.tensordot(z[:, :3], gradients, 1) + tf.tensordot(condition, masks, 1) - 0.3
        return image[..., None]


def create_fake_model(rows):
    labels = Labels(("a", "b", "c"), np.uint8(rows), np.full(len(rows), 10))
    model = csagan_tf.Model(Snapshot(Config(), FakeGenerator.geometry, labels, {}, 0))
    model.sampler = Sampler(FakeGenerator(), labels)
    return model


def generate_noisy_image(model, labels):
    """Return a generated image plus noise that the generator can't produce."""
    generated = model.generate(np.full((1, 128), 0.8), [labels])[0]
    return generated + np.random.default_rng(0).integers(0, 9, generated.shape, np.uint8)


@FAIL_ON_WARNING
def test_attribute_edit_leaves_other_pixels_unchanged():
    model = create_fake_model([[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1], [0, 0, 0]])
    image = generate_noisy_image(model, [1, 0, 0])
    projection = model.get_editor().analyze_image(image, np.full(3, -1, np.int32))
    np.testing.assert_allclose(projection.labels, [1, 0, 0], atol=0.1)
    for target, spot, sign in (("b", REGIONS[1], 1), ("a=0", REGIONS[0], -1)):
        change = model.edit(image, target).data.astype(int) - image
        assert (sign * change[spot] > 50).all()
        change[tuple(slice(part.start - 4, part.stop + 4) for part in spot)] = 0
        assert not change.any()
    np.testing.assert_array_equal(model.edit(image, "b", strength=0).data, image)
    with pytest.warns(user_images.OutOfDistributionWarning, match="unlike the training data"):
        model.edit(np.random.default_rng(0).integers(0, 256, (50, 40), np.uint8), "b")


@FAIL_ON_WARNING
def test_class_edit_replaces_the_class():
    model = create_fake_model(np.eye(3))
    image, expected = generate_noisy_image(model, [1, 0, 0]), generate_noisy_image(model, [0, 0, 1])
    for target in ("c", "a=0,b=0"):
        assert np.abs(model.edit(image, target).data.astype(int) - expected).max() < 16


@FAIL_ON_WARNING
def test_edit_of_a_negative_is_the_negative_of_the_edit():
    model = create_fake_model(np.eye(3))
    image = generate_noisy_image(model, [1, 0, 0])
    positive, negative = (model.edit(each, "c").data.astype(int) for each in (image, 255 - image))
    assert np.abs(255 - negative - positive).max() <= 1 < np.abs(positive - image).max()


@pytest.mark.filterwarnings("ignore::csagan_tf.inference.user_images.OutOfDistributionWarning")
def test_edit_command_never_overwrites_its_input(trained_run, shapes_dir, run_failing_command):
    flags = ["edit", f"--run_dir={trained_run}", "--to_condition=blue"]
    run_command(*flags, f"--image={shapes_dir}/images/00.png")
    before = Path("edited.png").read_bytes()
    assert Image.open("edited.png").size == (16, 16)
    assert "an input of this call" in run_failing_command(*flags, "--image=./edited.png")
    with pytest.raises(UserError, match="an input of this call"):
        create_fake_model(np.eye(3)).edit("edited.png", "a").save("edited.png")
    assert Path("edited.png").read_bytes() == before
    assert "needs a file as --image" in run_failing_command(*flags)
    assert "--to_condition" in run_failing_command(*flags[:2], "--image=edited.png")
    assert "Can't read --image=gone.jpg" in run_failing_command(*flags, "--image=gone.jpg")
    assert "must end in .png" in run_failing_command(*flags, "--image=edited.png", "--output=x.jpg")


def test_image_is_preprocessed_as_in_training(trained_run):
    pixels, exif = (
        np.random.default_rng(0).integers(0, 256, (218, 178, 3), np.uint8),
        Image.Exif(),
    )
    exif[0x0112] = 6
    Path("data").mkdir()
    Image.fromarray(pixels).save("data/x.png", exif=exif)
    model, expected = csagan_tf.load(trained_run), prepare_dataset("data", image_size=16).images[0]
    for image in ("data/x.png", Image.open("data/x.png"), np.rot90(pixels, -1)):
        np.testing.assert_array_equal(model.preprocess_image(image), expected)
    with pytest.raises(UserError, match="must be uint8"):
        model.preprocess_image(pixels / 255)

    snapshot = loading.load_snapshot(trained_run, "latest")[0]
    fields = (getattr(snapshot, field.name) for field in dataclasses.fields(snapshot))
    face_model = csagan_tf.Model(ExportedSnapshot(*fields, Preprocessing(face=True)))
    np.testing.assert_array_equal(
        face_model.preprocess_image(pixels), model.preprocess_image(pixels[57:185, 25:153])
    )
    np.testing.assert_array_equal(
        face_model.preprocess_image(pixels[1:]), model.preprocess_image(pixels[1:])
    )
