"""Top up a run's small classes with filtered samples, and write the balanced set.

Example: csagan augment --run_dir=runs/flowers --output=balanced/
"""

from typing import Any

import csagan_tf
from csagan_tf.augmentation.options import AugmentOptions, TopUpOptions
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.data.config import DataConfig
from csagan_tf.options import LatentOptions, ModelSourceOptions
from csagan_tf.utils.tables import format_columns

FLAGS = (AugmentOptions, TopUpOptions, ModelSourceOptions, LatentOptions, DataConfig)


def run_command(flags: ParsedFlags) -> None:
    print(format_summary(csagan_tf.augment(**flags)))


def format_summary(record: dict[str, Any]) -> str:
    rows = [["label", "real", "generated", "rejected: copy", "outlier", "wrong label"]]
    for name, counts in record["per_label"].items():
        values = counts["real"], counts["generated"], *counts["rejected"].values()
        rows.append([name, *(f"{value:,}" for value in values)])
    return (
        f"{format_columns(rows)}\n\nWrote {record['num_real']:,} real and "
        f"{record['num_generated']:,} generated images to {record['output']}. The filter used "
        f"{record['features']} features."
    )
