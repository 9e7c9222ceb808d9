"""The default size, cropping and padding, pixel art and transparency."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from csagan_tf.data import array_cache, images, pixel_file
from csagan_tf.data.readers import mnist
from csagan_tf.errors import UserError
from csagan_tf.runs.run_directory import Run
from csagan_tf.utils import transparency
from experiments.sprites import write_sprites
from tests.support import ROOT, prepare_dataset, write_image


def write_noise(path, width, height, channels=3):
    pixels = np.random.default_rng(0).integers(1, 255, (height, width, channels), np.uint8)
    Image.fromarray(pixels).save(write_image(path))
    return pixels


def read_sprites(directory="data"):
    return np.stack([Image.open(path) for path in sorted(Path(directory).rglob("*.png"))])


@pytest.mark.parametrize(
    ("sizes", "resize_mode", "expected"),
    [
        ([(24, 48)], "crop", "24x48"),
        ([(16, 32), (24, 48)], "crop", "24x48"),
        ([(500, 333), (320, 215)], "crop", "96x64"),
        ([(500, 333), (333, 500)], "crop", 64),
        ([(500, 333), (333, 500)], "pad", 64),
        ([(20, 48), (30, 31)], "pad", "30x48"),
        ([(20, 48), (30, 31)], "crop", 64),
        ([(6, 12)], "crop", "18x36"),
        ([(300, 40)], "crop", "160x40"),
        ([(100, 900)], "crop", "64x256"),
        ([(24, 48)] * pixel_file.PROBE_COUNT + [(48, 24)], "crop", 64),
    ],
)
def test_default_size(sizes, resize_mode, expected):
    for index, size in enumerate(sizes):
        write_image(f"data/{index:02d}.png", size=size)
    data = prepare_dataset("data", resize_mode=resize_mode)
    assert (data.geometry.size, len(data.images)) == (expected, len(sizes))


def test_default_size_follows_the_exif_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    write_image("data/rotated.jpg", size=(900, 600), exif=exif)
    write_image("data/upright.jpg", size=(200, 300))
    data = prepare_dataset("data")
    assert (data.geometry.size, data.notes) == ("64x96", [])


def test_crop_is_reported_and_pad_keeps_the_whole_image():
    wide, tall = write_noise("data/a.png", 64, 16), write_noise("data/b.png", 32, 17)
    cropped = prepare_dataset("data", image_size="32x16")
    np.testing.assert_array_equal(cropped.images, [wide[:, 16:48], tall[:16]])
    [note] = cropped.notes
    assert "28% of an image on average, and up to 50%" in note and "resize_mode='pad'" in note
    for background, fill in {None: 255, "black": 0}.items():
        padded = prepare_dataset("data", image_size=64, resize_mode="pad", background=background)
        expected = np.pad(wide, [(24, 24), (0, 0), (0, 0)], constant_values=fill)
        np.testing.assert_array_equal(padded.images[0], expected)
        assert not padded.notes and padded.digest != cropped.digest


@given(*[st.integers(1, 999)] * 2, *[st.integers(16, 64)] * 2, st.sampled_from(["crop", "pad"]))
def test_boxes_are_centered_maximal_and_undistorted(width, height, columns, rows, resize_mode):
    options = images.DecodeOptions(size=f"{columns}x{rows}", resize_mode=resize_mode)
    boxes = images.get_boxes(width, height, options)
    sizes = [(width, height), (columns, rows)]
    (partial, outer), (whole, inner) = [*zip(boxes, sizes, strict=True)][
        :: 1 if resize_mode == "crop" else -1
    ]
    assert whole == (0, 0, *inner)
    start, end = np.reshape(partial, (2, 2))
    assert np.isin(outer - end - start, (0, 1)).all() and start.min() == 0
    exact = np.array(inner) * np.divide(outer, inner).min()
    assert np.abs(end - start - exact).max() < 1


def test_sprites_keep_their_pixels_as_files_and_as_arrays():
    sprites = read_sprites(write_sprites(Path("data"), 20))
    with_hidden_colors = np.where(sprites[..., 3:] == 0, np.uint8([9, 99, 199, 0]), sprites)
    for dataset in ("data", array_cache.cache_arrays(with_hidden_colors)):
        np.testing.assert_array_equal(prepare_dataset(dataset).images, sprites)
    assert prepare_dataset("data", holdout=0.25).images.shape == (15, 48, 24, 4)
    flattened = prepare_dataset("data", background="black")
    np.testing.assert_array_equal(flattened.images, sprites[..., :3])


def test_pixel_art_is_not_blurred():
    sprites = read_sprites(write_sprites(Path("data"), 3))
    doubled = sprites.repeat(2, 1).repeat(2, 2)
    np.testing.assert_array_equal(prepare_dataset("data", image_size="48x96").images, doubled)
    padded = prepare_dataset("data", image_size=128, resize_mode="pad").images
    np.testing.assert_array_equal(padded, np.pad(doubled, [(0, 0), (16, 16), (40, 40), (0, 0)]))

    def get_colors(pixels):
        return set(map(bytes, pixels.reshape(-1, 4)))

    for size in (16, "30x60", 64):
        assert get_colors(prepare_dataset("data", image_size=size).images) <= get_colors(sprites)
    blurred = prepare_dataset("data", image_size=64, resample="bicubic").images
    assert len(get_colors(blurred)) > 10 * len(get_colors(sprites))


def test_digits_are_not_pixel_art():
    with np.load(mnist.SMALL) as digits:
        dataset = array_cache.cache_arrays(digits["images"][:400])
    assert prepare_dataset(dataset).preprocessing.resample == "bicubic"


def test_invisible_colors_do_not_bleed_into_resized_edges():
    cutout = Image.new("RGBA", (200, 200), (0, 255, 0, 0))
    cutout.paste((255, 0, 0, 255), (41, 41, 163, 163))
    cutout.save(write_image("data/a.png"))
    [pixels] = prepare_dataset("data").images
    is_visible = pixels[..., 3] > 0
    assert ((pixels[..., 3] < 255) & is_visible).any()
    assert (pixels[is_visible][:, :3] == [255, 0, 0]).all() and not pixels[~is_visible].any()


def test_rare_or_slight_transparency_is_flattened():
    rounded = Image.new("RGBA", (16, 16), "red")
    rounded.putpixel((0, 0), 0)
    for index in range(10):
        rounded.save(write_image(f"data/{index}.png"))
    Image.new("LA", (16, 16), (0, 0)).save("data/logo.png")
    flattened, kept = prepare_dataset("data"), prepare_dataset("data", background="transparent")
    assert (flattened.geometry.channels, flattened.preprocessing.background) == (3, "auto")
    assert "transparency of 1 images, which background='transparent'" in flattened.notes[0]
    assert kept.geometry.channels == 4 and not kept.images[-1].any()


def test_a_run_of_format_5_reads_sprites_as_it_did():
    run = shutil.copytree(ROOT / "tests/fixtures/format_5/run", Path("run"))
    sprite = Image.fromarray(read_sprites(write_sprites(Path("data"), 1))[0])
    data = prepare_dataset(**vars(Run.open(run).data) | dict(dataset="data"))
    opaque = Image.alpha_composite(Image.new("RGBA", sprite.size, "white"), sprite).convert("RGB")
    np.testing.assert_array_equal(data.images[0], opaque.crop((0, 12, 24, 36)).resize((16, 16)))


def test_celeba_rejects_another_shape():
    write_image("celeba/img_align_celeba/0.jpg", size=(178, 218))
    Path("celeba/list_attr_celeba.txt").write_text("1\nMale\n0.jpg 1")
    with pytest.raises(UserError, match="face crop is square"):
        prepare_dataset("celeba", data_dir="celeba", image_size="48x64")


def test_alpha_conversions_agree_with_pillow():
    image = Image.fromarray(pixels := write_noise("a.png", 9, 7, 4))
    on_grey = Image.alpha_composite(Image.new("RGBA", image.size, "#808080"), image).convert("RGB")
    premultiplied = transparency.premultiply_pixels(pixels)
    for actual, expected in [
        (transparency.flatten_alpha(pixels), on_grey),
        (premultiplied, image.convert("RGBa")),
        (transparency.unpremultiply_pixels(premultiplied), image.convert("RGBa").convert("RGBA")),
    ]:
        assert np.abs(actual - np.asarray(expected, int)).max() <= 1
