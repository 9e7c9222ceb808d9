"""The networks of `fast` for photos, in PyTorch. They expect the channels-last layout.

Fixed values that only matter to the images, such as the frozen weights, are left arbitrary.
"""

from types import SimpleNamespace as Settings

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrize import register_parametrization

from experiments.benchmarks.torch_baseline import LATENT_DIM, Attention

STYLE, HEAD_WIDTH = 64, 64
# EfficientNet-Lite0's groups of blocks: their number, kernel, first stride and channels.
GROUPS = (
    (2, 3, 2, 24),
    (2, 5, 2, 40),
    (3, 3, 2, 80),
    (3, 5, 1, 112),
    (4, 5, 2, 192),
    (1, 3, 1, 320),
)
FEATURE_LEVELS = {
    24: 4,
    40: 8,
    112: 16,
    320: 32,
}  # The channels of each feature map, and its stride.


class SpectralNorm(nn.Module):
    """PyTorch's own would copy a channels-last kernel to make a matrix of it. This takes a view."""

    def __init__(self, outputs: int, transposed: bool) -> None:
        super().__init__()
        self.transposed = transposed
        self.register_buffer("u", F.normalize(torch.randn(outputs), dim=0))

    def forward(self, kernel: Tensor) -> Tensor:
        stored = kernel.permute(0, 2, 3, 1)
        matrix = stored.flatten(0, 2) if self.transposed else stored.flatten(1).T
        if self.training:
            with torch.no_grad():
                self.u.copy_(F.normalize(matrix @ self.u @ matrix, dim=0))
        return kernel * (matrix @ self.u).norm().reciprocal()


def add_spectral_norm(conv: nn.Module) -> nn.Module:
    return register_parametrization(
        conv, "weight", SpectralNorm(conv.out_channels, conv.transposed)
    )


def make_attention(channels: int, is_enabled: bool) -> nn.Module:
    # The fused kernel needs equal head widths, and these pooled maps are small.
    return Attention(channels, fused=False, pool=True) if is_enabled else nn.Identity()


class ConditionalNorm(nn.Module):
    def __init__(self, channels: int, modulation: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, 1e-4, affine=False)
        self.affine = nn.Linear(modulation, 2 * channels)

    def forward(self, x: Tensor, modulation: Tensor) -> Tensor:
        scale, offset = self.affine(modulation)[..., None, None].chunk(2, 1)
        return torch.addcmul(offset, self.norm(x), 1 + scale)


class Stage(nn.Module):
    def __init__(self, resolution: int, inputs: int, channels: int, settings: Settings) -> None:
        super().__init__()
        self.first, modulation = resolution == 4, settings.num_labels + STYLE
        self.up = add_spectral_norm(
            nn.ConvTranspose2d(inputs, channels, 4, 2, 0 if self.first else 1)
        )
        self.residual = add_spectral_norm(
            nn.Conv2d(channels, channels, 1 if self.first else 3, 1, "same")
        )
        self.norms = nn.ModuleList(ConditionalNorm(channels, modulation) for _ in range(2))
        self.attention = make_attention(channels, resolution in settings.g_attention)

    def forward(self, x: Tensor, modulation: Tensor) -> Tensor:
        if self.first:  # From a vector, the convolution is one matrix product.
            x = x @ self.up.weight.permute(0, 2, 3, 1).flatten(1)
            x = (x.view(len(x), 4, 4, -1) + self.up.bias).permute(0, 3, 1, 2)
        else:
            x = self.up(x)
        x = self.norms[0](x, modulation)
        x = x.add(self.norms[1](self.residual(x.relu()), modulation), alpha=0.5)
        return self.attention(x.relu_())


