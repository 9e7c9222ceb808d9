import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from csagan_tf.errors import UserError
from csagan_tf.utils import process_pool
from tests.support import (
    COMMAND,
    get_environment,
    get_labels_by_pixel_value,
    get_shapes_settings,
    prepare_dataset,
    run_command,
    run_python,
    write_image,
)

PETS = {10: "cat", 20: "cat", 30: "dog"}


def write_pets(root):
    for pixel_value, name in PETS.items():
        write_image(f"{root}/{name}/{pixel_value}.png", pixel_value)


@pytest.mark.parametrize("inner", ["", "/train", "/pets/Train"])
@pytest.mark.parametrize("zipped", [False, True])
def test_class_directories_among_ignored_files(inner, zipped):
    write_pets(f"data{inner}")
    if inner:
        write_image(f"data{inner}/../test/cat/9.png", 99)
    Path("data/__MACOSX").mkdir()
    for ignored in (".DS_Store", "notes.txt", "__MACOSX/a.png", f".{inner}/cat/._10.png"):
        Path("data", ignored).write_text("BM is not a bitmap")
    data = prepare_dataset(shutil.make_archive("packed", "zip", "data") if zipped else "data")
    assert get_labels_by_pixel_value(data) == PETS
    assert data.images.shape == (3, 16, 16, 1) and data.labels.is_multiclass
    assert "notes.txt" in data.notes[0]


def test_a_class_may_be_called_train():
    write_image("data/train/1.png", 1), write_image("data/ship/1.png", 2)
    assert get_labels_by_pixel_value(prepare_dataset("data")) == {1: "train", 2: "ship"}


def test_prefixed_splits_and_contact_sheets():
    write_pets("data/seg_train"), write_image("data/seg_test/cat/9.png", 99)
    run_command("inspect", "--dataset=data", "--output=data/seg_train/cat/sheet.png")
    assert get_labels_by_pixel_value(prepare_dataset("data")) == PETS


def test_a_flat_directory_of_mixed_formats_under_any_extension():
    write_image("data/a.dat", (200, 0, 0), (90, 40), format="JPEG")
    write_image("data/b.jpg", 7, format="PNG")
    write_image("data/c", 9, (20, 300), format="TIFF")
    os.symlink(Path("data").resolve(), "data/loop")
    data = prepare_dataset("data")
    assert data.images.shape == (3, 64, 64, 3) and data.labels.names == ()
    write_image("data/thumbs/x.png")
    with pytest.raises(UserError, match="images beside directories"):
        prepare_dataset("data")


def test_all_corrupt_images_are_listed_at_once():
    write_pets("data")
    for index in range(70):  # Enough for worker processes.
        write_image(f"data/dog/more{index}.png", 30)
    Path("data/cat/empty.jpg").touch()
    Path("data/dog/cut.png").write_bytes(Path("data/dog/30.png").read_bytes()[:50])
    with pytest.raises(UserError, match=r"(?s)2 of 75 images.*cat/empty\.jpg.*dog/cut\.png"):
        prepare_dataset("data")
    assert get_labels_by_pixel_value(prepare_dataset("data", skip_damaged=True)) == PETS


def test_a_zip_is_read_without_extraction():
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.write(write_image("x.png", 5), "cat\\x.png")
        archive.write(write_image("x.png", 6), "dog/x.png")
        archive.writestr("../outside.png", Path("x.png").read_bytes())
    assert get_labels_by_pixel_value(prepare_dataset("data.zip")) == {5: "cat", 6: "dog"}
    assert not Path("../outside.png").exists() and sorted(os.listdir()) == ["data.zip", "x.png"]


FLAT_IMAGES = np.broadcast_to(np.uint8([10, 20, 30])[:, None, None], (3, 20, 20))


