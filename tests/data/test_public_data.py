import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from csagan_tf.data import images
from csagan_tf.errors import UserError
from tests.support import get_labels_by_pixel_value, prepare_dataset, require_shared_data

FACES = {10: "Male", 20: "Smiling", 30: "Male, Smiling"}
ATTRIBUTES = [(1, -1), (-1, 1), (1, 1), (-1, -1)]


def make_face(pixel_value):
    """Flat only inside the paper's crop."""
    pixels = np.full((218, 178, 3), 255, np.uint8)
    pixels[57:185, 25:153] = pixel_value
    return pixels


def write_celeba(images_path, attributes, partition, count=4):
    names = [f"{index:06d}.jpg" for index in range(1, 5)]
    for path in (f"{images_path.removesuffix('.zip')}/x", attributes, partition or "x"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names[:count]):
        Image.fromarray(make_face(10 * index + 10)).save(
            f"{images_path.removesuffix('.zip')}/{name}", "PNG"
        )
    if images_path.endswith(".zip"):
        directory = Path(images_path.removesuffix(".zip"))
        shutil.make_archive(str(directory), "zip", directory.parent, directory.name)
        shutil.rmtree(directory)
    kaggle = attributes.endswith(".csv")
    gap = "," if kaggle else " "
    rows = [
        f"{name}{gap}{a:{1 if kaggle else 2}}{gap}{b}"
        for name, (a, b) in zip(names, ATTRIBUTES, strict=True)
    ]
    Path(attributes).write_text(
        "\r\n".join(["image_id,Male,Smiling" if kaggle else "4\r\nMale Smiling ", *rows])
    )
    if partition:
        rows = [f"{name}{gap}{split}" for name, split in zip(names, (0, 0, 0, 2), strict=True)]
        Path(partition).write_text("\n".join(["image_id,partition"] * kaggle + rows))


@pytest.mark.parametrize(
    "layout",
    [
        ("d/img_align_celeba.zip", "d/list_attr_celeba.txt", "d/list_eval_partition.txt"),
        (
            "d/Img/img_align_celeba.zip",
            "d/Anno/list_attr_celeba.txt",
            "d/Eval/list_eval_partition.txt",
        ),
        (
            "d/img_align_celeba/img_align_celeba",
            "d/list_attr_celeba.csv",
            "d/list_eval_partition.csv",
        ),
        (
            "d/celeba/img_align_celeba",
            "d/celeba/list_attr_celeba.txt",
            "d/celeba/list_eval_partition.txt",
        ),
        ("d/img_align_celeba", "d/list_attr_celeba.txt", None, 3),
    ],
)
def test_celeba_layouts(layout):
    write_celeba(*layout)
    data = prepare_dataset("celeba", data_dir="d")
    assert get_labels_by_pixel_value(data) == FACES
    assert data.images.shape[:3] == (3, 64, 64) and np.ptp(data.images[0]) == 0


def store_tfds(name, features, examples):
    tfds.dataset_builders.store_as_tfds_dataset(
        name=name,
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": list(enumerate(examples))},
        data_dir="prepared",
        disable_shuffling=True,
    )


def test_celeba_prepared_by_tensorflow_datasets():
    features = dict(
        image=tfds.features.Image(shape=(218, 178, 3)),
        attributes=dict(Male=np.bool_, Smiling=np.bool_),
    )
    rows = zip(FACES, ATTRIBUTES, strict=False)
    store_tfds(
        "celeb_a",
        features,
        [
            dict(image=make_face(s), attributes=dict(Male=a > 0, Smiling=b > 0))
            for s, (a, b) in rows
        ],
    )
    assert get_labels_by_pixel_value(prepare_dataset("celeba", data_dir="prepared")) == FACES


def test_any_tensorflow_dataset_with_classes():
    features = dict(
        photo=tfds.features.Image(shape=(None, None, 1)),
        kind=tfds.features.ClassLabel(names=["x", "y"]),
    )
    store_tfds(
        "things",
        features,
        [dict(photo=np.full((20 + k, 30, 1), k, np.uint8), kind=k % 2) for k in range(3)],
    )
    assert get_labels_by_pixel_value(prepare_dataset("tfds:things", data_dir="prepared")) == {
        0: "x",
        1: "y",
        2: "x",
    }


@pytest.mark.parametrize(
    ("name", "file"), [("celeba", "img_align_celeba.zip"), ("mnist", "train-images")]
)
def test_a_failed_download_says_what_to_fetch(monkeypatch, name, file):
    monkeypatch.setattr(tfds, "builder", lambda *args, **kwargs: 1 / 0)
    with pytest.raises(UserError, match=f"Fetch {file}.*data_dir"):
        prepare_dataset(name)


