"""Files that released versions wrote open, generate the same images, and train on."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import csagan_tf
from csagan_tf import migrations
from csagan_tf.config import Config, Geometry
from csagan_tf.errors import UserError
from csagan_tf.models import GAN
from csagan_tf.presets import configure
from csagan_tf.runs import checkpoints, run_directory, settings_file
from csagan_tf.runs.run_directory import Run
from csagan_tf.training.logs import monitor
from tests.support import ROOT, run_command

FIXTURES = ROOT / "tests/fixtures"
FORMATS = range(1, run_directory.FORMAT + 1)


def assert_stored_samples(source, directory, tolerance):
    images = csagan_tf.load(source).sample("3", num=4, seed=1)
    assert (
        np.abs(images.astype(int) - np.load(directory / "samples.npz")["images"]).max() <= tolerance
    )


@pytest.mark.parametrize("format", FORMATS)
def test_settings_truncated_at_any_line_are_rejected(format):
    run = shutil.copytree(FIXTURES / f"format_{format}/run", Path("run"))
    lines = (run / "config.flags").read_bytes().splitlines(True)
    for count, line in enumerate(lines):
        for remainder in (b"", line[:-1]):
            (run / "config.flags").write_bytes(b"".join(lines[:count]) + remainder)
            with pytest.raises(UserError, match="truncated"):
                Run.open(run)


@pytest.mark.parametrize("format", FORMATS)
def test_stored_run_samples_as_before_and_resumes_from_its_own_flagfile(monkeypatch, format):
    monkeypatch.setattr(monitor, "EXAMPLE_COUNT", 16)
    stored = shutil.copytree(FIXTURES / f"format_{format}", Path("stored"))
    assert_stored_samples(stored / "run", stored, 1)
    before = Run.open(stored / "run")
    run_command(f"--run_dir={stored}/run", f"--flagfile={stored}/run/config.flags", "--steps=21")
    assert checkpoints.load_state(stored / "run")["g_optimizer/updates"] == 21
    assert json.loads((stored / "run/run.json").read_text())["format"] == run_directory.FORMAT
    after = Run.open(stored / "run")
    assert (after.data, vars(after.config)) == (before.data, vars(before.config) | dict(steps=21))


@pytest.mark.parametrize("format", [2, 5, 6])
def test_stored_weights_file_samples_as_before(format):
    directory = FIXTURES / f"format_{format}"
    assert_stored_samples(directory / "model.safetensors", directory, 2)


def test_stored_keras_files_generate_the_same_images():
    directory, geometry = FIXTURES / "keras_0.2.0", Geometry(16, 1, 3)
    settings = dict(width=2, residual=True, modulate=True, smooth=True, anchor_weight=1)
    rebuilt = GAN(configure(geometry, num_images=16, preset="fast", **settings), geometry)
    rebuilt.load_weights(directory / "gan.weights.h5")
    expected = np.load(directory / "samples.npz")
    for gan in (keras.saving.load_model(directory / "gan.keras"), rebuilt):
        np.testing.assert_allclose(
            gan(expected["z"], expected["labels"]), expected["images"], atol=1e-5
        )
        assert gan.step.numpy() == 4 and gan.switches.frequencies.numpy().all()


def test_migration_keeps_each_terms_effective_weight_and_drops_the_partial_critic():
    stored = settings_file.read_settings(FIXTURES / "format_5/run/config.flags")
    stored = {name: stored[name] for name in list(stored)[list(stored).index("preset") :]}
    stored |= dict(pixel_weight="0.5", critic_weight="3", aux_weight="0.2", switch_weight="2")
    stored |= dict(encoder_weight="1", critic_share="0.5", critic_start="99", d_share="0.25")
    config = Config(**migrations.migrate_settings(stored, 5))
    assert (config.aux_weight, config.g_aux_weight, config.switch_weight) == (0.2, 0.1, 1)
    assert (config.critic_aux_weight, config.critic_switch_weight) == (pytest.approx(0.6), 6)
    assert config.d_width_ratio == 0.25
