"""The part of `peers` that runs under PyTorch."""

import sys
import time

import numpy as np
import prdc
import timm
import torch
from torchmetrics.image import fid, kid


@torch.inference_mode()
def compute_dinov2_error(pixels: np.ndarray, tokens: np.ndarray) -> float:
    """Return the largest difference of our features from those of timm's copy of the network."""
    model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=112)
    mean, std = (torch.tensor(model.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    images = torch.tensor(pixels).permute(0, 3, 1, 2) / 255
    images = torch.nn.functional.interpolate(images, 112, mode="bicubic", antialias=True)
    return float(np.abs(model.eval()((images - mean) / std).numpy() - tokens).max())


@torch.inference_mode()
def main(path: str) -> None:
    actual = np.load(path)
    model = timm.create_model(f"hf_hub:{actual['model']}", pretrained=True, num_classes=0).eval()
    model = model.to(memory_format=torch.channels_last)
    images = torch.tensor(actual["images"]).permute(0, 3, 1, 2).expand(-1, 3, -1, -1) / 127.5 - 1

    def extract_features(batch: torch.Tensor) -> torch.Tensor:
        return model(torch.nn.functional.interpolate(batch, 299, mode="bilinear"))

    extract_features(images[:8])
    start = time.perf_counter()
    features = torch.cat([extract_features(batch) for batch in images.split(8)]).numpy()
    rate = len(images) / (time.perf_counter() - start)
    print(f"images/s: csagan_tf {actual['rate']:.1f}, timm {rate:.1f}")
    error = np.abs(features - actual["features"]).max()
    dinov2_error = compute_dinov2_error(actual["images"], actual["tokens"])
    print(f"largest difference of a feature: Inception {error:.2g}, DINOv2 {dinov2_error:.2g}")

    real, fake = torch.tensor(actual["features"]).double().chunk(2)
    expected = prdc.compute_prdc(real.numpy(), fake.numpy(), nearest_k=5)
    expected["fid"] = fid._compute_fid(real.mean(0), real.T.cov(), fake.mean(0), fake.T.cov())
    expected["kid"] = kid.poly_mmd(real, fake)
    for name, value in expected.items():
        print(f"{name}: actual {actual[name]:.6f}, expected {value:.6f}")
    sys.exit(
        bool(max(error, dinov2_error) > 1e-3)
        or not all(np.isclose(actual[k], float(v), rtol=1e-3) for k, v in expected.items())
    )


if __name__ == "__main__":
    main(sys.argv[1])
