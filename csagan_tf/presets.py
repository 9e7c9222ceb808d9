"""The presets and the named models, as literal tables. Resolving one reads no file."""

import math
from typing import Any, NamedTuple

from csagan_tf.bundled_models import BASE_NAME
from csagan_tf.config import INHERITED_SETTINGS, UNSUPPORTED_SETTINGS, Config, Geometry
from csagan_tf.errors import UserError, format_option
from csagan_tf.settings import Overrides, split_overrides

type Values = dict[str, Any]  # Fields of `Config` that differ from the paper's.

# fmt: off
FAST: Values = dict(
    conditioning="cbn", standardize_labels=True, g_attention=(16,), d_attention=(8,),
    attention_pool=True, l1_weight=0, aux_weight=1, g_aux_weight=1, switch_weight=2, steps=30_000,
    g_lr=1e-3, d_lr=1e-3, beta1=0, beta2=0.99, lr_decay=1, lr_hold=15_000,
)
TINY_FEW: Values = dict(width=32, batch_size=32, balance=0.7, augment=0.8, critic_size=48)
TINY_MANY: Values = TINY_FEW | dict(
    augment=0, smooth=True, label_length=2, aux_weight=0.5, g_aux_weight=0.5,
    g_lr=2e-3, d_lr=2e-3, lr_hold=1500,
)
PHOTOS: Values = dict(
    width=32, batch_size=8, smooth=True, residual=True, modulate=True, headroom=0.1,
    d_width_ratio=0.5, pixel_weight=0.5, g_aux_weight=0.5, switch_weight=1, critic_weight=1,
    anchor_weight=20, augment=0.8, gentle=1,
)
BASE: Values = PHOTOS | dict(
    init_from=BASE_NAME, latent_map=True, freeze_norm=True, anchor_weight=0, encoder_weight=5,
    critic_aux_weight=1, critic_switch_weight=2, ema_rampup=0.2,
)
SMALL_BASE: Values = BASE | dict(critic_size=96, g_lr=1.6e-3, d_lr=4e-4, lr_hold=1000)
LARGE_BASE: Values = BASE | dict(
    g_max_channels=256, pixel_weight=0, saturation_weight=10, spectrum_weight=5, lr_hold=2000,
)
# Without the projected discriminator: `PLAIN` for many images, and these changes to `PHOTOS`.
PLAIN: Values = dict(width=32, batch_size=16, lr_hold=2500)
UNPROJECTED: Values = dict(
    critic_weight=0, d_width_ratio=1, pixel_weight=1, g_aux_weight=1, switch_weight=2, gentle=0,
)
# fmt: on


class Row(NamedTuple):
    max_size: int  # Of the shorter side.
    max_images: float
    values: Values
    gpu_values: Values  # A CPU gains from more steps of fewer images, which leave a GPU idle.


MANY_IMAGES = 5000
# `fast` takes the first row that fits the data and the user's settings.
FAST_ROWS = dict(
    tiny_few=Row(47, MANY_IMAGES - 1, TINY_FEW, dict(width=64)),
    tiny_many=Row(47, math.inf, TINY_MANY, dict(width=64, batch_size=64)),
    base_64=Row(64, 9999, SMALL_BASE, dict(batch_size=32)),
    base_128=Row(128, 9999, LARGE_BASE | dict(width=16), dict(batch_size=32)),
    base_256=Row(256, 9999, LARGE_BASE | dict(width=8), dict(batch_size=16)),
    photos_64=Row(64, math.inf, PHOTOS | dict(critic_size=96), dict(width=64, batch_size=64)),
    photos_256=Row(256, math.inf, PHOTOS | dict(width=16), dict(width=32, batch_size=32)),
    plain_64=Row(64, math.inf, PLAIN, dict(width=64, batch_size=64)),
    plain_256=Row(256, math.inf, PLAIN | dict(width=16), dict(width=32, batch_size=32)),
)
FAST_DATASETS: dict[str, Values] = dict(
    mnist=dict(steps=1500), mnist_small=dict(steps=1500), celeba=dict(mirror=True)
)

MNIST_EPOCHS = 30
MAX_CONCAT_LABELS = 10  # More constant channels beside the image hide its fine detail.
BASELINE: Values = dict(g_attention=(), d_attention=(), lr_decay=1, l1_weight=0)
DCGAN: Values = BASELINE | dict(generator="plain", discriminator="plain")
# The last three take their settings from their own papers, and only `COMMON` from a preset.
MODELS: dict[str, Values] = dict(
    csagan={},
    sagan=dict(conditional=False, l1_weight=0, aux_weight=0),
    # Mirza and Osindero (2014) divide the learning rate by 1.00004 each step.
    cgan=BASELINE
    | dict(generator="dense", discriminator="dense", loss="logistic", optimizer="sgd")
    | dict(g_lr=0.1, d_lr=0.1, beta1=0.5, lr_decay=1 / 1.00004, epoch_steps=1),
    # Radford, Metz and Chintala (2016).
    dcgan=DCGAN | dict(loss="logistic", g_lr=2e-4, d_lr=2e-4, beta1=0.5, beta2=0.999),
    # Arjovsky, Chintala and Bottou (2017).
    wgan=DCGAN
    | dict(loss="wasserstein", optimizer="rmsprop", g_lr=5e-5, d_lr=5e-5, beta2=0.99)
    | dict(d_steps_per_g_step=5, weight_clip=0.01),
)
REQUIRED_SETTINGS = dict(g_aux_weight="aux_weight", critic_aux_weight="critic_weight")
COMMON = ("preset_row", "width", "batch_size", "steps", "epoch_steps", "augment", "mirror")


