"""Groups runs that differ only in their seed, and ranks the groups."""

import contextlib
import dataclasses
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from csagan_tf import presets
from csagan_tf.comparison import rendering, scores
from csagan_tf.comparison.options import CompareOptions
from csagan_tf.comparison.scores import Scores
from csagan_tf.errors import UserError, format_list, format_option
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import format_flag
from csagan_tf.utils import outputs, paths, tables


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """`print` shows the table, and `pandas.DataFrame(comparison.rows)` takes it."""

    groups: list[rendering.RunGroup]
    notes: list[str]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """For each group: its settings, and each score's mean and `_std` over its runs."""
        return [group.get_row() for group in self.groups]

    def __repr__(self) -> str:
        return "\n".join(
            [tables.format_columns(rendering.format_cells(self.groups)), "", *self.notes]
        )

    def save(self, output: str | os.PathLike[str]) -> Path:
        """Write a `.csv`, `.md` or `.tex` table, or `.png`, `.pdf` or `.svg` curves."""
        path, kind = outputs.validate_output_path(output, rendering.KINDS, rendering.PURPOSE)
        content = rendering.render_output(kind, self.groups, self.notes)
        with outputs.open_atomic(path) as file:
            file.write(content)
        return path


def _get_implied_settings(run: Run) -> list[dict[str, Any]]:
    """Return the settings that the run's `model` and `preset` give, on a CPU and on a GPU."""
    names = {name: getattr(run.config, name) for name in ("model", "preset", "preset_row")}
    arguments = run.geometry, int(run.labels.counts.sum()), run.data.dataset
    with contextlib.suppress(UserError):
        return [vars(presets.configure(*arguments, gpu, **names)) for gpu in (False, True)]
    return []


def find_differing_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Return each run's settings that differ, but for its seed and what its model implies."""
    has_one_dataset = len({(run.digest, run.geometry) for run in runs}) == 1
    settings = [vars(run.config) | ({} if has_one_dataset else vars(run.data)) for run in runs]
    names = [
        name for name in settings[0] if len({s[name] for s in settings}) > 1 and name != "seed"
    ]
    named = [name for name in ("model", "preset") if name in names]
    if named:
        implied = list(map(_get_implied_settings, runs))

        def is_implied(name: str) -> bool:
            pairs = list(zip(settings, implied, strict=True))
            has_defaults = all(any(d.get(name) == s[name] for d in ds) for s, ds in pairs)
            keys = [tuple(s[key] for key in named) for s in settings]
            return has_defaults and len(set(keys)) == len(
                {(k, s[name]) for k, s in zip(keys, settings, strict=True)}
            )

        names = named + [name for name in names if name not in named and not is_implied(name)]
    return [{name: values[name] for name in names} for values in settings]


def _collect_scores(runs: Sequence[Run]) -> tuple[list[list[Scores]], list[str]]:
    """Return each run's scores from the sources that all runs have, and notes on the others."""
    sources, notes = list[list[Scores]](), list[str]()
    readers = {
        f"FID from {format_option('eval_every')}": scores.read_logged_fid,
        f"{scores.SCORES_FILE} from `evaluate`": scores.read_evaluation,
        "score in the log": scores.read_monitor_score,
    }
    for description, read_scores in readers.items():
        found = list(map(read_scores, runs))
        if sources and read_scores is scores.read_monitor_score:  # Only a fallback for the curves.
            protocols = {result and result.format_protocol() for result in found}
            if sources[0][0].metric or len(protocols) > 1:
                break
        lacking = [str(run.path) for run, result in zip(runs, found, strict=True) if not result]
        if not lacking:
            sources.append(list(filter(None, found)))
        elif any(found):
            notes.append(f"Left out: the {description}, which {lacking[0]} lacks.")
    if not sources:
        raise UserError(f"{lacking[0]} has no score yet. Train it further.")
    return [list(results) for results in zip(*sources, strict=True)], notes


def compare_runs(options: CompareOptions) -> Comparison:
    if not options.run_dirs:
        raise UserError("Give the run directories to compare, such as runs/a runs/b.")
    unique = {paths.expand_path(name).resolve(): name for name in options.run_dirs}
    runs = list(map(Run.open, unique.values()))
    results, notes = _collect_scores(runs)
    protocols = [
        "; ".join(f"{next(iter(s.values))}: {s.format_protocol()}" for s in sources)
        for sources in results
    ]
    examples = {protocol: run for run, protocol in zip(runs, protocols, strict=True)}
    if options.rank and len(examples) > 1:
        raise UserError(
            "These scores can't be ranked, since their protocols differ. Score the runs alike, or "
            f"list them with {format_option('rank', False)}."
            + format_list([f"{run.path}: {protocol}" for protocol, run in examples.items()])
        )
    groups: dict[Any, rendering.RunGroup] = {}
    for run, settings, sources, protocol in zip(
        runs, find_differing_settings(runs), results, protocols, strict=True
    ):
        texts = {
            name: format_flag(name, value).partition("=")[2] for name, value in settings.items()
        }
        group = rendering.RunGroup(settings, texts, protocol, [], [])
        group = groups.setdefault((protocol, *settings.values()), group)
        group.run_dirs.append(str(run.path))
        group.scores.append(sources)
    ordered = list(groups.values())
    if options.rank:
        metric = next(iter(results[0][0].values))
        ordered.sort(key=lambda group: statistics.mean(group.get_values()[metric]))
        notes.insert(0, f"Ranked by {metric}, lowest first. {protocols[0]}.")
    else:
        notes += [f"Protocol {number}: {text}." for number, text in enumerate(examples, 1)]
    if results[0][-1].metric == "score":
        notes.append(f"score is the cheap one of training. {format_option('eval_every')} logs FID.")
    if any(len(group.run_dirs) > 1 for group in ordered):
        notes.append("\u00b1 is the standard deviation over the runs of a row.")
    comparison = Comparison(ordered, notes)
    if options.output:
        comparison.save(options.output)
    return comparison
