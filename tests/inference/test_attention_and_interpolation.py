import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import csagan_tf
from csagan_tf.config import Config, Geometry
from csagan_tf.inference import attention, interpolation
from csagan_tf.labels import Labels
from csagan_tf.models import Generator
from csagan_tf.utils import tables
from tests.inference.untrained import create_untrained_model
from tests.support import prepare_dataset, run_command


@pytest.mark.parametrize("pool", [False, True])
def test_attention_map_reproduces_the_layer_output(pool):
    generator = Generator(
        Config(width=8, g_attention=(16,), attention_pool=pool), Geometry("28x44", 1, 0)
    )
    layer, z, no_labels = (
        generator.get_layer("attention16"),
        tf.random.stateless_normal([1, 128], [0, 0]),
        tf.zeros([1, 0]),
    )
    layer.gamma.assign(1.0)
    layer.kernels[0].assign(300 * layer.kernels[0])
    [maps] = attention.compute_attention_maps(generator, z, no_labels, [(5, 20)])
    x = generator.compute_activations(z, no_labels)["attention16"]
    before, after = x[0].numpy(), layer(x)[0].numpy()
    values = before @ layer.kernels[2].numpy()
    values = values.reshape(12, 2, 8, 2, -1).max((1, 3)) if pool else values
    np.testing.assert_allclose(
        np.tensordot(maps.weights[0], values), (after - before)[11, 3], atol=1e-6
    )
    assert maps.pixel_weights[0, 20, 5] == maps.weights[(0, 5, 1) if pool else (0, 11, 3)]


def test_attention_command_renders_generator_and_discriminator_maps(
    trained_run, shapes_dir, run_failing_command
):
    run_command("attention", f"--run_dir={trained_run}", "--points=1,2;15,15")
    generated = np.asarray(Image.open("attention.png"))
    run_command(
        "attention",
        f"--run_dir={trained_run}",
        "--points=1,2;15,15",
        f"--image={shapes_dir}/images/00.png",
    )
    assert not np.array_equal(
        generated[-100:, -100:], np.asarray(Image.open("attention.png"))[-100:, -100:]
    )
    assert "from 0 to 15" in run_failing_command(
        "attention", f"--run_dir={trained_run}", "--points=16,0"
    )
    assert "Can't read" in run_failing_command(
        "attention", f"--run_dir={trained_run}", f"--image={shapes_dir}/labels.csv"
    )


@given(st.integers(0, 99), st.floats(0, 1))
def test_slerp_preserves_the_norm_at_constant_angular_speed(seed, fraction):
    a, b = (x / np.linalg.norm(x) for x in np.random.default_rng(seed).normal(size=(2, 16)))
    between = interpolation.apply_slerp(a, b, fraction)
    assert np.linalg.norm(between) == pytest.approx(1)
    assert a @ between == pytest.approx(np.cos(fraction * np.arccos(a @ b)))
    np.testing.assert_allclose(interpolation.apply_slerp(a, a, fraction), a)


@given(st.integers(0, 99), st.integers(3, 6))
def test_loop_is_closed_and_has_constant_angular_speed(seed, count):
    z = np.random.default_rng(seed).normal(size=(count, 2, 4))  # Few dimensions: unequal segments.
    z = np.concatenate([z, z[:1]]) / np.linalg.norm(np.concatenate([z, z[:1]]), axis=2)[..., None]
    path = np.stack(
        [x for x, _ in interpolation.interpolate_keyframes(z, z, np.linspace(0, 1, 301))]
    )
    np.testing.assert_allclose(path[[0, -1]], z[[0, 0]], atol=1e-4)
    step_angles, segment_angles = (
        np.arccos((x[1:] * x[:-1]).sum(2).clip(-1, 1)) for x in (path, z)
    )
    assert (
        np.isclose(step_angles, segment_angles.sum(0) / 300, rtol=1e-3).sum(0) > 300 - count
    ).all()


def test_interpolation_changes_only_the_specified_labels(trained_run):
    model = csagan_tf.load(trained_run)
    (z, to_z), (rows, to_rows) = interpolation.sample_keyframes(
        model.sampler, ("Is_Big=0", "Is_Big"), (0, 0), 20, 1.0
    )
    np.testing.assert_array_equal(z, to_z)
    assert (to_rows - rows == [0, 0, 0, 1]).all()
    frames = model.interpolate("Is_Big=0", "Is_Big", num=20, frames=3).data.astype(int)
    assert np.abs(frames[0] - model.sample("Is_Big=0", 20)).max() <= 1
    assert np.abs(frames[2] - model.generate(z, to_rows)).max() <= 1
    for to_seed, frame_count in ((1, 12), ((2, 3), 7)):  # An open path also plays backward.
        path = model.interpolate(to_seed=to_seed, frames=7, animated=True).save("walk.gif")
        assert Image.open(path).n_frames == frame_count


@pytest.mark.parametrize("names", [("cat", "dog"), ("=1+1", "@$x$")])
def test_balanced_directory_round_trips_and_escapes_formulas(names):
    model = create_untrained_model(Labels(names, np.eye(2, dtype=np.uint8), np.array([1, 1])))
    model.write_samples("out/", balanced=True, num=7)
    for data in [
        prepare_dataset("out", labels="out/labels.csv"),
        *([prepare_dataset("out")] if "cat" in names else []),
    ]:
        assert data.labels.names == names
        assert data.labels.totals.tolist() == [4, 3]
    assert tables.escape_formula("=1+1") == "'=1+1"
