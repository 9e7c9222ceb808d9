"""Time preparing CelebA against a plain Pillow loop, and at ten times as many images.

    python -m experiments.benchmarks.preparation --data_dir=CELEBA

It reads Linux's /proc for the heap, and needs room for the larger cache, 12 KB an image.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image

from csagan_tf.data import cache
from csagan_tf.data.config import DataConfig
from csagan_tf.data.images import CELEBA_FACE
from csagan_tf.utils import runtime

DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "Holds CelebA's zip and attribute list.", required=True
)
COUNT = 16_000


def write_celeba(directory: Path, photos: list[Path], repeat_count: int) -> None:
    """Make a CelebA of links, with each photo `repeat_count` times."""
    _, header, *rows = Path(DATA_DIR.value, "list_attr_celeba.txt").read_text().splitlines()
    (directory / "img_align_celeba").mkdir(parents=True)
    lines = [str(repeat_count * len(photos)), header]
    for index, photo in enumerate(photos * repeat_count):
        (directory / "img_align_celeba" / f"{index:06d}.jpg").hardlink_to(photo)
        lines.append(f"{index:06d}.jpg {rows[index % len(photos)].split(maxsplit=1)[1]}")
    (directory / "list_attr_celeba.txt").write_text("\n".join(lines))


def start_training(directory: Path) -> tuple[float, float, int]:
    """Return the seconds to the summary and to the first step, and the later heap in MB."""
    flags = [
        "--dataset=celeba",
        f"--data_dir={directory}",
        "--preset=fast",
        f"--run_dir={directory}-run",
    ]
    start, output = time.perf_counter(), b""
    with subprocess.Popen(
        [sys.executable, "-m", "csagan_tf.main", *flags], stderr=subprocess.PIPE
    ) as process:
        times = []
        for marker in (b"Parameters", b"%|"):
            while marker not in output:
                assert process.stderr and process.poll() is None, output
                output += os.read(process.stderr.fileno(), 4096)
            times.append(time.perf_counter() - start)
        time.sleep(12)
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.kill()
    return times[0], times[1], int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) // 1024


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["CSAGAN_CACHE"] = f"{temporary}/cache"
        with zipfile.ZipFile(Path(DATA_DIR.value, "img_align_celeba.zip")) as archive:
            names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))[:COUNT]
            photos = [Path(archive.extract(name, temporary)) for name in names]
        for repeat_count in (1, 10):
            write_celeba(Path(temporary, f"x{repeat_count}"), photos, repeat_count)
        os.sync()

        start = time.perf_counter()
        np.stack(
            [
                np.asarray(Image.open(photo).convert("RGB").crop(CELEBA_FACE).resize((64, 64)))
                for photo in photos
            ]
        )
        plain = len(photos) / (time.perf_counter() - start)
        print(f"Plain Pillow loop: {plain:,.0f} images/s")
        start = time.perf_counter()
        runtime.start_tensorflow()  # Training imports it anyway, so it is timed apart.
        print(f"Importing TensorFlow: {time.perf_counter() - start:.1f} s")
        for repeat_count in (1, 10):
            directory, start = Path(temporary, f"x{repeat_count}"), time.perf_counter()
            count = len(
                cache.prepare_dataset(DataConfig(dataset="celeba", data_dir=str(directory))).images
            )
            seconds = time.perf_counter() - start
            summary, first_step, heap = start_training(directory)
            print(
                f"{count:,} images: prepared in {seconds:.1f} s, "
                f"{count / seconds / plain:.2f}x the loop. Second "
                f"start: summary at {summary:.1f} s, first step at {first_step:.1f} s, heap "
                f"{heap} MB."
            )


if __name__ == "__main__":
    app.run(main)
