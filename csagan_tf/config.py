"""Every setting of a run, validated and frozen. Each is a keyword and a flag of `train`.

The defaults are the paper's. A preset in `presets.py` may change them.
"""

import dataclasses
import math
from typing import Any

from csagan_tf.errors import UserError, format_option
from csagan_tf.image_size import ImageSize, parse_size, validate_size
from csagan_tf.settings import Settings, define_component, define_setting
from csagan_tf.utils.transparency import RGBA_CHANNELS

LATENT_DIM = 128
MAX_ATTENTION_RESOLUTION = 64  # One 64x64 map holds 16 million weights.
NETWORKS = ("spectral", "plain", "dense")
PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")
# The settings that a network doesn't implement, each with the value that disables it.
UNSUPPORTED_SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("generator", "dense"): dict(g_attention=(), headroom=0.0)
    | dict.fromkeys(("smooth", "residual", "modulate", "latent_map"), False),
    ("discriminator", "dense"): dict(d_attention=(), aux_weight=0.0, switch_weight=0.0),
    ("discriminator", "plain"): dict(d_attention=()),
}
# The settings that determine a model's weights, which a run takes from its `init_from`.
INHERITED_SETTINGS = """generator discriminator attention conditioning smooth residual modulate
latent_map headroom label_length width g_max_channels d_width_ratio g_attention d_attention
attention_pool""".split()  # noqa: SIM905


