from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from csagan_tf.data.config import DataConfig
from csagan_tf.evaluation import copies
from csagan_tf.evaluation.generated import GeneratedImages
from tests.support import make_smooth_images, prepare_dataset


def write_images(directory, images):
    Path(directory).mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"{directory}/{index:03d}.png")


@pytest.mark.parametrize("shift", [0, 1])
def test_copies_of_a_whole_class_are_named_among_many_samples(monkeypatch, shift):
    """They are under 2% of the samples, and lie beyond those that get the full search."""
    monkeypatch.setattr(copies, "CHUNK_SIZE", 100)
    monkeypatch.setattr(copies, "FULL_SEARCH_COUNT", 200)
    training = make_smooth_images(0, 48, 16)
    write_images("real/roses", training[:40])
    write_images("real/tulips", training[40:])
    Path("real/roses/000_corrupt.png").write_bytes(b"corrupt")
    write_images("generated/tulips", make_smooth_images(1, 500, 16))
    write_images("generated/tulips", np.roll(training[40:], shift, 1))
    Path("generated/roses").mkdir()
    Path("generated/tulips/499.png").move_into("generated/roses")

    real = prepare_dataset("real", skip_damaged=True)
    config = DataConfig(dataset="real", skip_damaged=True)
    generated = GeneratedImages.from_path("generated", real, config, 500)
    copy_report = copies.CopyReport(real, None)
    for images, _ in generated.batches:
        copy_report.add_batch(images, np.zeros(len(images)))
    entries, per_label = copy_report.summarize_copies(
        np.array([1, 499]), generated.get_names, real.read_image_names
    )
    names = [f"tulips/{index:03d}.png" for index in range(8)]
    assert sorted(entries["copies"], key=lambda copy: copy["generated"]) == [
        dict(generated=name, training=name, labels=["tulips"]) for name in names
    ]
    assert (entries["memorized"], entries["memorized_labels"]) == (True, ["tulips"])
    assert entries["copied_share"] == 8 / 500
    assert per_label["tulips"] == dict(
        copy_count=8, copied_share=8 / 499, copied_training_count=8, memorized=True
    )
    assert per_label["roses"]["copy_count"] == 0
