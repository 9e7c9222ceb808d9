"""Time the step of `fast` for photos in PyTorch, on a CPU, and count its FLOP.

`speed --parts=fast` starts it with the settings of a run. It needs only torch, and a C++
compiler to compile. It prints one JSON line. The batch is already in memory, which favours it.
"""

import argparse
import json
from types import SimpleNamespace as Settings

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmarks import torch_networks as networks
from experiments.benchmarks.torch_baseline import LATENT_DIM, compute_hinge_loss, time_median

THUMBNAIL, ANCHOR_EVERY = 16, 4
# Settings that change the step's work and not its weights, each with the one value written here.
FIXED: dict[str, object] = dict(attention_pool=True, smooth=True)
FIXED |= dict(
    loss="hinge", optimizer="adam", d_steps_per_g_step=1, l1_weight=0, l1_pixel=0, mirror=False
)
FIXED |= dict(gentle=1)


def augment_images(images: Tensor, probability: float) -> Tensor:
    """Change the colour of channels-last `images` a little, and shift them with mirrored edges."""
    count, _, size, _ = images.shape
    recolour, shift = torch.rand(2, count, 1) < probability
    amounts = 0.4 * (torch.rand(3, count, 1) - 0.5) * recolour
    brightness, saturation, contrast = amounts[..., None]
    pixels = images.permute(0, 2, 3, 1).reshape(count, -1, 3)
    mixer = ((1 + 2 * saturation) * torch.eye(3) - 2 * saturation / 3) * (1 + contrast)
    pixels = torch.baddbmm(brightness - contrast * pixels.mean((1, 2), True), pixels, mixer)

    offsets = ((torch.rand(2, count, 1) - 0.5) * shift * size / 4).round().long()
    rows, columns = size - 1 - (size - 1 - (torch.arange(size) + offsets).abs()).abs()
    index = (rows[:, :, None] * size + columns[:, None]).view(count, -1, 1).expand(-1, -1, 3)
    return pixels.gather(1, index).view(count, size, size, 3).permute(0, 3, 1, 2)


def make_thumbnails(images: Tensor) -> Tensor:
    return F.avg_pool2d(images[::ANCHOR_EVERY], images.shape[2] // THUMBNAIL).flatten(1)


class Training:
    """Both updates use one pass of the generator, and one of the backbone."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.augment_images = settings, augment_images
        self.generator, self.backbone = (
            networks.Generator(settings),
            networks.EfficientNet(settings),
        )
        self.discriminator, self.heads = (
            networks.Discriminator(settings),
            networks.build_heads(settings),
        )
        self.discriminators = nn.ModuleList([self.discriminator, self.heads])
        for network in (self.generator, self.backbone, self.discriminators):
            network.to(memory_format=torch.channels_last)
        self.g_weights, self.d_weights = (
            list(network.parameters()) for network in (self.generator, self.discriminators)
        )
        self.g_adam, self.d_adam = (
            torch.optim.Adam(weights, rate, (settings.beta1, settings.beta2), fused=True)
            for weights, rate in ((self.g_weights, settings.g_lr), (self.d_weights, settings.d_lr))
        )
        self.ema = [weight.detach().clone() for weight in self.g_weights]
        self.encoder = torch.randn(3 * THUMBNAIL**2 + settings.num_labels, LATENT_DIM)
        pixels = torch.rand(settings.batch_size, settings.size, settings.size, 3)
        self.real = (2 * pixels - 1).permute(0, 3, 1, 2)
        classes = torch.arange(settings.batch_size) % settings.num_labels
        self.labels = F.one_hot(classes, settings.num_labels).float()

    def compile_networks(self) -> None:
        self.augment_images = torch.compile(augment_images, dynamic=False)
        for network in (self.generator, self.backbone, self.discriminator):
            network.compile(dynamic=False)
        self.apply_heads = torch.compile(self.apply_heads, dynamic=False)  # type: ignore[method-assign]

    def apply_heads(self, maps: list[Tensor], condition: Tensor) -> list[Tensor]:
        return [head(x, condition) for head, x in zip(self.heads, maps, strict=True)]

    def compute_auxiliary_loss(self, logits: Tensor) -> Tensor:
        errors = F.binary_cross_entropy_with_logits(logits, self.labels, reduction="sum")
        return self.settings.aux_weight * errors / len(logits)

    def train_step(self) -> None:
        settings, labels, count = self.settings, self.labels, len(self.labels)
        condition = (labels - labels.mean()) / labels.std()
        z, anchors = torch.randn(count, LATENT_DIM), make_thumbnails(self.real)
        codes = torch.cat([anchors, labels[::ANCHOR_EVERY]], 1) @ self.encoder
        z[::ANCHOR_EVERY] = F.normalize(codes) * LATENT_DIM**0.5
        generated = self.generator(z, condition)
        real, fake = (
            self.augment_images(images, settings.augment) for images in (self.real, generated)
        )
        real_maps, fake_maps = self.backbone(real), self.backbone(fake)

        self.discriminators.train().requires_grad_(True)
        pairs = zip([real, *real_maps], [fake, *fake_maps], strict=True)
        (images, *maps), twice = (
            (torch.cat([a, b.detach()]) for a, b in pairs),
            condition.tile(2, 1),
        )
        scores, logits = self.discriminator(images, twice)
        loss = sum(
            compute_hinge_loss(*both.chunk(2)) for both in (scores, *self.apply_heads(maps, twice))
        )
        self.d_adam.zero_grad()
        (loss + self.compute_auxiliary_loss(logits[:count])).backward()
        self.d_adam.step()

        self.discriminators.eval().requires_grad_(
            False
        )  # No power iteration, and no unused gradients.
        scores, logits = self.discriminator(fake, condition)
        loss = settings.pixel_weight * (self.compute_auxiliary_loss(logits) - scores.mean())
        loss -= settings.critic_weight * sum(
            s.mean() for s in self.apply_heads(fake_maps, condition)
        )
        self.g_adam.zero_grad()
        (loss + settings.anchor_weight * F.l1_loss(make_thumbnails(generated), anchors)).backward()
        self.g_adam.step()
        with torch.no_grad():
            torch._foreach_lerp_(self.ema, self.g_weights, 0.01)

    def count_weights(self) -> dict[str, int]:
        kernels = [weight for weight in self.backbone.parameters() if weight.ndim == 4]
        parts = dict(generator=self.g_weights, discriminators=self.d_weights, frozen=kernels)
        return {name: sum(weight.numel() for weight in part) for name, part in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=["tuned", "compiled"], default="tuned")
    parser.add_argument("--settings", type=json.loads, required=True, help="From `few_photos`.")
    parser.add_argument("--steps", type=int, default=15)
    args = parser.parse_args()
    if other := [name for name, value in FIXED.items() if args.settings[name] != value]:
        parser.error(f"This step is written only for {other[0]}={FIXED[other[0]]}.")
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # As TensorFlow does.

    training, batch = Training(Settings(**args.settings)), args.settings["batch_size"]
    with FlopCounterMode(display=False) as counter:
        training.train_step()
    if args.variant == "compiled":
        training.compile_networks()
    record = dict(
        variant=args.variant,
        torch=torch.__version__,
        weights=training.count_weights(),
        flop_an_image=counter.get_total_flops() / batch,
        train_images_per_second=round(batch / time_median(training.train_step, args.steps), 2),
    )
    if not all(weight.isfinite().all() for weight in training.ema):
        raise SystemExit("The generator's weights are not finite.")
    print(json.dumps(record))


if __name__ == "__main__":
    main()
