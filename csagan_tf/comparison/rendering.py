"""Groups of runs as table cells, as curves, and as the bytes of each output format."""

import dataclasses
import statistics
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from csagan_tf.comparison.scores import Scores
from csagan_tf.errors import UserError, format_option
from csagan_tf.utils import image_grid, outputs, tables

PURPOSE, KINDS = "a comparison", (".csv", ".md", ".tex", *image_grid.FIGURE_KINDS)
COLOUR_COUNT, LINE_STYLES = 10, ("-", "--", ":", "-.")


@dataclasses.dataclass(frozen=True)
class RunGroup:
    """Runs with equal settings but for the seed, and one protocol."""

    settings: dict[str, Any]  # Those that differ between the groups.
    setting_texts: dict[str, str]
    protocol: str
    run_dirs: list[str]
    scores: list[list[Scores]]  # For each run, from each source.

    def get_values(self) -> dict[str, list[float]]:
        """Return each score's values over the runs that have it."""
        values: dict[str, list[float]] = {}
        for source in (source for sources in self.scores for source in sources):
            for name, value in source.values.items():
                values.setdefault(name, []).extend([] if value is None else [value])
        return values

    def get_row(self) -> dict[str, Any]:
        row = self.settings | dict(runs=len(self.run_dirs))
        for name, values in self.get_values().items():
            row[name] = statistics.fmean(values) if values else None
            row[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
        return row | dict(protocol=self.protocol, run_dirs=self.run_dirs)


def _format_score(name: str, mean: float | None, std: float | None) -> str:
    style = ",.0f" if name.endswith("step") else ".2f" if name.endswith(("fid", "score")) else ".4f"
    if mean is None:
        return ""
    return f"{mean:{style}}" + (f" \u00b1 {std:{style}}" if std else "")


def format_cells(groups: Sequence[RunGroup]) -> list[list[str]]:
    """Return the header and a row for each group. Unequal protocols get a column of numbers."""
    names = [name for name in groups[0].get_values() if any(g.get_values()[name] for g in groups)]
    protocols = list(dict.fromkeys(group.protocol for group in groups))
    column_count = len(groups[0].settings) + len(names) + 1 + (len(protocols) > 1)
    rows = [[*groups[0].settings, "runs", *names, "protocol"]]
    for group in groups:
        row = group.get_row()
        cells = (_format_score(name, row[name], row[f"{name}_std"]) for name in names)
        number = protocols.index(group.protocol) + 1
        rows.append([*group.setting_texts.values(), str(row["runs"]), *cells, str(number)])
    return [row[:column_count] for row in rows]


def plot_curves(groups: Sequence[RunGroup]) -> Figure:
    """Draw a line for each run, in its group's style. Each protocol has its own axes."""
    source_index = 0 if groups[0].scores[0][0].metric else -1
    if not (metric := groups[0].scores[0][source_index].metric):
        raise UserError(f"Curves need runs that were trained with {format_option('eval_every')}.")
    protocols = list(dict.fromkeys(group.protocol for group in groups))
    figure = Figure(figsize=(6.5 * len(protocols), 4.2 + 0.2 * len(groups)), layout="constrained")
    all_axes = figure.subplots(1, len(protocols), squeeze=False)[0]
    handles, labels = list[Line2D](), list[str]()
    for index, group in enumerate(groups):
        axes, first = all_axes[protocols.index(group.protocol)], group.scores[0][source_index]
        name = "FID" if metric == "fid" else metric
        axes.set(xlabel="step", ylabel=f"{name} ({first.protocol['features']})", yscale="log")
        axes.set_title(textwrap.fill(first.format_protocol(), 90), fontsize=8)
        style = f"C{index % COLOUR_COUNT}.{LINE_STYLES[index // COLOUR_COUNT % len(LINE_STYLES)]}"
        lines = [axes.plot(*sources[source_index].curve, style)[0] for sources in group.scores]
        label = ", ".join(f"{key}={text}" for key, text in group.setting_texts.items())
        handles.append(lines[0])
        labels.append(tables.shorten_text(label or ", ".join(group.run_dirs), 100))
    legend = figure.legend(handles, labels, loc="outside lower center", fontsize=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def render_output(kind: str, groups: Sequence[RunGroup], notes: Sequence[str]) -> bytes:
    marker = outputs.format_marker(PURPOSE)
    if kind in image_grid.FIGURE_KINDS:
        return image_grid.encode_figure(plot_curves(groups), kind, PURPOSE)
    if kind == ".csv":  # CSV has no comments, so the marker is a column.
        rows = [
            group.get_row()
            | group.setting_texts
            | dict(run_dirs=" ".join(group.run_dirs), source=marker)
            for group in groups
        ]
        text = tables.format_csv([list(rows[0]), *(list(row.values()) for row in rows)])
    elif kind == ".md":
        table = tables.format_markdown(format_cells(groups))
        text = "\n\n".join([table, *map(tables.escape_markdown, notes), f"<!-- {marker} -->\n"])
    else:
        comments = (f"% {tables.shorten_text(line, 1000)}\n" for line in [marker, *notes])
        text = "".join([*comments, tables.format_latex(format_cells(groups)), "\n"])
    return text.encode(errors="backslashreplace")
