"""The model settings of every stored file, brought up to date: runs, weights and `.keras` files."""

from collections.abc import Mapping, Sequence
from typing import Any

SETTINGS_VERSION = 6  # Equal to the run format that last changed a model setting.
# For each version, the settings that it added, with the values that earlier versions implied.
# fmt: off
ADDED_SETTINGS: dict[int, dict[str, Any]] = {
    2: dict(
        label_length=0.0, smooth=False, residual=False, modulate=False, headroom=0.0, d_share=1.0,
        lr_hold=0, anchor_weight=0.0, critic_weight=0.0, critic_size=128, pixel_weight=1.0,
    ),
    3: dict(switch_weight=0.0, critic_share=1.0, critic_start=0, balance=0.0, warp=0.0),
    4: dict(gentle=0.0),
    5: dict(
        backbone_padding="same", latent_map=False, freeze_norm=False, g_max_channels=0,
        encoder_weight=0.0, encoder_noise=0.5,
    ),
    6: dict(
        attention="self_attention", r1_weight=0.0, gp_weight=0.0, spectrum_weight=0.0,
        saturation_weight=0.0, preset_row="", alpha_margin=0.05,
    ),
}
V6_NAMES = dict(
    average_span="ema_rampup", g_every="d_steps_per_g_step", d_share="d_width_ratio",
    standardize="standardize_labels",
)
# fmt: on
V6_REMOVED = ("critic_share", "critic_start")


def migrate_settings(stored: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Return `stored`, values or their text, as `Config` takes them today.

    Raises `KeyError` if `stored` lacks a setting that its `version` had.
    """
    settings = dict(stored)
    for added_version, added in ADDED_SETTINGS.items():
        settings = added | settings if version < added_version else settings
    if version < 6:
        settings = {V6_NAMES.get(k, k): v for k, v in settings.items() if k not in V6_REMOVED}
        # Each discriminator's weight also scaled the generator's terms on its classifier.
        names = ("pixel", "critic", "aux", "switch", "encoder")
        pixel, critic, aux, switch, encoder = (float(settings[f"{n}_weight"]) for n in names)
        critic *= bool(encoder)
        settings |= dict(g_aux_weight=pixel * aux, switch_weight=pixel * switch)
        settings |= dict(critic_aux_weight=critic * aux, critic_switch_weight=critic * switch)
    return settings


def infer_label_groups(names: Sequence[str]) -> list[str]:
    """Return the groups that models up to version 4 were trained with: the text before `=`."""
    return [name.partition("=")[0] if "=" in name else "" for name in names]