@pytest.mark.parametrize(("ending", "pack"), [(".gz", gzip.compress), ("", bytes)])
def test_mnist_idx(ending, pack):
    Path("d/raw").mkdir(parents=True)
    images = Path(f"d/raw/train-images-idx3-ubyte{ending}")
    images.write_bytes(
        pack(np.array([2051, 2, 28, 28], ">u4").tobytes() + bytes([5] * 784 + [6] * 784))
    )
    Path(f"d/raw/train-labels-idx1-ubyte{ending}").write_bytes(
        pack(np.array([2049, 2], ">u4").tobytes() + b"\x07\x03")
    )
    assert get_labels_by_pixel_value(prepare_dataset("mnist", data_dir="d")) == {5: "7", 6: "3"}
    images.write_bytes(images.read_bytes()[:-9])
    with pytest.raises(UserError, match="not a valid idx file"):
        prepare_dataset("mnist", data_dir="d")


def test_the_shipped_digits_are_mnists_first():
    complete, small = (
        prepare_dataset("mnist", data_dir=str(require_shared_data("mnist"))),
        prepare_dataset("mnist_small"),
    )
    assert len(small.images) == 10_000
    for actual, expected in zip(
        small.get_examples(slice(None)), complete.get_examples(slice(10_000)), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


def make_photo(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (55, 45, 3), np.uint8)
    return Image.fromarray(coarse).resize((178, 218))


def test_tensorflow_prepares_faces_as_pillow_does(monkeypatch):
    write_celeba("d/img_align_celeba", "d/list_attr_celeba.txt", None)
    paths = sorted(Path("d/img_align_celeba").iterdir())
    for seed, path in enumerate(paths[:3]):  # Pillow gets the grey one, and the fourth, a PNG.
        make_photo(seed).convert("L" if seed == 2 else "RGB").save(path)
    expected = prepare_dataset("celeba", data_dir="d", celeba_decoder="pillow")
    calls, read = [], images.preprocess_file
    monkeypatch.setattr(images, "preprocess_file", lambda *given: calls.append(1) or read(*given))
    actual = prepare_dataset("celeba", data_dir="d")
    assert len(calls) == 2 and actual.digest == expected.digest
    assert 0 < np.abs(actual.images.astype(int) - expected.images).mean((1, 2, 3)).max() < 0.5

    paths[0].write_bytes(paths[0].read_bytes()[:-200])  # The cut lies below the face.
    make_photo(1).resize((200, 240)).save(paths[1])
    with pytest.raises(UserError, match=r"(?s)000001\.jpg: .*truncated.*000002\.jpg: 200x240"):
        prepare_dataset("celeba", data_dir="d")
    np.testing.assert_array_equal(
        prepare_dataset("celeba", data_dir="d", skip_damaged=True).images,
        actual.images[2:, :, :, :1],
    )


def test_tensorflow_datasets_faces_keep_their_digest():
    image = tfds.features.Image(shape=(218, 178, 3), encoding_format="jpeg")
    examples = [
        dict(image=np.asarray(make_photo(k)), attributes=dict(Male=k > 0)) for k in range(2)
    ]
    store_tfds("celeb_a", dict(image=image, attributes=dict(Male=np.bool_)), examples)
    actual, expected = (
        prepare_dataset("celeba", data_dir="prepared", **s)
        for s in ({}, dict(celeba_decoder="pillow"))
    )
    assert actual.digest == expected.digest
    assert 0 < np.abs(actual.images.astype(int) - expected.images).mean() < 0.5


def store_things(labels, rows):
    examples = [dict(image=np.full((16, 16, 1), k, np.uint8), **r) for k, r in enumerate(rows)]
    store_tfds("things", dict(image=tfds.features.Image(shape=(16, 16, 1)), **labels), examples)
    return lambda **settings: prepare_dataset("tfds:things", data_dir="prepared", **settings)


def test_a_tensorflow_dataset_with_no_labels():
    assert get_labels_by_pixel_value(store_things({}, [{}, {}])()) == {0: "", 1: ""}


def test_label_columns_chooses_among_label_features():
    named = tfds.features.ClassLabel
    read = store_things(
        dict(
            hue=named(names=["red", "blue"]),
            shape=named(names=["box", "ball"]),
            seen=tfds.features.Sequence(named(names=["sky", "sea"])),
            traits=dict(big=np.bool_, old=np.bool_),
        ),
        [
            dict(hue=0, shape=1, seen=[0, 1], traits=dict(big=True, old=False)),
            dict(hue=1, shape=-1, seen=[], traits=dict(big=True, old=True)),
        ],
    )
    with pytest.raises(UserError, match=r"(?s)several labels: hue, shape.*label_columns"):
        read()
    with pytest.raises(UserError, match="empty_cells='skip'"):
        read(label_columns="shape")
    assert get_labels_by_pixel_value(read(label_columns="shape", empty_cells="skip")) == {0: "ball"}
    assert get_labels_by_pixel_value(read(label_columns="hue,seen,traits")) == {
        0: "hue=red, seen:sky, seen:sea, big",
        1: "hue=blue, big, old",
    }
    first = read(label_columns="hue")
    assert get_labels_by_pixel_value(first) == {0: "red", 1: "blue"} and "shape" in first.notes[0]


def test_the_array_record_format_is_named():
    prepare_things = store_things({}, [{}])
    info_path = next(Path("prepared").rglob("dataset_info.json"))
    info_path.write_text(info_path.read_text().replace('"tfrecord"', '"array_record"'))
    with pytest.raises(UserError, match="ArrayRecord"):
        prepare_things()
