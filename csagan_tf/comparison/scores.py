"""A run's stored scores, each with the protocol under which it compares with others."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from csagan_tf.errors import UserError
from csagan_tf.runs import log
from csagan_tf.runs.run_directory import Run

SCORES_FILE = "scores.json"
EVALUATE_KEYS = ("fid", "kid", "precision", "recall", "condition_accuracy", "step")
EVALUATE_PROTOCOL = (
    "features",
    "num_generated",
    "num_real",
    "image_size",
    "balanced",
    "truncation",
)


@dataclasses.dataclass(frozen=True)
class Scores:
    """The first of `values` ranks the runs: lower is better."""

    values: dict[str, float | None]
    protocol: dict[str, Any]
    metric: str = ""  # That of `curve`, if there is one.
    curve: Sequence[np.ndarray] = ()  # Steps, and the metric at each.

    def format_protocol(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.protocol.items())


def _read_curve(run: Run, metric: str, protocol: dict[str, Any], *others: str) -> Scores | None:
    """Return the best and the last `metric` in the log, and `others` at the best step."""
    columns = log.read_columns(run.path)
    if metric not in columns:
        return None
    indices = np.flatnonzero(np.isfinite(columns[metric]))
    best, last = indices[columns[metric][indices].argmin()], indices[-1]
    values = {f"best_{name}": columns[name][best].item() for name in (metric, *others, "step")}
    values |= {f"last_{name}": columns[name][last].item() for name in (metric, "step")}
    protocol |= dict(image_size=run.geometry.size, data=run.digest[:12])
    return Scores(values, protocol, metric, [columns[name][indices] for name in ("step", metric)])


def read_logged_fid(run: Run) -> Scores | None:
    protocol = dict(features=run.scoring.eval_features, num=run.scoring.eval_num)
    return _read_curve(run, "fid", protocol, "kid")


def read_monitor_score(run: Run) -> Scores | None:
    features = "efficientnet" if run.config.critic_weight else "random"
    if run.config.critic_weight:
        features += f" at {run.config.critic_size} with {run.config.backbone_padding} padding"
    return _read_curve(run, "score", dict(features=features))


def read_evaluation(run: Run) -> Scores | None:
    """Read what `evaluate --output=RUN/scores.json` wrote."""
    if not (path := run.path / SCORES_FILE).exists():
        return None
    try:
        record: dict[str, Any] = dict(
            balanced=False, truncation=1.0, step=None, data_digest=run.digest
        )
        record |= json.loads(path.read_bytes())
        values = {key: None if record[key] is None else float(record[key]) for key in EVALUATE_KEYS}
        protocol = {key: record[key] for key in EVALUATE_PROTOCOL}
        return Scores(values, protocol | dict(data=record["data_digest"][:12]))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} must hold the FID record of `evaluate`. Received: {error!r}"
        ) from None
