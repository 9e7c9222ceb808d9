"""Train and score the default preset on small sets of photos, and print the docs' table.

    python -m experiments.photos.benchmark --data_dir=DATA [--flag=--init_from=none]

DATA holds `flowers/`, `flowers_more.zip`, `caltech101.zip` and `celeba/`. Each run trains until
each of `--minutes` or, if given, `--steps`. Repeat the command to resume.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from absl import app, flags

import csagan_tf
from csagan_tf.utils import runtime
from experiments.photos.datasets import SPLITS, Arrays
from experiments.photos.scoring import Scorer

DATA_DIR = flags.DEFINE_string("data_dir", None, "Where the data is.", required=True)
OUTPUT = flags.DEFINE_string("output_dir", "runs/photos", "Where the runs and their scores go.")
SETS = flags.DEFINE_multi_enum("set", list(SPLITS)[:5], list(SPLITS), "The sets to train on.")
MINUTES = flags.DEFINE_multi_float("minutes", [1, 5], "Training times at which a run is scored.")
STEPS = flags.DEFINE_multi_integer("steps", [], "Steps at which it is scored instead.")
SEED_COUNT = flags.DEFINE_integer("seed_count", 2, "Runs on each set.")
EXTRA = flags.DEFINE_multi_string("flag", [], "One more flag for `train`.")
FORMATS = dict(step=",.0f", gap=",.0f", coverage=".2f", accuracy=".2f", steering=".2f")


def get_stops() -> dict[str, str]:
    """Return the name of each point at which a run is scored, and the flag that trains up to it."""
    if STEPS.value:
        return {f"{steps} steps": f"--steps={steps}" for steps in STEPS.value}
    increments = np.diff([0, *MINUTES.value])
    return {f"{m:g} min": f"--minutes={i}" for m, i in zip(MINUTES.value, increments, strict=True)}


def score_run(run_dir: Path, train: Arrays, seed: int, scorer: Scorer) -> dict[str, dict]:
    """Train and score the stops that the run's `.json` file lacks. Return the scores of all."""
    scores_path, dataset = run_dir.with_suffix(".json"), run_dir.with_suffix(".npz")
    scores = json.loads(scores_path.read_text("utf-8")) if scores_path.exists() else {}
    np.savez(dataset, allow_pickle=False, **train)
    for stop, limit in get_stops().items():
        if stop in scores:
            continue
        settings = [f"--dataset={dataset}", f"--image_size={train['images'].shape[1]}"]
        settings += [f"--seed={seed}", f"--run_dir={run_dir}", limit, *EXTRA.value]
        subprocess.run([sys.executable, "-m", "csagan_tf.main", *settings], check=True, stdout=2)
        model = csagan_tf.load(run_dir)
        scores[stop] = dict(step=model.step, **scorer.score_model(model))
        scores_path.write_text(json.dumps(scores), "utf-8")
    return scores


def main(_: list[str]) -> None:
    runtime.start_tensorflow()
    from csagan_tf.evaluation import features

    directory, extract = Path(OUTPUT.value), features.from_dinov2().extract_features
    directory.mkdir(parents=True, exist_ok=True)
    lines = [f"| set | training | {' | '.join(FORMATS)} |", "|---" * (2 + len(FORMATS)) + "|"]
    for name in SETS.value:
        train, reference = SPLITS[name](Path(DATA_DIR.value))
        scorer = Scorer(train, reference, extract)
        if name == "unequal":  # Its reference has 17 daisies.
            balanced = SPLITS["flowers"](Path(DATA_DIR.value))[1]
            scorer.fit_classifier(extract(balanced["images"]), balanced["labels"])
        runs = [
            score_run(directory / f"{name}-{seed}", train, seed, scorer)
            for seed in range(SEED_COUNT.value)
        ]
        for stop in get_stops():
            means = {key: np.mean([run[stop][key] for run in runs]) for key in FORMATS}
            cells = (format(mean, FORMATS[key]) for key, mean in means.items())
            lines.append(f"| {name} | {stop} | {' | '.join(cells)} |")
    print(*lines, sep="\n")


if __name__ == "__main__":
    app.run(main)
