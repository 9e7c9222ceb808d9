"""`evaluate --downstream`: whether `augment`'s samples improve a classifier."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from csagan_tf.augmentation.intervals import Stratum, estimate_recall
from csagan_tf.augmentation.options import DownstreamOptions
from csagan_tf.augmentation.run_inputs import RunInputs
from csagan_tf.augmentation.targets import Target
from csagan_tf.augmentation.top_up import PHOTO_SIZE
from csagan_tf.augmentation.unseen_images import UnseenImages, load_test_images
from csagan_tf.errors import UserError, format_option
from csagan_tf.evaluation import evaluator
from csagan_tf.evaluation.options import EvaluateOptions
from csagan_tf.settings import Overrides, get_fields
from csagan_tf.utils import outputs
from csagan_tf.utils.progress_bars import TransientProgressBar

CONTROLS, TREATMENT = ("real", "oversampled", "oversampled_transformed"), "real_and_samples"
EPOCH_COUNT, MIN_STEPS, MAX_STEPS = 3, 500, 10_000
RARE_FRACTION = 0.5  # A rare label's real images are at most this fraction of its target count.


def is_requested(options: Overrides[DownstreamOptions], others: Overrides[EvaluateOptions]) -> bool:
    """Return the value of `downstream`. A setting that has no effect with it is an error."""
    is_downstream = options.get("downstream", False)
    unused = [name for name in get_fields(DownstreamOptions) if options.get(name)]
    if is_downstream:
        unused = [
            name for name in ("generated", "inception2015", "num", "balanced") if others.get(name)
        ]
    if unused:
        relation = "with" if is_downstream else "without"
        raise UserError(
            f"{format_option(unused[0])} has no effect {relation} {format_option('downstream')}."
        )
    return is_downstream


def oversample_indices(rows: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """Return the real images' indices, with repeats where `TopUp.add_samples` adds samples."""
    indices = np.arange(len(rows))
    for target in sorted(targets, key=lambda target: target.real_count):
        mask = target.get_mask(rows)
        count = max(target.count - mask[indices].sum(), 0)
        indices = np.r_[indices, np.resize(np.flatnonzero(mask), count)]
    return indices


def run_downstream_test(
    inputs: RunInputs, options: DownstreamOptions, output: str
) -> dict[str, Any]:
    topped_up = [target for target in inputs.targets if target.real_count < target.count]
    if not topped_up:
        raise UserError(
            "No label needs a sample: each has its target count. Give a larger "
            f"{format_option('per_class')}."
        )
    test_paths = [options.test_dataset, options.test_labels]
    path = output and evaluator.validate_record_path(output, test_paths, inputs.config, inputs.run)
    test = load_test_images(inputs, options)
    tested = [target for target in inputs.targets if target.get_mask(test.rows).any()]
    if not inputs.real.labels.is_multiclass:  # An attribute needs images with and without it.
        tested = [target for target in tested if not target.get_mask(test.rows).all()]
    rare = [target for target in topped_up if target.real_count <= RARE_FRACTION * target.count]
    if not (rare := [target for target in rare or topped_up if target in tested]):
        raise UserError(
            f"The test images must include a rare label, such as {topped_up[0].name!r}."
        )
    hits, protocol = _train_classifiers(inputs, options, test)
    record = summarize_hits(hits, test.rows, tested, rare, inputs.real.labels.is_multiclass)
    untested = [target.name for target in inputs.targets if target not in tested]
    notes = [f"The test images can't score the labels: {', '.join(untested)}."] * bool(untested)
    record |= dict(protocol, notes=test.notes + notes, source=outputs.MARKER)
    if path:
        with outputs.open_atomic(path) as file:
            file.write(json.dumps(record, indent=1).encode())
    return record


