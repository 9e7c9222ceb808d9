"""All the metrics of one set of generated images, as one record."""

from typing import Any

import numpy as np

from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.evaluation import conditions, features, metrics
from csagan_tf.evaluation.classifier import EvaluationClassifier
from csagan_tf.evaluation.copies import CopyReport, GetNames
from csagan_tf.evaluation.generated import GeneratedImages
from csagan_tf.evaluation.options import EvaluateOptions
from csagan_tf.evaluation.per_label import FeatureSet, compute_label_scores, make_thumbnails
from csagan_tf.memorization.search import TrainingFeatures
from csagan_tf.utils import outputs
from csagan_tf.utils.progress_bars import TransientProgressBar


def compute_report(
    data: CachedDataset, generated: GeneratedImages, options: EvaluateOptions, get_names: GetNames
) -> tuple[dict[str, Any], CopyReport]:
    """Score `generated` against `data`, whose image names `get_names` returns."""
    if options.features == "judge":
        extractor = features.from_classifier(classifier := EvaluationClassifier(data))
    else:  # The download comes first, so that it fails early.
        extractor = features.load_extractor(
            options.features, data, options.pretrained_dir, options.inception2015
        )
        classifier = EvaluationClassifier(data)
    indices = sample_indices(len(data.images), options.num)
    blocks = np.array_split(indices, len(indices) // features.BLOCK_SIZE + 1)
    real = FeatureSet(
        extractor.extract_real_features(data, indices),
        np.concatenate([make_thumbnails(data.images[block]) for block in blocks]),
        data.labels.combinations[data.rows[indices]],
    )
    copies = CopyReport(data, TrainingFeatures(real.features, indices, extractor.is_detailed))
    parts = []
    with TransientProgressBar(desc="Generated images", total=generated.count, unit="") as bar:
        for images, rows in generated.batches:
            values = extractor.extract_features(images)
            parts.append((values, make_thumbnails(images), rows, classifier.compute_logits(images)))
            copies.add_batch(images, values)
            bar.update(len(images))
    *arrays, logits = map(np.concatenate, zip(*parts, strict=True))
    fake = FeatureSet(*arrays)

    label_counts = fake.labels.sum(0, np.int64) if generated.is_labelled else None
    copy_entries, label_copies = copies.summarize_copies(
        label_counts, generated.get_names, get_names
    )
    record: dict[str, Any] = metrics.compute_metrics(real.features, fake.features) | copy_entries
    record |= dict(condition_accuracy=None, real_condition_accuracy=None, per_label={})
    notes = [
        "Compare these figures only with others of the same features, preprocessing and counts."
    ]
    if min(len(indices), generated.count) <= (width := real.features.shape[1]):
        notes.append(f"With at most {width} images, the feature count, FID is biased. KID is not.")
    if generated.is_labelled:
        record |= compute_label_scores(classifier, real, fake, logits)
        if any(entries["accuracy_withheld"] for entries in record["per_label"].values()):
            notes.append(
                "A label's accuracy is withheld unless the judge recognises its real images."
            )
    elif data.labels.names:
        notes.append("The generated images lack the real data's labels, so no label is scored.")
    flips = generated.measure_flips(classifier.compute_logits) if generated.measure_flips else {}
    for name, entries in record["per_label"].items():
        entries |= flips.get(name, {}) | label_copies[name]
    flip_accuracies = np.array([flip["switch_accuracy"] for flip in flips.values()])
    return record | dict(
        floor=metrics.compute_fid_baseline(real.features, fake.features),
        switch_accuracy=conditions.compute_mean(flip_accuracies),
        collapsed=[name for name, entries in record["per_label"].items() if entries["collapsed"]],
        features=options.features,
        preprocessing=extractor.preprocessing,
        image_size=data.geometry.size,
        data_digest=data.digest,
        balanced=options.balanced,
        num_generated=generated.count,
        num_real=len(indices),
        num_held_out=len(classifier.validation_indices),
        notes=[*notes, *extractor.notes, *generated.notes],
        source=outputs.MARKER,
    ), copies