@dataclasses.dataclass(frozen=True, kw_only=True)
class ArchitectureConfig(Settings):
    """The networks. G is the generator, and D the discriminator."""

    generator: str = define_component("The paper's G, DCGAN's or CGAN's.", NETWORKS)
    discriminator: str = define_component("The paper's D, DCGAN's or CGAN's.", NETWORKS)
    attention: str = define_component("The attention layer of both.", ("self_attention",))
    conditional: bool = define_setting(True, "Give the labels to the networks. sagan doesn't.")
    conditioning: str = define_setting(
        "concat",
        "The condition joins z, and also: the image (concat); the input of D's last stage (deep); "
        "or conditional batch norms and a projection in D (cbn).",
        choices=("concat", "deep", "cbn"),
    )
    standardize_labels: bool = define_setting(False, "Give each label mean 0 and variance 1.")
    label_length: float = define_setting(0.0, "Limit G's standardised labels to this norm.", 0)
    smooth: bool = define_setting(False, "Start as nearest upsampling; learn fine patterns slowly.")
    residual: bool = define_setting(False, "Add a residual convolution to each stage of G.")
    modulate: bool = define_setting(False, "Let z, too, set the scales of G's batch norms.")
    latent_map: bool = define_setting(False, "Pass z through a linear layer to every batch norm.")
    freeze_norm: bool = define_setting(False, "Keep G's batch-norm statistics fixed.")
    headroom: float = define_setting(0.0, "Stretch G's tanh by this fraction.", 0, 1)
    alpha_margin: float = define_setting(
        0.05,
        "Round a sample's alpha to 0 or 1 within this distance. Default: 0.5 if the data's alpha "
        "is binary, else 0.05.",
        0,
        0.5,
    )
    width: int = define_setting(64, "Channels at the highest resolution.", 1, 512)
    g_max_channels: int = define_setting(0, "G's limit on channels; 0 is 8 times width.", 0, 4096)
    d_width_ratio: float = define_setting(1.0, "D's width divided by G's.", 0.01, 8)
    g_attention: tuple[int, ...] = define_setting((16, 32), "G's resolutions with attention.")
    d_attention: tuple[int, ...] = define_setting((8, 4), "D's resolutions with attention.")
    attention_pool: bool = define_setting(False, "Max-pool attention's keys and values 2x2.")
    critic_size: int = define_setting(128, "Input size of the projected D's backbone.", 32, 512)
    backbone_padding: str = define_setting(
        "symmetric",
        "Padding of that backbone's strided convolutions. Runs up to format 4 use same.",
        choices=("symmetric", "same"),
    )

    @property
    def d_width(self) -> int:
        return max(round(self.width * self.d_width_ratio), 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossConfig(Settings):
    """The loss terms. Each weight scales one term, and 0 removes it."""

    loss: str = define_component(
        "The adversarial loss.", ("hinge", "logistic", "wasserstein", "least_squares")
    )
    pixel_weight: float = define_setting(1.0, "G's adversarial loss on D.", 0)
    l1_weight: float = define_setting(1e-5, "The L1 norm of G's kernels.", 0)
    l1_pixel: float = define_setting(0.0, "The L1 distance to the real image.", 0)
    r1_weight: float = define_setting(0.0, "The R1 penalty on D: its gamma.", 0)
    gp_weight: float = define_setting(0.0, "The WGAN gradient penalty on D: its lambda.", 0)
    aux_weight: float = define_setting(0.0, "The loss of an auxiliary classifier in D.", 0)
    g_aux_weight: float = define_setting(0.0, "G's loss on that classifier.", 0)
    switch_weight: float = define_setting(0.0, "G's loss on it for one switched attribute.", 0)
    critic_weight: float = define_setting(
        0.0, "G's adversarial loss on the projected D, which reads pretrained features.", 0
    )
    critic_aux_weight: float = define_setting(0.0, "G's loss on the projected D's classifier.", 0)
    critic_switch_weight: float = define_setting(0.0, "The same for one switched attribute.", 0)
    spectrum_weight: float = define_setting(0.0, "The error of the images' power spectrum.", 0)
    saturation_weight: float = define_setting(0.0, "The penalty on a saturated tanh in G.", 0)
    anchor_weight: float = define_setting(0.0, "The L1 error of a thumbnail that z encodes.", 0)
    encoder_weight: float = define_setting(0.0, "The squared error of features that z encodes.", 0)
    encoder_noise: float = define_setting(0.5, "Standard deviation of the noise in that z.", 0, 1)

    @property
    def trains_discriminator(self) -> bool:
        """False if the projected discriminator replaces the one on pixels."""
        return bool(self.pixel_weight or not self.critic_weight)


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Settings):
    """The updates of both networks, and the exponential moving average (EMA) of the generator."""

    optimizer: str = define_setting("adam", "For G and D.", choices=("adam", "rmsprop", "sgd"))
    g_lr: float = define_setting(1e-4, "The generator's learning rate.", 0)
    d_lr: float = define_setting(4e-4, "The discriminator's learning rate.", 0)
    beta1: float = define_setting(0.5, "Adam's beta1, or SGD's momentum.", 0, 0.999999)
    beta2: float = define_setting(0.9, "Adam's beta2, or RMSprop's decay.", 0, 0.999999)
    lr_decay: float = define_setting(0.95, "Multiplies both rates after each epoch.", 0, 1)
    lr_hold: int = define_setting(0, "From this step the rates fall as 1/sqrt(step); 0 is off.", 0)
    epoch_steps: int = define_setting(10_000, "Steps in an epoch.", 1, 2**31 - 1)
    d_steps_per_g_step: int = define_setting(1, "Update G once in this many steps.", 1)
    weight_clip: float = define_setting(0.0, "Clip D's weights to this magnitude; 0 is off.", 0)
    ema_rampup: float = define_setting(0.05, "The EMA's half-life over the steps so far.", 0, 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentationConfig(Settings):
    """Changes to the training images, and to how often each is used."""

    augment: float = define_setting(0.0, "Probability of each differentiable augmentation.", 0, 1)
    gentle: float = define_setting(0.0, "At 1: reflected edges, milder colours, no cutout.", 0, 1)
    balance: float = define_setting(0.0, "Oversample small classes: 1 equalises them.", 0, 1)
    warp: float = define_setting(0.0, "Stretch and shear those repeats by this fraction.", 0, 0.4)
    mirror: bool = define_setting(False, "Flip half of the training images left to right.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(AugmentationConfig, OptimizerConfig, LossConfig, ArchitectureConfig):
    """The generator (G), the discriminator (D) and their training. A preset changes defaults."""

    preset: str = define_setting(
        "paper", "Default: paper for celeba and mnist, else fast.", choices=("paper", "fast")
    )
    preset_row: str = define_setting("", "The row of fast. Default: by the data and the device.")
    model: str = define_setting(
        "csagan",
        "A name for one choice of networks, loss and optimizer: the paper's, or a baseline's.",
        choices=("csagan", "sagan", "cgan", "dcgan", "wgan"),
    )
    batch_size: int = define_setting(64, "Images a step, over all devices.", 2, 65536)
    steps: int = define_setting(500_000, "Total steps of the run.", 1, 2**31 - 1)
    seed: int = define_setting(0, "Seeds the weights, the noise and the data order.", 0, 2**31 - 1)
    init_from: str = define_setting(
        "", "A run directory or weights to start from, photos for the pretrained base, or none."
    )
    precision: str = define_setting("auto", "auto is mixed on a GPU.", choices=PRECISIONS)

    def __post_init__(self) -> None:
        super().__post_init__()
        for (network, kind), disabled in UNSUPPORTED_SETTINGS.items():
            for name, expected in disabled.items():
                if getattr(self, network) == kind and (value := getattr(self, name)) != expected:
                    raise UserError(
                        f"The {kind} {network} takes no {format_option(name)}. Received: {value}"
                    )
        if (self.r1_weight or self.gp_weight) and not self.trains_discriminator:
            raise UserError(
                f"A gradient penalty applies to the discriminator, which "
                f"{format_option('pixel_weight', 0)} leaves out. Set it above 0."
            )
        if self.encoder_weight and not self.critic_weight:
            raise UserError(
                f"{format_option('encoder_weight', self.encoder_weight)} needs the pretrained "
                f"network's features: {format_option('critic_weight')} must be above 0."
            )

    def get_group[Group: Settings](self, group: type[Group]) -> Group:
        """Return the settings of one of the four base classes, and no others."""
        return group(**{f.name: getattr(self, f.name) for f in dataclasses.fields(group)})


@dataclasses.dataclass(frozen=True)
class Geometry:
    """The images and labels that a pair of networks is built for."""

    size: ImageSize  # The side of a square, or "WIDTHxHEIGHT".
    channels: int  # 1 is grey, 3 is RGB, and 4 is RGBA.
    num_labels: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", validate_size(self.size))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The height, the width and the channels."""
        width, height = parse_size(self.size)
        return height, width, self.channels

    @property
    def shorter_side(self) -> int:
        return min(self.shape[:2])

    @property
    def pixel_count(self) -> int:
        return math.prod(self.shape[:2])

    @property
    def has_alpha(self) -> bool:
        return self.channels == RGBA_CHANNELS

    def format_size(self) -> str:
        return "{1}x{0}".format(*self.shape)

    @property
    def stage_count(self) -> int:
        """How many times the generator doubles its first map."""
        return (self.shorter_side - 1).bit_length() - 2

    @property
    def base_shape(self) -> tuple[int, ...]:
        """The height and the width of the first map. The shorter is 4, or 3 for less padding."""
        return tuple(math.ceil(side / 2**self.stage_count) for side in self.shape[:2])

    @property
    def padding(self) -> list[tuple[int, int]]:
        """The rows and the columns that the networks add on each side: 28x28 becomes 32x32."""
        totals = (-side % 2**self.stage_count for side in self.shape[:2])
        return [(total // 2, total - total // 2) for total in totals]

    @property
    def resolutions(self) -> tuple[int, ...]:
        """The hidden maps, smallest first, named by their shorter side if the first map's is 4."""
        return tuple(4 * 2**stage for stage in range(self.stage_count))

    def get_position_count(self, resolution: int) -> int:
        """Return the height times the width of that hidden map."""
        return math.prod(self.base_shape) * (resolution // 4) ** 2

    def get_channel_count(self, resolution: int, width: int, max_channels: int = 0) -> int:
        return min(width * self.resolutions[-1] // resolution, max_channels or 8 * width)

    def check_attention(self, name: str, resolutions: tuple[int, ...]) -> None:
        limit = MAX_ATTENTION_RESOLUTION**2
        allowed = [size for size in self.resolutions if self.get_position_count(size) <= limit]
        if not set(resolutions) <= set(allowed):
            raise UserError(
                f"{format_option(name, resolutions)} doesn't fit {self.format_size()} "
                f"images. Choose from {', '.join(map(str, allowed))}, or none."
            )