def _train_classifiers(
    inputs: RunInputs, options: DownstreamOptions, test: UnseenImages
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return each training set's hits `[seeds, images, 1 or K]`, and the protocol."""
    geometry, is_multiclass = inputs.real.geometry, inputs.real.labels.is_multiclass
    with contextlib.closing(inputs.create_top_up()) as top_up:
        from csagan_tf.augmentation.classifier import BATCH_SIZE, DownstreamClassifier

        real_count, repeated = len(top_up.rows), oversample_indices(top_up.rows, inputs.targets)
        top_up.add_samples()
        balanced_count, per_label = len(top_up.rows), top_up.summarize_labels()
        top_up.add_samples(first_index=real_count)
        training_sets = {  # The indices of its images, and whether they are transformed.
            "real": (np.arange(real_count), False),
            "oversampled": (repeated, False),
            "oversampled_transformed": (repeated, True),
            TREATMENT: (np.arange(balanced_count), True),
            "samples_only": (np.arange(real_count, len(top_up.rows)), True),
        }
        default_steps = int(
            np.clip(EPOCH_COUNT * balanced_count // BATCH_SIZE, MIN_STEPS, MAX_STEPS)
        )
        step_count, seed_count = options.classifier_steps or default_steps, options.classifier_seeds
        mirror = inputs.run.config.mirror or (
            geometry.channels > 1 and geometry.shorter_side >= PHOTO_SIZE
        )
        classifier = DownstreamClassifier(geometry, is_multiclass, step_count, mirror)
        hits: dict[str, list[np.ndarray]] = {name: [] for name in training_sets}
        with TransientProgressBar(
            desc="Training classifiers", total=len(hits) * seed_count * step_count
        ) as bar:
            for name, (indices, is_transformed) in training_sets.items():
                for seed in range(seed_count):
                    for batch in classifier.iterate_batches(indices, seed):
                        classifier.train_batch(*top_up.get_examples(batch), is_transformed)
                        bar.update()
                    logits = classifier.compute_logits(test.images)
                    is_correct = (logits > 0) == test.rows
                    if is_multiclass:
                        is_correct = (logits.argmax(1) == test.rows.argmax(1))[:, None]
                    hits[name].append(is_correct)
    protocol = dict(
        per_label=per_label,
        features=top_up.features,
        num_test=len(test.images),
        classifier_seeds=seed_count,
        classifier_steps=step_count,
    )
    return {name: np.array(values, np.int8) for name, values in hits.items()}, protocol


def summarize_hits(
    hits: dict[str, np.ndarray],
    rows: np.ndarray,
    targets: Sequence[Target],
    rare: Sequence[Target],
    is_multiclass: bool,
) -> dict[str, Any]:
    """Return each training set's scores, the margins over the best controls, and the verdict."""

    def make_stratum(index: int, value: int) -> Stratum:
        return Stratum(np.flatnonzero(rows[:, index] == value), 0 if is_multiclass else index)

    strata = {target.name: make_stratum(target.index, target.value) for target in targets}
    groups = dict(
        balanced_accuracy=[
            make_stratum(index, value)
            for index in sorted({target.index for target in targets})
            for value in ((1,) if is_multiclass else (1, 0))
        ],
        rare_recall=[strata[target.name] for target in rare],
    )
    scores: dict[str, dict[str, Any]] = {
        name: {metric: estimate_recall(values, group) for metric, group in groups.items()}
        | dict(recall={label: estimate_recall(values, [s]) for label, s in strata.items()})
        for name, values in hits.items()
    }
    margins: dict[str, dict[str, Any]] = {}
    for metric, group in groups.items():
        control = CONTROLS[np.argmax([scores[name][metric]["mean"] for name in CONTROLS])]
        margins[metric] = dict(
            estimate_recall(hits[TREATMENT] - hits[control], group, -1), control=control
        )
    verdict = "worse" if any(margin["high"] < 0 for margin in margins.values()) else "no_better"
    verdict = "better" if margins["balanced_accuracy"]["low"] > 0 else verdict
    return dict(
        verdict=verdict, margins=margins, training_sets=scores, rare_labels=[t.name for t in rare]
    )
