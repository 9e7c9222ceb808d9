"""Write the training set of the pretrained start: random crops of Caltech 101's photos.

    python -m experiments.photos.base_data caltech101.zip caltech101_crops.npz

The zip has a directory of square photos for each category.
"""

import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import numpy as np
from PIL import Image, ImageEnhance

# The benchmark tests on these categories, and on sunflowers.
ANIMALS = ("elephant", "hawksbill", "ibis", "kangaroo", "llama")
OBJECTS = ("grand_piano", "laptop", "revolver", "watch")
HELD_OUT = (*ANIMALS, *OBJECTS, "sunflower")
SIZE, CROPS_PER_PHOTO, MIN_CROP_FRACTION = 64, 20, 0.5
GREY_PROBABILITY, HUE_PROBABILITY, ROTATION_PROBABILITY = 0.05, 0.2, 0.1


def crop_randomly(photo: Image.Image, random: np.random.Generator) -> np.ndarray:
    """Also vary the colours, which the photos have too few of."""
    size = photo.width * (1 - (1 - MIN_CROP_FRACTION) * random.random() ** 1.5)
    left, top = random.random(2) * (photo.width - size)
    crop = photo.resize(
        (SIZE, SIZE), Image.Resampling.BICUBIC, (left, top, left + size, top + size)
    )
    saturation = 0 if random.random() < GREY_PROBABILITY else random.uniform(0.8, 1.5)
    pixels = np.asarray(ImageEnhance.Color(crop).enhance(saturation))
    if random.random() < HUE_PROBABILITY:
        pixels = pixels[..., random.permutation(3)]
    return np.rot90(pixels) if random.random() < ROTATION_PROBABILITY else pixels


def write_crops(source: str, output: str) -> None:
    with zipfile.ZipFile(source) as archive, ThreadPoolExecutor() as executor:
        paths = map(PurePosixPath, sorted(archive.namelist()))
        names = [str(p) for p in paths if p.suffix == ".jpg" and p.parent.name not in HELD_OUT]

        def make_crops(index: int) -> list[np.ndarray]:
            with archive.open(names[index]) as file:
                photo, random = Image.open(file).convert("RGB"), np.random.default_rng(index)
            return [crop_randomly(photo, random) for _ in range(CROPS_PER_PHOTO)]

        np.savez(output, images=np.concatenate(list(executor.map(make_crops, range(len(names))))))
    print(f"Wrote {CROPS_PER_PHOTO} crops of each of {len(names):,} photos to {output}")


if __name__ == "__main__":
    write_crops(*sys.argv[1:])
