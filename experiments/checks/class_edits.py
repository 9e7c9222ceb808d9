"""Change the class of colour photos, and measure the estimate, the new class and what stays.

python -m experiments.checks.class_edits --model=RUN --dataset=SEEN --photos=UNSEEN --other=FACES

Ridge regression reads the new class from DINOv2 features, which training and editing never use.
"""

import time

import numpy as np
from absl import app, flags
from PIL import Image
from scipy.spatial.distance import cdist

import csagan_tf
from csagan_tf.data import cache
from csagan_tf.data.config import DataConfig
from csagan_tf.image_size import ImageSize
from csagan_tf.utils import runtime

MODEL = flags.DEFINE_multi_string("model", None, "Whatever csagan_tf.load takes.", required=True)
DATASET = flags.DEFINE_string("dataset", None, "Real data for the classifier.", required=True)
PHOTOS = flags.DEFINE_string("photos", None, "Labelled photos to edit.", required=True)
OTHER = flags.DEFINE_string("other", None, "Images that should get a warning.", required=True)
FIGURE = flags.DEFINE_string("figure", "", "A .png of the first photos, above each model's edits.")
PHOTO_COUNT, CLASSIFIER_EXAMPLE_COUNT, FIGURE_COLUMN_COUNT = 50, 128, 12


def sample_examples(dataset: str, size: ImageSize, count: int) -> tuple[np.ndarray, np.ndarray]:
    data = cache.prepare_dataset(DataConfig(dataset=dataset, image_size=size))
    return data.get_examples(np.random.default_rng(0).permutation(len(data.images))[:count])


def main(_: list[str]) -> None:
    runtime.start_tensorflow()
    from csagan_tf.evaluation import features

    models = [csagan_tf.load(name) for name in MODEL.value]
    size, labels = models[0].geometry.size, models[0].sampler.labels
    photos, truth = sample_examples(PHOTOS.value, size, PHOTO_COUNT)
    examples, example_labels = sample_examples(DATASET.value, size, CLASSIFIER_EXAMPLE_COUNT)
    others, _labels = sample_examples(OTHER.value, size, PHOTO_COUNT)
    extract_features = features.from_dinov2().extract_features
    example_features, photo_features = extract_features(examples), extract_features(photos)
    mean = example_features.mean(0)
    gram = (example_features - mean) @ (example_features - mean).T
    ridge = gram.diagonal().mean() * np.eye(len(gram))
    kernel = (example_features - mean).T @ np.linalg.solve(gram + ridge, example_labels)
    indices, classes, class_count = np.arange(len(photos)), truth.argmax(1), len(labels.names)
    targets, rows = (classes + 1 + indices % (class_count - 1)) % class_count, [photos]
    accuracy = np.mean(((photo_features - mean) @ kernel).argmax(1) == classes)
    print(f"The classifier reads {accuracy:.0%} of the unedited photos correctly.")

    for name, model in zip(MODEL.value, models, strict=True):
        start = time.process_time()
        editor, no_condition = model.get_editor(), labels.parse_condition(None)
        analyses = [editor.analyze_image(image, no_condition) for image in [*photos, *others]]
        setup_end = time.process_time()
        pairs = zip(analyses, map(labels.make_condition, targets), strict=False)
        edits = np.rint([editor.compute_edit(*pair, 1.0).pixels for pair in pairs]).astype(np.uint8)
        edit_seconds = (time.process_time() - setup_end) / len(photos)
        rows.append(edits)
        edit_features = extract_features(edits)
        has_class = ((edit_features - mean) @ kernel).argmax(1) == targets
        is_nearest = cdist(*(x.reshape(len(x), -1) for x in (edits, photos))).argmin(1) == indices
        is_flagged = np.array([not analysis.is_in_distribution for analysis in analyses])
        rates = {
            "correct estimate": [analyses[i].labels.argmax() == classes[i] for i in indices],
            "new class": has_class,
            "nearest in pixels": is_nearest,
            "both": has_class & is_nearest,
            "nearest in DINOv2": cdist(edit_features, photo_features).argmin(1) == indices,
            "photos with a warning": is_flagged[: len(photos)],
            "others with a warning": is_flagged[len(photos) :],
        }
        print(f"{name}: " + ", ".join(f"{key} {np.mean(x):.0%}" for key, x in rates.items()))
        print(f"CPU seconds: {setup_end - start:.1f} to set up, {edit_seconds:.2f} for an edit.")
    if FIGURE.value:
        figure = np.vstack([np.hstack(list(row[:FIGURE_COLUMN_COUNT])) for row in rows])
        Image.fromarray(figure).save(FIGURE.value)


if __name__ == "__main__":
    app.run(main)
