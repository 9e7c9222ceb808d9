"""The reproduction's table and figures, from whichever of its result files exist."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from csagan_tf.utils import image_grid
from csagan_tf.utils.tables import format_markdown
from experiments.paper.protocol import COMPARED, CONDITIONS, EPOCHS, FACES, MODELS

COLUMNS = dict(
    best_fid=".1f",
    fid=".1f",
    kid=".4f",
    precision=".2f",
    recall=".2f",
    condition_accuracy=".3f",
    real_condition_accuracy=".3f",
)
NOTE = (
    "Run by {ran}. Scored in {final[features]} features of {final[num_generated]:,} generated "
    "and {final[num_real]:,} real images."
)


def load_records(results: Path, dataset: str, model: str) -> list[dict[str, Any]]:
    """Return each seed's record, also where its run is not finished."""
    paths = sorted(results.glob(f"{dataset}-{model}-*.json"))
    return [record for path in paths if (record := json.loads(path.read_text()))["curve"]]


def format_cell(values: list[float | None], style: str) -> str:
    """One seed's value, or the mean of several with half their range."""
    present = [value for value in values if value is not None]
    half_range = f" \u00b1 {np.ptp(present) / 2:{style}}" if len(present) > 1 else ""
    return f"{np.mean(present):{style}}{half_range}" if present else ""


def format_table(results: Path) -> str:
    """The best FID and the last step's scores. Each row's notes say how it was run and scored."""
    groups = {
        (dataset, entry.title): finished
        for dataset in EPOCHS
        for model, entry in MODELS.items()
        if (finished := [r for r in load_records(results, dataset, model) if "final" in r])
    }
    finals = [record["final"] for records in groups.values() for record in records]
    columns = [name for name in COLUMNS if any(name in final for final in finals)]
    rows = [["data", "model", "seeds", *(name.replace("_", " ") for name in columns), "note"]]
    notes: dict[str, int] = {}
    for key, records in groups.items():
        cells = [format_cell([r["final"].get(n) for r in records], COLUMNS[n]) for n in columns]
        numbers = {notes.setdefault(NOTE.format(**record), len(notes) + 1) for record in records}
        rows.append([*key, str(len(records)), *cells, ", ".join(map(str, sorted(numbers)))])
    footer = (f"{number}. {note}" for note, number in notes.items())
    return "\n".join([format_markdown(rows), "", *footer, ""])


def format_best_scores(results: Path, dataset: str) -> str:
    """Each model's best epoch by the judge's distance, which is all that every curve holds."""
    lines = ["| model | best distance | at epoch | last distance |", "|---" * 4 + "|"]
    for model in ("sagan", *COMPARED, "concat", "deep"):
        if seeds := [record["curve"] for record in load_records(results, dataset, model)]:
            distances = [{e: point["distance"] for e, point in curve.items()} for curve in seeds]
            best = format_cell([min(one.values()) for one in distances], ".1f")
            epochs = ", ".join(min(one, key=one.__getitem__) for one in distances)
            last = format_cell([[*one.values()][-1] for one in distances], ".1f")
            lines.append(f"| {MODELS[model].title} | {best} | {epochs} | {last} |")
    return "\n".join([*lines, ""])


def plot_curves(results: Path) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    shown = {model: entry for model, entry in MODELS.items() if any(results.glob(f"*-{model}-*"))}
    for axes, dataset in zip(figure.subplots(1, 2), EPOCHS, strict=True):
        axes.set(
            title=dataset,
            xlabel="step",
            ylabel="Frechet distance in the judge's features",
            yscale="log",
        )
        for colour, (model, entry) in enumerate(shown.items()):
            style = ".-" if colour < 10 else ".--"  # matplotlib's colours repeat after ten.
            for seed, record in enumerate(load_records(results, dataset, model)):
                steps, distances = np.transpose(
                    [(p["step"], p["distance"]) for p in record["curve"].values()]
                )
                axes.plot(
                    steps, distances, style, color=f"C{colour}", label=None if seed else entry.title
                )
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(
        handles=[v for k, v in lines.items() if str(k)[0] != "_"],
        loc="outside right upper",
        fontsize=8,
    )
    return figure


def get_figure_rows(results: Path, number: int) -> list[tuple[str, np.ndarray]]:
    def load_samples(dataset: str, model: str, epoch: int) -> np.ndarray:
        """`[conditions, 8, S, S, C]`"""
        with np.load(results / f"{dataset}-{model}-0-{epoch}.npz") as arrays:
            return arrays["images"].reshape(-1, 8, *arrays["images"].shape[1:])

    if number == 5:
        return [
            (f"epoch {e}: {FACES[k]}", load_samples("celeba", "csagan", e)[k])
            for e in (5, 50)
            for k in (0, 1)
        ]
    if number == 6:
        rows = [
            (f"epoch 30: {FACES[k]}", load_samples("celeba", "csagan", 30)[k]) for k in range(2, 6)
        ]
        return rows + [("SAGAN, epoch 50", row) for row in load_samples("celeba", "sagan", 50)]
    if number == 7:
        return [
            (f"{MODELS[m].title}: {FACES[k]}", load_samples("celeba", m, 15)[k])
            for m in COMPARED
            for k in (0, 1)
        ]
    if number == 8:
        return [
            (f"epoch {e}", load_samples("mnist", "csagan", e)[:, k])
            for e in (1, 30)
            for k in range(4)
        ]
    return [
        (MODELS[m].title, load_samples("mnist", m, 5)[:, k]) for m in COMPARED for k in range(2)
    ]


def write_report(results: Path) -> None:
    results.mkdir(parents=True, exist_ok=True)
    (results / "table1.md").write_text(format_table(results), encoding="utf-8")
    datasets = [dataset for dataset in EPOCHS if any(results.glob(f"{dataset}-*.json"))]
    by_data = (f"## {dataset}\n\n{format_best_scores(results, dataset)}" for dataset in datasets)
    (results / "best.md").write_text("\n".join(by_data), encoding="utf-8")
    plot_curves(results).savefig(results / "curves.png")
    for number in range(5, 10):
        try:
            names, rows = zip(*get_figure_rows(results, number), strict=True)
        except FileNotFoundError as error:
            print(f"Figure {number} needs {error.filename}")
            continue
        digits = CONDITIONS["mnist"] if number > 7 else ()
        image_grid.render_grid(rows, names, digits).write_file(results / f"figure{number}.png")