@pytest.mark.parametrize(
    "arrays",
    [
        dict(images=FLAT_IMAGES, labels=["cat", "cat", "dog"]),
        dict(images=np.asfortranarray(FLAT_IMAGES), labels=[0, 0, 1], label_names=["cat", "dog"]),
        dict(
            x_train=FLAT_IMAGES[..., None].repeat(3, 3),
            y_train=[[0], [0], [1]],
            label_names=["cat", "dog"],
        ),
        dict(
            train_images=FLAT_IMAGES,
            train_labels=[[0], [0], [1]],
            val_images=FLAT_IMAGES[:1],
            label_names=["cat", "dog"],
        ),
        dict(
            images=FLAT_IMAGES[..., None], labels=np.eye(2)[[1, 1, 0]], label_names=["dog", "cat"]
        ),
    ],
)
def test_npz_key_conventions(arrays):
    np.savez_compressed("data.npz", **arrays)
    data = prepare_dataset("data.npz")
    assert get_labels_by_pixel_value(data) == PETS and data.images.shape == (3, 20, 20, 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (dict(images=FLAT_IMAGES / 255), "must be uint8"),
        (dict(images=np.zeros((3, 3, 20, 20), np.uint8)), "must be uint8"),
        (dict(images=FLAT_IMAGES, labels=[0, 1]), "N = 3"),
        (dict(images=FLAT_IMAGES, labels=[0.5, 1, 0]), "whole class numbers"),
        (dict(images=FLAT_IMAGES, labels=np.array([{}, {}, {}])), "never unpickled"),
        (dict(images_path=FLAT_IMAGES), "no array `images`"),
    ],
)
def test_an_invalid_npz_is_rejected(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(UserError, match=message):
        prepare_dataset("data.npz")


def test_split_is_rejected_for_an_npz():
    np.savez("data.npz", train_images=FLAT_IMAGES, test_images=FLAT_IMAGES)
    with pytest.raises(UserError, match="`split` goes with a table"):
        prepare_dataset("data.npz", split="test")


def test_inspect_prints_counts_and_writes_the_training_images(shapes_dir, capsys):
    flags = [f"--dataset={shapes_dir}/images", f"--labels={shapes_dir}/labels.csv"]
    flags.append("--label_columns=colour,Is_Big")
    run_command("inspect", *flags)
    assert "12  Is_Big" in capsys.readouterr().out and Path("inspect.png").exists()
    run_command("inspect", *flags, "--output=all.npz")
    original, copy = prepare_dataset(**get_shapes_settings(shapes_dir)), prepare_dataset("all.npz")
    assert copy.labels.names == ("colour=blue", "colour=green", "colour=red", "Is_Big")
    assert copy.labels.groups == ("colour", "colour", "colour", "")
    for actual, expected in zip(
        original.get_examples(slice(None)), copy.get_examples(slice(None)), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


def test_inspect_writes_its_output_into_a_closed_pipe():
    write_pets("data")
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "inspect", "--dataset=data", "--output=x.npz"]
    subprocess.run(command, stdout=writer, env=get_environment(PYTHONUNBUFFERED="1"))
    os.close(writer)
    assert get_labels_by_pixel_value(prepare_dataset("x.npz")) == PETS


@pytest.mark.parametrize("flag", ["dataset", "labels"])
def test_a_path_with_an_unknown_user_is_rejected_by_name(run_failing_command, flag):
    write_pets("data")
    assert "~nobody_here/x" in run_failing_command(
        "inspect", "--dataset=data", f"--{flag}=~nobody_here/x"
    )


def test_inspect_never_replaces_what_it_reads(run_failing_command):
    run_command("inspect", f"--dataset={write_image('data/1.png').parent}", "--output=x.npz")
    assert "is an input of this call" in run_failing_command(
        "inspect", "--dataset=x.npz", "--output=x.npz"
    )


def test_a_setting_is_a_flag_in_a_command_and_a_keyword_in_python(run_failing_command, capsys):
    write_image("data/images/1.png"), write_image("data/masks/1.png")
    run_command("inspect", "--dataset=data")
    assert "--folders=classes" in capsys.readouterr().out
    assert "folders='classes'" in prepare_dataset("data").notes[0]
    Path("data/images/2.png").touch()
    assert "add --skip_damaged" in run_failing_command("inspect", "--dataset=data")
    with pytest.raises(UserError, match="add skip_damaged=True"):
        prepare_dataset("data")


UNGUARDED_SCRIPT = """
import signal, threading, warnings
import psutil
from csagan_tf.data import cache
from csagan_tf.utils import process_pool as workers
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError

def state():
    hooks = signal.getsignal(signal.SIGINT), warnings.showwarning, list(warnings.filters)
    return hooks, threading.enumerate(), psutil.Process().children(recursive=True)

def read(size):
    data = cache.prepare_dataset(DataConfig(dataset="data", image_size=size, skip_damaged=True))
    print(data.images[:, 0, 0, 0].tolist() == list(range(100)))

workers.get_cpu_count = lambda: 3
before = state()
read(16)
thread = threading.Thread(target=read, args=[17])
thread.start()
thread.join()
try:
    cache.prepare_dataset(DataConfig(dataset="data"))
except UserError:
    print(state() == before)
"""


def test_a_script_without_a_main_guard_leaves_no_process_or_thread():
    for pixel_value in range(100):
        write_image(f"data/{pixel_value:03d}.png", pixel_value)
    Path("data/empty.png").touch()
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    run = "import runpy; runpy.run_path('script.py', run_name='__main__')"
    assert run_python(run).split() == ["True"] * 3


def test_workers_keep_the_order_and_report_a_crash():
    assert list(process_pool.map_ordered(lambda call, n: call(abs, -n), range(40), 2)) == list(
        range(40)
    )
    with process_pool.start_worker() as call, pytest.raises(process_pool.WorkerCrashError):
        call(os._exit, 1)
