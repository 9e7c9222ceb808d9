"""The variants of the PyTorch baseline: their commands, and the speedup over the fastest."""

from collections.abc import Mapping
from pathlib import Path

ON_CPU = ("plain", "tuned", "compiled")
ON_GPU = (*ON_CPU, "graphed")
# The settings of glibc's allocator that `csagan` uses.
KEEP_MEMORY = dict(
    MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**31 - 1), MALLOC_ARENA_MAX="1"
)


def get_command(python: str, variant: str, size: int, width: int, batch_size: int) -> list[str]:
    script = Path(__file__).with_name("torch_baseline.py")
    shape = (f"--size={size}", f"--width={width}", f"--batch={batch_size}")
    return [python, str(script), f"--variant={variant}", *shape]


def format_speedup(rate: float, peer_rates: Mapping[str, float]) -> str:
    """Compare rates in images a second."""
    fastest = max(peer_rates, key=peer_rates.__getitem__)
    return (
        f"At {rate:,.1f} images/s, csagan_tf is {rate / peer_rates[fastest]:.2f} times as fast "
        f"as the fastest PyTorch ({fastest}, {peer_rates[fastest]:,.1f})."
    )
