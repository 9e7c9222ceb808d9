"""Edit photos that training never saw, and measure what changes and what stays.

python -m experiments.checks.edits --model=runs/faces --dataset=seen.npz --photos=unseen.npz

With attributes, each of `--flip` is inverted. With classes, which
must be digits, each photo is turned into another digit.
"""

import time

import numpy as np
from absl import app, flags
from scipy.spatial.distance import cdist

import csagan_tf
from csagan_tf.data import cache, decoding
from csagan_tf.data.config import DataConfig
from csagan_tf.data.images import DecodeOptions
from csagan_tf.utils import runtime

MODEL = flags.DEFINE_string("model", None, "Whatever csagan_tf.load takes.", required=True)
DATASET = flags.DEFINE_string("dataset", None, "Real data for the classifier.", required=True)
PHOTOS = flags.DEFINE_string("photos", None, "Labelled photos to edit.", required=True)
FLIP = flags.DEFINE_list("flip", "Smiling,Eyeglasses,Bangs", "The attributes to change.")
NUM = flags.DEFINE_integer("num", 100, "How many photos, from the first on.")
CLASSIFIER_SIZE = 32  # Enough for these labels, and quick to train.


def measure_slant_and_stroke(digits: np.ndarray) -> np.ndarray:
    """Return `[N,2]`: the shear of the ink, and its area over half the length of its outline."""
    ink = digits[..., 0] / 255
    weights = ink / ink.sum((1, 2), keepdims=True)
    y, x = (v - (weights * v).sum((1, 2), keepdims=True) for v in np.indices(ink.shape[1:]))
    outline = np.hypot(*np.gradient(ink, axis=(1, 2))).sum((1, 2))
    shear = (weights * x * y).sum((1, 2)) / (weights * y * y).sum((1, 2))
    return np.stack([shear, 2 * ink.sum((1, 2)) / outline], 1)


def measure_style(digits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return slant and stroke, less the mean of each digit's class."""
    measures = measure_slant_and_stroke(digits)
    return measures - np.stack([measures[classes == digit].mean(0) for digit in classes])


def main(_: list[str]) -> None:
    runtime.start_tensorflow()
    from csagan_tf.evaluation import classifier, features

    model = csagan_tf.load(MODEL.value)
    labels, size = model.sampler.labels, model.geometry.size
    unseen = cache.prepare_dataset(DataConfig(dataset=PHOTOS.value, image_size=size))
    photos, truth = unseen.get_examples(slice(NUM.value))
    classifier_size = size if model.geometry.shorter_side <= CLASSIFIER_SIZE else CLASSIFIER_SIZE
    label_classifier = classifier.EvaluationClassifier(
        cache.prepare_dataset(DataConfig(dataset=DATASET.value, image_size=classifier_size))
    )

    def compute_logits(images: np.ndarray) -> np.ndarray:
        [small] = decoding.resize_arrays([images], DecodeOptions(size=classifier_size))
        return label_classifier.compute_logits(small.pixels[..., : images.shape[3]])

    editor, start = model.get_editor(), time.process_time()
    projections = [editor.analyze_image(photo, labels.parse_condition(None)) for photo in photos]
    print(f"An analysis takes {(time.process_time() - start) / len(photos):.2f} CPU seconds.")
    print(f"In distribution: {np.mean([p.is_in_distribution for p in projections]):.0%}")

    def edit_images(conditions: list[str]) -> np.ndarray:
        pairs = zip(projections, map(labels.parse_condition, conditions), strict=True)
        edits = [editor.compute_edit(*pair, 1.0).pixels for pair in pairs]
        return np.rint(edits).clip(0, 255).astype(np.uint8)

    indices = np.arange(len(photos))
    if labels.is_multiclass:
        targets = (truth.argmax(1) + 1 + indices % 9) % 10
        results = edit_images([labels.names[digit] for digit in targets])
        pairs = zip(
            measure_style(photos, truth.argmax(1)).T, measure_style(results, targets).T, strict=True
        )
        slant, stroke = (np.corrcoef(*pair)[0, 1] for pair in pairs)
        print(f"Target digit accuracy: {np.mean(compute_logits(results).argmax(1) == targets):.0%}")
        print(f"Correlation with the original: slant {slant:.2f}, stroke {stroke:.2f}")
        return
    dinov2 = features.from_dinov2()
    originals = dinov2.extract_features(photos)
    for name in FLIP.value:
        index = labels.names.index(name)
        targets = 1 - truth[:, index].astype(int)
        results = edit_images([f"{name}={value}" for value in targets])
        before, after = ((compute_logits(x)[:, index] > 0) == targets for x in (photos, results))
        is_preserved = cdist(dinov2.extract_features(results), originals).argmin(1) == indices
        print(
            f"{name}: shows in {after.mean():.0%} ({before.mean():.0%} before the edit); added "
            f"{after[targets == 1].sum()} of {targets.sum()}; nearest photo is the original in "
            f"{is_preserved.mean():.0%}"
        )


if __name__ == "__main__":
    app.run(main)
