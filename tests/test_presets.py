import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf import presets
from csagan_tf.config import Config, Geometry
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError
from csagan_tf.models.optimizer import compute_lr_multiplier
from csagan_tf.pretrained import hub
from csagan_tf.settings import split_overrides
from csagan_tf.training import inheritance, run_setup


def configure_fast(size, count, gpu=False, channels=3, **settings):
    return presets.configure(Geometry(size, channels, 5), count, "photos", gpu, **settings)


@pytest.mark.parametrize(
    ("size", "count", "settings", "expected"),
    [
        (16, 4999, {}, "tiny_few"),
        (47, 5000, {}, "tiny_many"),
        (32, 500, dict(init_from="photos"), "tiny_few"),
        (48, 9999, {}, "base_64"),
        (64, 500, dict(model="sagan", batch_size=4, width=32), "base_64"),
        (65, 500, {}, "base_128"),
        (256, 500, {}, "base_256"),
        (64, 50_000, dict(init_from="photos", channels=1), "base_64"),
        (64, 10_000, {}, "photos_64"),
        (64, None, {}, "photos_64"),
        (64, 500, dict(channels=1), "photos_64"),
        (64, 500, dict(init_from="none"), "photos_64"),
        (64, 500, dict(width=20), "photos_64"),
        (64, 500, dict(attention="a>B"), "photos_64"),
        (64, 500, dict(critic_weight=0), "photos_64"),
        (128, 500, dict(model="dcgan"), "photos_256"),
        (64, 5000, dict(critic_weight=0), "plain_64"),
        (128, 5000, dict(model="dcgan"), "plain_256"),
        (64, 500, dict(preset_row="plain_64"), "plain_64"),
    ],
)
def test_fast_selects_its_row(size, count, settings, expected):
    assert configure_fast(size, count, **settings).preset_row == expected


@given(
    st.integers(16, 256),
    st.integers(2, 100_000),
    st.booleans(),
    st.sampled_from(list(presets.MODELS)),
    st.sampled_from([{}, dict(critic_weight=0), dict(aux_weight=0), dict(discriminator="dense")]),
)
def test_every_request_resolves_and_its_settings_win(size, count, gpu, model, settings):
    config = configure_fast(size, count, gpu, model=model, **settings)
    assert vars(config).items() >= (presets.MODELS[model] | settings).items() or model == "cgan"
    assert config.encoder_weight == 0 or config.init_from == "photos"
    assert config.warp == 0


@pytest.mark.parametrize("size", [48, 64, 100, 128, 256])
def test_base_rows_have_the_architecture_of_the_bundled_base(size):
    expected = inheritance.get_architecture(
        inheritance.open_parent("photos")[0], Geometry(size, 3, 5)
    )
    assert vars(configure_fast(size, 500)).items() >= expected.items()


@pytest.mark.parametrize(("size", "labels"), [(16, np.eye(2)[[0] * 11 + [1]]), (64, np.tri(12, 2))])
@pytest.mark.parametrize("gpus", [[], ["GPU:0"]])
def test_train_and_configure_resolve_the_same_settings(monkeypatch, tmp_path, size, labels, gpus):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr(hub.Weights, "load_arrays", lambda *_: {})
    images = np.random.default_rng(0).integers(0, 256, (12, size, size, 3), np.uint8)
    np.savez("a.npz", images=images, labels=labels.astype(int))
    overrides = split_overrides(dict(dataset="a.npz"), DataConfig, Config)
    run, _ = run_setup.create_run(tmp_path / "run", *overrides)
    assert run.config == presets.configure(Geometry(size, 3, 2), 12, gpu=bool(gpus))
    assert (run.config.width, run.config.batch_size) == (
        [(32, 32), (64, 32)] if size == 16 else [(32, 8), (32, 32)]
    )[len(gpus)]


@pytest.mark.parametrize("settings", [dict(critic_weight=0), dict(model="dcgan")])
def test_without_the_projected_discriminator_only_few_images_are_augmented(settings):
    many, few = configure_fast(64, 10_000, **settings), configure_fast(64, 500, **settings)
    assert (many.augment, many.batch_size, many.anchor_weight, many.residual) == (0, 16, 0, False)
    assert (few.augment, few.gentle, few.d_width_ratio, few.pixel_weight) == (0.8, 0, 1, 1)


def test_only_a_conditional_model_of_tiny_images_oversamples_small_classes():
    assert configure_fast(32, 500).balance > 0 == configure_fast(64, 500).balance
    assert configure_fast(32, 500, model="sagan").balance == 0
    assert configure_fast(32, 500, conditional=False).balance == 0


def test_aux_weight_and_switch_weight_are_the_defaults_of_the_other_label_terms():
    assert configure_fast(64, 500, preset="paper", aux_weight=0.3).g_aux_weight == 0.3
    with pytest.raises(UserError, match="no effect with aux_weight=0"):
        configure_fast(64, 500, preset="paper", g_aux_weight=1)
    config = configure_fast(64, 500, aux_weight=3, switch_weight=0, g_aux_weight=2)
    assert (config.critic_aux_weight, config.critic_switch_weight, config.g_aux_weight) == (3, 0, 2)


def test_paper_preset_gives_many_labels_to_the_last_stage():
    configs = [presets.configure(Geometry(32, 3, k), preset="paper") for k in (10, 11, 40)]
    assert [config.conditioning for config in configs] == ["concat", "deep", "deep"]


def test_networks_and_loss_are_independent_settings():
    config = configure_fast(32, 10_000, generator="dense", discriminator="plain", loss="logistic")
    assert (config.g_attention, config.d_attention, config.smooth) == ((), (), False)
    assert configure_fast(32, 10_000, model="dcgan", discriminator="spectral").generator == "plain"
    with pytest.raises(UserError, match="dense generator takes no `g_attention`"):
        configure_fast(32, 10_000, generator="dense", g_attention=8)


@pytest.mark.parametrize("row", presets.FAST_ROWS)
def test_learning_rate_decays_before_a_default_run_ends(row):
    config = configure_fast(64, 500, preset_row=row)
    assert float(compute_lr_multiplier(config, tf.constant(config.steps))) < 0.75


def test_gpu_changes_neither_a_given_batch_size_nor_the_paper_preset():
    assert configure_fast(64, 5000, True, batch_size=8).batch_size == 8
    assert configure_fast(64, 5000, True, preset="paper") == configure_fast(
        64, 5000, preset="paper"
    )


def test_each_group_holds_only_its_own_settings():
    groups = [vars(Config(width=3).get_group(group)) for group in Config.__bases__]
    names = [name for group in groups for name in group]
    assert len(names) == len(set(names)) == len(dataclasses.fields(Config)) - 8
    assert [group["width"] for group in groups if "width" in group] == [3]
