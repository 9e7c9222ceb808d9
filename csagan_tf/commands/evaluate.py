"""Score a run, or any generated images, against real data.

Example: csagan evaluate --run_dir=runs/faces --features=judge --output=scores.json
Example: csagan evaluate --run_dir=runs/flowers --downstream --test_dataset=more_flowers/
"""

import math
from typing import Any

import csagan_tf
from csagan_tf.augmentation import summary
from csagan_tf.augmentation.options import DownstreamOptions
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.data.config import DataConfig
from csagan_tf.evaluation.options import EvaluateOptions
from csagan_tf.options import LatentOptions, ModelSourceOptions
from csagan_tf.utils.tables import shorten_text

FLAGS = (EvaluateOptions, DownstreamOptions, ModelSourceOptions, LatentOptions, DataConfig)
MAX_ROWS, MAX_NAMES, MAX_NAME_LENGTH = 40, 10, 30
COLUMNS = {  # A label's keys in the record, and their headings.
    "accuracy": "accuracy",
    "real_accuracy": "real",
    "balanced_accuracy": "accuracy",
    "real_balanced_accuracy": "real",
    "switch_accuracy": "switch",
    "diversity": "diversity",
    "pixel_diversity": "in pixels",
    "layout_diversity": "in layout",
    "coverage": "coverage",
    "copied_share": "copies",
}


def run_command(flags: ParsedFlags) -> None:
    record, is_downstream = csagan_tf.evaluate(**flags), flags.get("downstream")
    print((summary.format_summary if is_downstream else format_summary)(record))
    if output := flags.get("output"):
        print(
            f"Wrote {output}"
            + ", and a figure of the nearest neighbours beside it" * (not is_downstream)
        )


def format_summary(record: dict[str, Any]) -> str:
    def format_number(value: float | None) -> str:
        return "none" if value is None else f"{value:.4g}"

    lines = {"features": f"{record['features']}: {record['preprocessing']}"}
    lines["images"] = f"{record['num_generated']:,} generated, {record['num_real']:,} real"
    lines["fid"] = f"{format_number(record['fid'])} in {record['features']} features"
    if floor := record["floor"]:
        lines["floor"] = (
            f"real images score {format_number(floor['real_fid'])} where samples score "
            f"{format_number(floor['generated_fid'])} ({floor['num_scored']:,} of each, against "
            f"{floor['num_reference']:,} other real ones)"
        )
    lines["kid"] = f"{format_number(record['kid'])} in {record['features']} features"
    for name in ("precision", "recall", "density", "coverage", "diversity"):
        lines[name] = format_number(record[name])
    if record["per_label"]:
        lines["accuracy"] = (
            f"{format_number(record['condition_accuracy'])}, against "
            f"{format_number(record['real_condition_accuracy'])} for held-out real images"
        )
    if record["switch_accuracy"] is not None:
        lines["switch"] = (
            f"one switched attribute shows in {record['switch_accuracy']:.0%} of images"
        )
    lines["copies"] = f"{record['copied_share']:.1%}"
    if record["memorized"]:
        lines["copies"] += ": the model has memorised training images"
    if record["memorized_labels"]:
        lines["copies"] += f" of {_format_names(record['memorized_labels'])}"
    if collapsed := record["collapsed"]:
        lines["collapsed"] = f"{_format_names(collapsed)}: far less varied than the real images"
    scores = [f"{name:<11}{text}" for name, text in lines.items()]
    tables = format_label_table(record["per_label"]), _format_copies(record["copies"])
    return "\n\n".join("\n".join(part) for part in (scores, *tables, record["notes"]) if part)


def _format_names(names: list[str]) -> str:
    rest = [f"and {len(names) - MAX_NAMES:,} more"] * (len(names) > MAX_NAMES)
    return ", ".join([*(shorten_text(name, MAX_NAME_LENGTH) for name in names[:MAX_NAMES]), *rest])


def _format_copies(copies: list[dict[str, Any]]) -> list[str]:
    """Return a line for each of the first copies, which names its training image."""
    lines = [f"{copy['generated']!r} copies {copy['training']!r}" for copy in copies[:MAX_NAMES]]
    if len(copies) > MAX_NAMES:
        lines.append(f"--output=x.json names all {len(copies):,} copies.")
    return lines


def _get_sort_key(scores: dict[str, Any]) -> tuple[bool, float]:
    """A sort key: collapsed and memorized labels first, then by a label's lowest score."""
    ratios = (scores.get(key) for key in ("accuracy", "balanced_accuracy", "diversity"))
    lowest = min((ratio for ratio in ratios if ratio is not None), default=math.inf)
    return not (scores["collapsed"] or scores.get("memorized")), lowest


def format_label_table(per_label: dict[str, dict[str, Any]]) -> list[str]:
    """Return a row for each label or, where there are too many, for the weakest."""
    names, rest = list(per_label), []
    if not names:
        return []
    if len(names) > MAX_ROWS:
        names = sorted(names, key=lambda name: _get_sort_key(per_label[name]))[:MAX_NAMES]
        rest = [
            f"These are the weakest of {len(per_label):,} labels. --output=x.json has them all."
        ]
    keys = [key for key in COLUMNS if any(key in per_label[name] for name in names)]
    width = max(len(shorten_text(name, MAX_NAME_LENGTH)) for name in [*names, "label"])

    def format_row(name: str, *cells: str) -> str:
        return f"{name:<{width}}" + "".join(f"{cell:>11}" for cell in cells)

    rows = [format_row("label", "samples", *(COLUMNS[key] for key in keys))]
    for name in names:
        scores = per_label[name]
        cells = ("-" if scores.get(key) is None else f"{scores[key]:.2f}" for key in keys)
        flags = "  collapsed" * scores["collapsed"] + "  memorised" * scores.get("memorized", 0)
        rows.append(
            format_row(shorten_text(name, MAX_NAME_LENGTH), f"{scores['count']:,}", *cells) + flags
        )
    return rows + rest