class Generator(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        inputs, self.output_scale = LATENT_DIM + settings.num_labels, 1 + settings.headroom
        self.style, self.stages = nn.Linear(inputs, STYLE), nn.ModuleList()
        for resolution, channels in settings.g_stages:
            self.stages.append(Stage(resolution, inputs, channels, settings))
            inputs = channels
        self.to_image = nn.ConvTranspose2d(inputs, 3, 4, 2, 1)
        self.register_buffer("preconditioner", torch.eye(4 * 4 * 3))

    def forward(self, z: Tensor, condition: Tensor) -> Tensor:
        x = torch.cat([z, condition], 1)
        modulation = torch.cat([condition, 0.3 * F.leaky_relu(self.style(x), 0.2)], 1)
        for stage in self.stages:
            x = stage(x, modulation)
        kernel = self.to_image.weight.permute(0, 2, 3, 1).flatten(1) @ self.preconditioner
        kernel = kernel.view(-1, 4, 4, 3).permute(0, 3, 1, 2)
        return self.output_scale * F.conv_transpose2d(x, kernel, self.to_image.bias, 2, 1).tanh()


class Discriminator(nn.Module):
    """`(images, condition) -> (scores, label logits)`"""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        inputs, self.stages = 3, nn.Sequential()
        for resolution, channels in reversed(settings.d_stages):
            conv = add_spectral_norm(nn.Conv2d(inputs, channels, 4, 2, 1))
            attention = make_attention(channels, resolution in settings.d_attention)
            self.stages.extend([conv, nn.LeakyReLU(0.1, inplace=True), attention])
            inputs = channels
        self.score_and_logits = nn.Linear(4 * 4 * inputs, 1 + settings.num_labels)
        self.projection = add_spectral_norm(nn.Conv2d(inputs, settings.num_labels, 4, bias=False))

    def forward(self, images: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        flat, projection = (
            t.permute(0, 2, 3, 1).flatten(1) for t in (self.stages(images), self.projection.weight)
        )
        outputs = self.score_and_logits(flat)
        return outputs[:, 0] + (F.linear(flat, projection) * condition).sum(1), outputs[:, 1:]


class FoldedConv(nn.Conv2d):
    """A frozen convolution whose batch norm is folded into its kernel and its bias."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, linear: bool = False
    ) -> None:
        groups = inputs if inputs == outputs else 1  # Only depthwise ones keep their width.
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear" if linear else "relu")
        self.linear = linear
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == (1, 1):  # Faster as a matrix product.
            x = F.linear(x.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(
                0, 3, 1, 2
            )
        else:
            x = super().forward(x)
        # In place, autograd would first copy the input.
        return x if self.linear else F.relu6(x, inplace=not x.requires_grad)


class EfficientNet(nn.Module):
    """`images -> one map for each of FEATURE_LEVELS`"""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.resolution, self.groups, inputs = settings.critic_size, nn.ModuleList(), 16
        self.stem = nn.Sequential(
            FoldedConv(3, 32, 3, 2), FoldedConv(32, 32, 3), FoldedConv(32, inputs, linear=True)
        )
        for count, kernel, stride, channels in GROUPS:
            self.groups.append(blocks := nn.ModuleList())
            for index in range(count):
                wide = 6 * inputs
                depthwise = FoldedConv(wide, wide, kernel, 1 if index else stride)
                narrow = FoldedConv(wide, channels, linear=True)
                blocks.append(nn.Sequential(FoldedConv(inputs, wide), depthwise, narrow))
                inputs = channels
        self.register_buffer("scale", torch.ones(3, 1, 1))
        self.register_buffer("offset", torch.zeros(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        x, maps = torch.addcmul(self.offset, images, self.scale), []
        if x.shape[2] != self.resolution:
            x = F.interpolate(
                x, self.resolution, mode="bilinear", antialias=x.shape[2] > self.resolution
            )
        x = self.stem(x)
        for blocks in self.groups:
            for index, block in enumerate(blocks):
                x = x + block(x) if index else block(x)
            maps += [x] * (x.shape[1] in FEATURE_LEVELS)
        return maps


class Head(nn.Module):
    """`(one map, condition) -> patch scores`"""

    def __init__(self, channels: int, resolution: int, labels: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(channels, 1, 1))
        self.register_buffer("offset", torch.zeros(channels, 1, 1))
        shapes = [(HEAD_WIDTH, 1, 1, 0)] if channels > HEAD_WIDTH else []
        if resolution <= 4:
            shapes.append((2 * HEAD_WIDTH, 3, 1, 1))
        while resolution > 4:
            # An odd size is rounded up, as by TensorFlow's "same" padding.
            shapes.append(
                (HEAD_WIDTH // 2 if resolution > 16 else HEAD_WIDTH, 4, 2, 1 + resolution % 2)
            )
            resolution = -(-resolution // 2)
        self.layers = nn.Sequential()
        for shape in shapes:
            conv = add_spectral_norm(nn.Conv2d(channels, *shape))
            self.layers.extend([conv, nn.LeakyReLU(0.2, inplace=True)])
            channels = conv.out_channels
        self.layers.append(add_spectral_norm(nn.Conv2d(channels, 1 + labels, 3, 1, 1)))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        mix = F.pad(condition / condition.shape[1] ** 0.5, (1, 0), value=1.0)
        return (self.layers(torch.addcmul(self.offset, x, self.scale)) * mix[..., None, None]).sum(
            1
        )


def build_heads(settings: Settings) -> nn.ModuleList:
    return nn.ModuleList(
        Head(channels, -(-settings.critic_size // stride), settings.num_labels)
        for channels, stride in FEATURE_LEVELS.items()
    )
