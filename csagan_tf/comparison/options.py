"""The settings of a comparison."""

import dataclasses
from collections.abc import Sequence

from csagan_tf.settings import Settings, define_setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompareOptions(Settings):
    """The comparison."""

    run_dirs: Sequence[str] = define_setting((), "A run directory. Plain arguments are these too.")
    output: str = define_setting("", "A .csv, .md or .tex table, or .png, .pdf or .svg curves.")
    rank: bool = define_setting(True, "Sort by score, which needs all runs to have one protocol.")
