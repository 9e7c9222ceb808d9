"""Memory checks that raise an error where TensorFlow would abort or be killed."""

import itertools
import math
import os
import sys
from pathlib import Path

from csagan_tf.config import Config, Geometry
from csagan_tf.errors import UserError, format_option

MB = 2**20
# Address space, as measured on Linux: TensorFlow's import, and what any model then adds.
IMPORT_BYTES, RUNTIME_BYTES = 1600 * MB, 450 * MB
ACTIVATION_BYTES, WEIGHT_BYTES = 80, 36  # For each activation and each weight of the generator.


def get_free_address_space() -> float:
    """Return the bytes that `ulimit -v` still allows."""
    if sys.platform != "linux":
        return math.inf
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return math.inf if limit == resource.RLIM_INFINITY else limit - used


def check_import() -> None:
    if (deficit := IMPORT_BYTES + RUNTIME_BYTES - get_free_address_space()) > 0:
        raise UserError(
            f"TensorFlow needs about {deficit / MB:,.0f} MB more than `ulimit -v` allows. Raise it."
        )


def check_training(config: Config, geometry: Geometry) -> None:
    """Raise `UserError` if a lower bound on a step's memory exceeds what a CPU has available."""
    channels = {
        size: geometry.get_channel_count(size, config.width, config.g_max_channels)
        for size in geometry.resolutions
    }
    values = config.batch_size * sum(
        geometry.get_position_count(size) * count for size, count in channels.items()
    )
    weights = sum(16 * a * b for a, b in itertools.pairwise(channels.values()))
    required = (ACTIVATION_BYTES * values + WEIGHT_BYTES * weights) * (config.generator != "dense")
    # The allocator reserves address space in doubling steps.
    available = (get_free_address_space() - RUNTIME_BYTES) / 2
    if hasattr(os, "sysconf"):
        available = min(available, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if required > available:
        options = " or ".join(map(format_option, ("batch_size", "width", "image_size")))
        raise UserError(
            f"A step needs about {required / MB:,.0f} MB of memory, and "
            f"{max(available, 0) / MB:,.0f} MB are available. Lower {options}."
        )
