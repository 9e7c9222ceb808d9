"""What a run stores about its data reaches photos, scored images, samples and later runs."""

import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import csagan_tf
from csagan_tf.config import Config, Geometry
from csagan_tf.data.config import DataConfig
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.evaluation.generated import GeneratedImages
from csagan_tf.evaluation.options import EvaluateOptions
from csagan_tf.inference import loading
from csagan_tf.inference.batches import SampleRequest
from csagan_tf.labels import Labels
from csagan_tf.options import LatentOptions
from csagan_tf.runs import weights_file
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import Overrides
from csagan_tf.snapshot import Snapshot
from csagan_tf.training import run_setup
from tests.support import prepare_dataset, write_image


def write_scan(path, value):
    Image.new("I;16", (16, 16), value).save(write_image(path))


def start_run(init_from=None, **data_settings):
    model = Overrides(Config, dict(init_from=init_from))
    run, _ = run_setup.create_run(Path("run"), Overrides(DataConfig, data_settings), model)
    run.write_metadata()
    return Run.open("run")


def get_images(generated):
    images = np.concatenate([images for images, _ in generated.batches])
    return images[np.argsort(sample_indices(len(images), len(images)))]


def test_runs_and_weights_files_store_the_resolved_levels_and_the_groups():
    write_scan("data/a.png", 4000), write_scan("data/b.png", 10), write_scan("dim.png", 400)
    Path("t.csv").write_text("file,hue,age>=18,age>=65\na.png,red,1,1\nb.png,blue,1,0")
    run = start_run(dataset="data", labels="t.csv", label_columns="hue,age>=18,age>=65")
    snapshot = Snapshot(run.config, run.geometry, run.labels, {}, 0)
    weights_file.write_weights(Path("x.safetensors"), snapshot, run.preprocessing)
    exported = weights_file.read_weights(Path("x.safetensors"), trusted=True)
    for model in (csagan_tf.Model(snapshot, run), csagan_tf.Model(exported)):
        assert (model.preprocess_image("dim.png") == 25).all()
    assert run.labels.groups == exported.labels.groups == ("hue", "hue", "", "")


def test_generated_images_get_the_preprocessing_of_the_real_ones():
    write_scan("real/a.png", 4000), write_scan("real/b.png", 400), write_scan("dim/b.png", 400)
    Image.new("LA", (16, 16), (90, 100)).save("real/c.png")
    Path("real/truncated.png").touch()
    for settings in ({}, dict(white_level=2000, background="black")):
        config = DataConfig(dataset="real", skip_damaged=True, **settings)
        real = prepare_dataset(**vars(config))
        np.testing.assert_array_equal(
            get_images(GeneratedImages.from_path("real", real, config, 9)), real.images
        )
        np.testing.assert_array_equal(
            get_images(GeneratedImages.from_path("dim", real, config, 9)), real.images[1:2]
        )


def test_a_model_is_scored_on_the_labels_that_the_real_data_has():
    write_image("held_out/red/1.png"), write_image("held_out/blue/1.png")
    model = csagan_tf.load("digits")
    write_image("digits/7/1.png", size=(28, 28)), write_image("digits/3/1.png", size=(28, 28))
    generated = GeneratedImages.from_sampler(
        model.sampler, prepare_dataset("digits"), EvaluateOptions(num=8), LatentOptions()
    )
    rows = np.concatenate([rows for _, rows in generated.batches])
    assert generated.is_labelled and rows.shape == (8, 2) and (rows.sum(1) == 1).all()
    assert generated.notes == ["The real images lack the labels: 0, 1, 2, 4, 5, 6, 8, 9."]
    assert not GeneratedImages.from_sampler(
        model.sampler, prepare_dataset("held_out"), EvaluateOptions(num=8), LatentOptions()
    ).is_labelled


def test_init_from_reports_the_labels_that_match(capsys):
    parent, _ = loading.load_snapshot("digits", "latest")
    write_image("data/a.png"), write_image("data/b.png")
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows([["file", "label", "bold"], ["a.png", 7, 1], ["b.png", 3, 0]])
    run = start_run("digits", dataset="data", labels="t.csv", label_columns="label,bold")
    assert "2 of 3 labels matched" in capsys.readouterr().err
    assert run.labels.match_labels(parent.labels).tolist() == [3, 7, -1]


class FakeRequest(SampleRequest):
    def iterate_inputs(self):
        yield None, self.sampler.labels.combinations

    def iterate_images(self):
        yield np.zeros((len(self.sampler.labels.counts), 16, 16, 1), np.uint8)

    def _estimate_directory_bytes(self):
        return 0


@pytest.mark.parametrize(
    ("names", "rows", "groups"),
    [
        (("maybe", "no", "yes"), np.eye(3), ()),
        (("maybe", "no", "yes"), np.eye(3)[[1, 2, 1, 2, 1, 0]], ()),
        (("006", "007", "NA"), np.eye(3), ()),
        (("test", "train", "with_mask"), np.eye(3), ()),
        (
            ("split", "age>=18", "hue=red", "hue=blue"),
            [[1, 1, 1, 0], [0, 1, 0, 1]],
            ("", "", "hue", "hue"),
        ),
    ],
)
def test_a_sample_directory_is_read_with_the_same_labels(names, rows, groups):
    labels = Labels(names, np.uint8(rows), np.ones(len(rows), np.int64), groups)
    sampler = SimpleNamespace(labels=labels, geometry=Geometry(16, 1, len(names)))
    FakeRequest(sampler, [], 1.0).write_directory(Path("samples"), False)
    for data in (
        prepare_dataset("samples"),
        prepare_dataset("samples", labels="samples/labels.csv"),
    ):
        assert data.labels.names == names and (data.labels.totals == labels.totals).all()
        assert not groups or data.labels.groups == groups
