"""The downstream test's record as text."""

from typing import Any

from csagan_tf.utils.tables import format_columns

TITLES = dict(
    real="real",
    oversampled="oversampled",
    oversampled_transformed="oversampled*",
    real_and_samples="real + samples*",
    samples_only="samples only*",
)
CONTROL_NAMES = dict(
    real="the real images alone",
    oversampled="plain oversampling",
    oversampled_transformed="oversampling with ordinary augmentation",
)
VERDICTS = dict(
    better="The samples help: they beat {}, the best control.",
    no_better="The samples show no gain: use {}, which is as good within the intervals.",
    worse="The samples don't help: use {}, which is better.",
)
MAX_LABEL_ROWS = 40


def _format_interval(score: dict[str, float], style: str = ".2f") -> str:
    return f"{score['mean']:{style}} [{score['low']:{style}}, {score['high']:{style}}]"


def format_summary(record: dict[str, Any]) -> str:
    sets, margins = record["training_sets"].values(), record["margins"]
    rows = [["trained on", *(TITLES[name] for name in record["training_sets"])]]
    for metric in margins:
        rows.append([metric.replace("_", " "), *(_format_interval(s[metric]) for s in sets)])
    counts = {name: record["per_label"][name]["real"] for name in next(iter(sets))["recall"]}
    for name in sorted(counts, key=counts.__getitem__)[:MAX_LABEL_ROWS]:
        title = f"recall of {name} ({counts[name]:,})"
        rows.append([title, *(_format_interval(scores["recall"][name]) for scores in sets)])
    return "\n".join([
        format_columns(rows),
        "* With ordinary augmentation. In parentheses: the count of real training images.",
        f"Means and 95% intervals, over {record['classifier_seeds']} seeds and "
        f"{record['num_test']:,} test images.",
        *["--output=x.json has every label."] * (len(counts) > MAX_LABEL_ROWS),
        *record["notes"],
        "",
        *(
            f"Gain in {metric.replace('_', ' ')}: {_format_interval(margin, '+.3f')}, over "
            f"{CONTROL_NAMES[margin['control']]}."
            for metric, margin in margins.items()
        ),
        VERDICTS[record["verdict"]].format(CONTROL_NAMES[margins["balanced_accuracy"]["control"]]),
    ])  # fmt: skip