def get_default_preset(dataset: str) -> str:
    return "paper" if dataset in ("celeba", "mnist") else "fast"


def configure(
    geometry: Geometry,
    num_images: int | None = None,
    dataset: str = "",
    gpu: bool = False,
    **settings: Any,
) -> Config:
    """Return a preset's settings for this data and device. `settings`, fields of `Config`, win."""
    return resolve_config(split_overrides(settings, Config)[0], geometry, num_images, dataset, gpu)


def resolve_config(
    overrides: Overrides[Config],
    geometry: Geometry,
    num_images: int | None,
    dataset: str,
    gpu: bool,
    parent_has_encoder: bool = False,
) -> Config:
    """Complete `overrides` from the model's name first, and then from the preset."""
    model = overrides.get("model", "csagan")
    explicit = MODELS[model] | overrides.values
    preset = explicit.get("preset", get_default_preset(dataset))
    if preset == "fast":
        name = _select_row(explicit, geometry, num_images or math.inf, parent_has_encoder)
        row = FAST_ROWS[name]
        values: Values = FAST | row.values | (row.gpu_values if gpu else {}) | dict(preset_row=name)
        values |= FAST_DATASETS.get(dataset, {}) | (
            UNPROJECTED if explicit.get("critic_weight") == 0 and "gentle" in values else {}
        )
        values |= dict(g_attention=(8,)) if geometry.stage_count < 3 else {}
        if geometry.has_alpha and values.get("pixel_weight") == 0:  # The backbone sees no alpha.
            values["pixel_weight"] = PHOTOS["pixel_weight"]
    elif name := overrides.get("preset_row"):
        raise UserError(
            f"{format_option('preset_row', name)} needs {format_option('preset', 'fast')}."
        )
    else:
        values = _get_paper_values(geometry, num_images, dataset, explicit)
    if "generator" in MODELS[model]:
        values = {name: values[name] for name in COMMON if name in values}
    values |= MODELS[model]
    if model == "cgan":  # Its learning rate is for MNIST, and diverges on larger images.
        ratio = min(32**2 / math.prod(geometry.shape), 1)
        values |= {name: values[name] * ratio for name in ("g_lr", "d_lr")}
    if not explicit.get("conditional", True):  # It would generate the oversampled mix of classes.
        values |= dict(switch_weight=0, balance=0)
    for (network, kind), disabled in UNSUPPORTED_SETTINGS.items():
        values |= disabled if explicit.get(network) == kind else {}
    if "aux_weight" in explicit:  # It is the default of the other terms on the labels.
        names = ["g_aux_weight", *values.keys() & {"critic_aux_weight"}]
        values |= dict.fromkeys(names, explicit["aux_weight"])
    if "switch_weight" in explicit and "critic_switch_weight" in values:
        values["critic_switch_weight"] = explicit["switch_weight"]
    config = overrides.apply_to(**values, preset=preset)
    for name, required in REQUIRED_SETTINGS.items():
        if overrides.get(name) and not getattr(config, required):
            raise UserError(
                f"{format_option(name, overrides.get(name))} has no effect with "
                f"{format_option(required, 0)}. Set that above 0."
            )
    if geometry.has_alpha and not config.trains_discriminator:
        raise UserError(
            f"Only the discriminator on pixels reads alpha, and {format_option('pixel_weight', 0)} "
            f"leaves it out. Set it above 0, or give {format_option('background', 'auto')}."
        )
    geometry.check_attention("g_attention", config.g_attention)
    geometry.check_attention("d_attention", config.d_attention)
    return config


def _get_paper_values(
    geometry: Geometry, num_images: int | None, dataset: str, explicit: Values
) -> Values:
    # The generator attends after its last two stages, up to 32x32, where maps stay affordable.
    values: Values = dict(g_attention=geometry.resolutions[:4][-2:])
    if geometry.num_labels > MAX_CONCAT_LABELS:
        values |= dict(conditioning="deep")
    if dataset in ("mnist", "mnist_small") and num_images:
        epoch_steps = math.ceil(num_images / explicit.get("batch_size", Config.batch_size))
        values |= dict(epoch_steps=epoch_steps, steps=MNIST_EPOCHS * epoch_steps)
    return values


def _select_row(
    explicit: Values, geometry: Geometry, num_images: float, parent_has_encoder: bool
) -> str:
    if name := explicit.get("preset_row"):
        if name not in FAST_ROWS:
            raise UserError(
                f"{format_option('preset_row', name)} must be one of {', '.join(FAST_ROWS)}."
            )
        return name
    is_baseline = "generator" in MODELS[explicit.get("model", "csagan")]
    is_projected = explicit.get("critic_weight", not is_baseline)
    # A parent with a latent encoder is fine-tuned as the base is, on any data.
    parent_has_encoder |= explicit.get("init_from") == BASE_NAME

    def is_eligible(row: Row) -> bool:
        if "encoder_weight" not in row.values:
            is_plain = not is_projected and num_images >= MANY_IMAGES
            return num_images <= row.max_images and not (is_plain and "critic_weight" in row.values)
        if not is_projected or parent_has_encoder or "init_from" in explicit:
            return bool(is_projected and parent_has_encoder)
        base = vars(Config()) | FAST | row.values
        fixed = explicit.keys() & {*INHERITED_SETTINGS, "backbone_padding"}
        is_compatible = all(explicit[name] == base[name] for name in fixed)
        # On grey line art, the base does worse than random weights.
        return is_compatible and num_images <= row.max_images and geometry.channels > 1

    rows, side = FAST_ROWS.items(), geometry.shorter_side
    return next(name for name, row in rows if side <= row.max_size and is_eligible(row))
