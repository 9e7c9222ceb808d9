"""What an exported file reveals about the training data."""

from csagan_tf.errors import format_list
from csagan_tf.runs.copy_checks import CopyCheck
from csagan_tf.snapshot import Snapshot

MAX_LISTED_LABELS = 50


def format_summary(snapshot: Snapshot, format_name: str, check: CopyCheck | None) -> str:
    """`check` is None if the generator could not be compared with its training images."""
    # A weights file has the data's labels even if the generator ignores them.
    labels = snapshot.data_labels if format_name == "weights" else snapshot.labels
    value_count = sum(array.size for array in snapshot.weights.values())
    lines = {"Generator": f"{value_count:,} values, at step {snapshot.step:,}"}
    if format_name == "weights":
        lines["Settings"] = "the model's, and how images are preprocessed"
    lines["Labels"] = labels.format_summary() + format_list(
        list(map(repr, labels.names)), MAX_LISTED_LABELS
    )
    lines["Counts"] = f"{labels.counts.sum():,} training images"
    if labels.names:
        lines["Counts"] += (
            f", by combination of labels; {(labels.counts == 1).sum():,} of the "
            f"{len(labels.counts):,} combinations belong to a single image"
        )
    lines["Copies"] = "not checked: that needs a run directory and its training data"
    if check:
        result = "it reproduces training images" if check.memorized else "under the limit"
        lines["Copies"] = f"{check.format_rates()} at step {check.step:,}: {result}"
    lines["Not included"] = "training images, file names, the discriminator and the optimizers"
    return "\n".join(f"{title:<14}{text}" for title, text in lines.items())
