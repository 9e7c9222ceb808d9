"""NVIDIA GPUs as their driver reports them, and the packages that TensorFlow needs for them.

`run.sh` runs this file before anything is installed, so it uses the standard library alone.
"""

import dataclasses
import importlib.metadata
import os
import subprocess
import sys

MIN_CAPABILITY = (6, 0)
MAX_CAPABILITY = (9, 0)  # TensorFlow 2.22.1 has no kernels beyond it.
MIN_DRIVER_VERSION = 525  # CUDA 12 needs it.
MIN_CAPABILITY_FOR_LATEST_CUDNN = (7, 5)  # cuDNN 9.11 dropped Pascal (P100) and Volta (V100).


@dataclasses.dataclass(frozen=True)
class GPUInfo:
    name: str
    capability: tuple[int, ...]
    driver: int


def list_gpus() -> list[GPUInfo]:
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        report = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
        rows = [line.rsplit(",", 2) for line in report.stdout.splitlines()]
        return [
            GPUInfo(name, tuple(map(int, capability.split("."))), int(driver.split(".")[0]))
            for name, capability, driver in rows
        ]
    except OSError, ValueError, subprocess.SubprocessError:
        return []


def select_extra(gpus: list[GPUInfo]) -> str:
    """Return the package's extra for `gpus`, or "" if none is usable."""
    usable = [gpu.capability for gpu in gpus if gpu.capability >= MIN_CAPABILITY]
    if not usable or sys.platform != "linux":
        return ""
    return "gpu" if min(usable) >= MIN_CAPABILITY_FOR_LATEST_CUDNN else "gpu-pascal"


def diagnose_missing_gpu(built_with_cuda: bool) -> str | None:
    """Explain why TensorFlow sees no GPU, if the machine has one that the user hasn't hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if not (gpus := list_gpus()):
        if os.path.exists("/dev/nvidia0"):
            return "This machine has an NVIDIA GPU, but nvidia-smi fails. Update its driver."
        return None
    gpu = max(gpus, key=lambda gpu: gpu.capability)
    if not built_with_cuda:
        cause = "this build has no CUDA. It needs Linux or WSL 2, and not tensorflow-cpu."
    elif gpu.capability < MIN_CAPABILITY:
        cause = "it needs a P100 or a newer GPU."
    elif gpu.driver < MIN_DRIVER_VERSION:
        cause = f"CUDA 12 needs driver {MIN_DRIVER_VERSION} or later, not version {gpu.driver}."
    elif not list(importlib.metadata.distributions(name="nvidia-cudnn-cu12")):
        cause = (
            "its CUDA libraries are missing. In the checkout, run: pip install "
            f"'.[{select_extra(gpus)}]'"
        )
    else:
        cause = "its CUDA libraries didn't load. Run with TF_CPP_MIN_LOG_LEVEL=0 to see which."
    return f"TensorFlow can't use the {gpu.name}: {cause}"


if __name__ == "__main__":
    print(select_extra(list_gpus()))
