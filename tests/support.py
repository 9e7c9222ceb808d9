"""Helpers that several test files share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from csagan_tf.data import cache
from csagan_tf.data.config import DataConfig
from csagan_tf.main import main
from csagan_tf.runs import checkpoints

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "csagan_tf.main"]
SMALL_MODEL_FLAGS = ["--width=8", "--batch_size=8"]


def require_shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the real data in ../shared/data/{name}")
    return path


def run_command(*arguments):
    assert main(list(map(str, arguments))) == 0


def get_environment(**more):
    return {**os.environ, "PYTHONPATH": str(ROOT), **more}


def run_python(script, *arguments, **variables):
    """Run a script, given as text or as a path, in a new process and return what it prints."""
    done = subprocess.run(
        [sys.executable, *["-c"] * isinstance(script, str), *map(str, (script, *arguments))],
        env=get_environment(**variables),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def write_image(path, value=0, size=(16, 16), **options):
    """Save a flat grey or colour image."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L" if isinstance(value, int) else "RGB", size, value).save(path, **options)
    return path


def make_smooth_images(seed, count, size, channels=3):
    """Smooth random images that share a layout, as aligned photos do."""
    noise = np.random.default_rng(seed).normal(size=(count, size, size, channels))
    smooth = ndimage.gaussian_filter(noise, (0, size / 16, size / 16, 0))
    layout = 40 * np.sin(np.linspace(0, 5, size))[:, None, None]
    return (128 + layout + 25 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


def make_shapes(root):
    random, rows = np.random.default_rng(0), ["file,colour,Is_Big"]
    (root / "images").mkdir()
    for index in range(48):
        channel, big = index % 3, index % 4 == 0
        pixels = random.integers(0, 40, (16, 16, 3), np.uint8)
        (y, x), size = random.integers(0, 5, 2), 11 if big else 5
        pixels[y : y + size, x : x + size, channel] = 255
        Image.fromarray(pixels).save(root / "images" / f"{index:02d}.png")
        rows.append(f"{index:02d}.png,{('red', 'green', 'blue')[channel]},{'yes' if big else 'no'}")
    (root / "labels.csv").write_text("\n".join(rows))
    return root


def get_train_flags(shapes_dir):
    data_flags = [f"--{name}={value}" for name, value in get_shapes_settings(shapes_dir).items()]
    return ["train", *data_flags, *SMALL_MODEL_FLAGS]


def get_shapes_settings(shapes_dir):
    return dict(
        dataset=shapes_dir / "images",
        labels=shapes_dir / "labels.csv",
        label_columns="colour,Is_Big",
    )


def prepare_dataset(dataset, **settings):
    return cache.prepare_dataset(DataConfig(dataset=str(dataset), **settings))


def get_labels_by_pixel_value(data):
    """For flat grey images: each one's value, and the names of its labels."""
    images, labels = data.get_examples(slice(None))
    return {
        int(image[0, 0, 0]): data.labels.format_labels(row)
        for image, row in zip(images, labels, strict=True)
    }


def use_random_backbone(monkeypatch):
    """Replace the backbone with one random block a group: no download, and quick to trace."""
    from csagan_tf.pretrained import efficientnet, hub

    random, weights = np.random.default_rng(0), {}

    def add_conv(name, norm, outputs, inputs, size):
        std = (inputs * size**2) ** -0.5
        weights[f"{name}.weight"] = random.normal(0, std, (outputs, inputs, size, size))
        for part, value in dict(weight=1, bias=0.1, running_mean=0, running_var=1).items():
            weights[f"{norm}.{part}"] = np.full(outputs, value)

    add_conv("conv_stem", "bn1", 32, 3, 3)
    add_conv("blocks.0.0.conv_dw", "blocks.0.0.bn1", 32, 1, 3)
    add_conv("blocks.0.0.conv_pw", "blocks.0.0.bn2", inputs := 16, 32, 1)
    for group, outputs in enumerate([24, 40, 80, 112, 192, 320], 1):
        name = f"blocks.{group}.0"
        add_conv(f"{name}.conv_pw", f"{name}.bn1", 2 * inputs, inputs, 1)
        add_conv(f"{name}.conv_dw", f"{name}.bn2", 2 * inputs, 1, 3)
        add_conv(f"{name}.conv_pwl", f"{name}.bn3", outputs, 2 * inputs, 1)
        inputs = outputs
    arrays = {name: array.astype(np.float32) for name, array in weights.items()}
    monkeypatch.setattr(hub.Weights, "load_arrays", lambda *_: arrays)
    monkeypatch.setattr(efficientnet, "GROUPS", [(1, stride) for _, stride in efficientnet.GROUPS])


def read_log(run):
    return [json.loads(line) for line in (Path(run) / "log.jsonl").read_text().splitlines()]


def assert_same_state(run, other):
    actual, expected = checkpoints.load_state(Path(run)), checkpoints.load_state(Path(other))
    assert actual.keys() == expected.keys()
    assert [name for name in actual if actual[name].tobytes() != expected[name].tobytes()] == []
