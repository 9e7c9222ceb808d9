"""Which devices train, and in which precision."""

import dataclasses
import sys

import tensorflow as tf

from csagan_tf.errors import UserError, format_option
from csagan_tf.training.distributed.cluster import ClusterRole
from csagan_tf.utils import cuda


def select_precision(requested: str, capabilities: list[tuple[int, int]]) -> str:
    """Resolve `auto` for GPUs of these compute capabilities. The oldest one decides."""
    oldest = min(capabilities, default=(0, 0))
    if requested == "mixed_bfloat16" and capabilities and oldest < (8, 0):
        raise UserError(
            f"This GPU has no bfloat16. Use {format_option('precision', 'mixed_float16')}."
        )
    if requested != "auto":
        return requested
    if oldest >= (8, 0):
        return "mixed_bfloat16"
    # The GTX 10 series (6.1) computes in float16 at a 64th of its float32 rate.
    return "mixed_float16" if oldest >= (6, 0) and (6, 1) not in capabilities else "float32"


@dataclasses.dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    name: str
    capabilities: list[tuple[int, int]]  # One for each local GPU.

    @classmethod
    def from_environment(cls) -> Devices:
        details = [
            tf.config.experimental.get_device_details(gpu)
            for gpu in tf.config.get_visible_devices("GPU")
        ]
        capabilities = [device.get("compute_capability", (0, 0)) for device in details]
        name = ", ".join(device.get("device_name", "GPU") for device in details) or "CPU"
        if not details and (problem := cuda.diagnose_missing_gpu(tf.test.is_built_with_cuda())):
            print(f"Warning: training on the CPU. {problem}", file=sys.stderr)
        if max(capabilities, default=(0, 0)) > cuda.MAX_CAPABILITY:
            print(
                f"Warning: TensorFlow has no kernels for the {name}. Training may start slowly, or "
                "fail. CUDA_VISIBLE_DEVICES=-1 trains on the CPU.",
                file=sys.stderr,
            )
        if (workers := ClusterRole.from_environment().worker_count) > 1:
            print(f"Waiting for all {workers} workers.", file=sys.stderr)
            return cls(
                tf.distribute.MultiWorkerMirroredStrategy(),
                f"{workers} workers; here {name}",
                capabilities,
            )
        local = tf.config.list_logical_devices("GPU" if details else "CPU")
        strategy = (
            tf.distribute.MirroredStrategy(local)
            if len(local) > 1
            else tf.distribute.get_strategy()
        )
        return cls(strategy, name, capabilities)
