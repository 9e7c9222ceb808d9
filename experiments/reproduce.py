"""Train the paper's models, and write its Table 1, its figures 5 to 9, and quality curves.

    python -m experiments.reproduce --scale=small --mnist_dir=MNIST --celeba_dir=CELEBA

Repeat the command to resume. A model whose result file is complete is not trained again, even
if its run directory is gone.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from csagan_tf.runs import checkpoints, log
from csagan_tf.utils import outputs
from experiments.paper import protocol, tables

SCALE = flags.DEFINE_enum("scale", "small", list(protocol.SCALES), "How large the experiment is.")
DATA = {
    name: flags.DEFINE_string(f"{name}_dir", "", f"Where {name} is.") for name in protocol.EPOCHS
}
DATASETS = flags.DEFINE_list("datasets", ["mnist", "celeba"], "Train only on these.")
MODELS = flags.DEFINE_list("models", list(protocol.MODELS), "Train only these.")
WORK = flags.DEFINE_string("work", "runs/reproduction", "Where the run directories go.")
RESULTS = flags.DEFINE_string(
    "results", "runs/reproduction/results", "Where results and figures go."
)
EXTRA = flags.DEFINE_multi_string("flag", [], "One more flag for `train`, such as its precision.")


def run_command(*arguments: str) -> None:
    if status := subprocess.run([sys.executable, "-m", "csagan_tf.main", *arguments]).returncode:
        sys.exit(status)


def evaluate_run(run: Path, features: str, num: int) -> dict[str, Any]:
    run_command(
        "evaluate",
        f"--run_dir={run}",
        f"--features={features}",
        f"--num={num}",
        f"--output={run / 'scores.json'}",
    )
    return json.loads((run / "scores.json").read_text())


def reproduce_run(dataset: str, model: str, seed: int, results: Path) -> None:
    scale, name = protocol.SCALES[SCALE.value], f"{dataset}-{model}-{seed}"
    run, path = Path(WORK.value, SCALE.value, name), results / f"{name}.json"
    record = json.loads(path.read_text()) if path.exists() else {}
    if "final" in record:
        return
    settings = [f"--dataset={dataset}", f"--data_dir={DATA[dataset].value}", f"--seed={seed}"]
    settings += [*scale.flags[dataset], *protocol.MODELS[model].flags, *EXTRA.value]
    settings += scale.get_scoring_flags(dataset)
    figure_epochs = () if seed else protocol.FIGURE_EPOCHS[dataset].get(model, ())
    conditions = protocol.get_conditions(dataset, model)
    curve = record.get("curve", {}) if checkpoints.list_checkpoints(run) else {}
    for epoch, step in scale.get_evaluation_steps(dataset):
        if str(epoch) in curve:
            continue
        run_command("train", *settings, f"--steps={step}", f"--run_dir={run}")
        if epoch in figure_epochs:
            condition_flags = [f"--condition={condition}" for condition in conditions]
            output = f"--output={results / name}-{epoch}.npz"
            num = f"--num={protocol.get_figure_count(conditions)}"
            run_command("sample", f"--run_dir={run}", *condition_flags, num, output, "--overwrite")
        scores = evaluate_run(run, "judge", min(scale.samples, protocol.CURVE_SAMPLES))
        curve[str(epoch)] = protocol.get_curve_point(step, scores)
        record = dict(curve=curve, ran="the csagan command")
        if epoch == protocol.EPOCHS[dataset]:
            record["final"] = evaluate_run(run, scale.features, scale.samples)
            record["final"]["best_fid"] = np.nanmin(log.read_columns(run)["fid"])
        with outputs.open_atomic(path) as file:
            file.write(json.dumps(record, indent=1).encode())


def main(_: list[str]) -> None:
    if unknown := set(DATASETS.value) - set(DATA) | set(MODELS.value) - set(protocol.MODELS):
        raise app.UsageError(f"There is no data set or model named {min(unknown)}.")
    results = Path(RESULTS.value, SCALE.value)
    for model in MODELS.value:
        entry = protocol.MODELS[model]
        for dataset in (name for name in DATASETS.value if name in entry.datasets):
            for seed in entry.seeds:
                reproduce_run(dataset, model, seed, results)
    tables.write_report(results)
    print(f"The table and the figures are in {results}")


if __name__ == "__main__":
    app.run(main)
