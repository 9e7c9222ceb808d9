import io
from pathlib import Path

import numpy as np
import pillow_heif
import png
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin

from csagan_tf.config import Geometry
from csagan_tf.data import images
from csagan_tf.data.config import Preprocessing
from csagan_tf.errors import UserError
from csagan_tf.inference import user_images
from tests.support import prepare_dataset, require_shared_data, write_image

RAMP = np.broadcast_to(np.linspace(0, 255, 32).astype(np.uint8), (32, 32))
PHOTO = Image.fromarray(np.dstack([RAMP, RAMP.T, 255 - RAMP]))


def decode_file(data, size, **options):
    return images.preprocess_file(data, images.DecodeOptions(size=size, **options)).pixels[0]


def round_trip_image(image, format, size=32, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return np.asarray(decode_file(file.getvalue(), size)).astype(int)


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *((f, "RGB") for f in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")),
        ("JPEG", "CMYK"),
        ("TIFF", "CMYK"),
        ("PNG", "RGBA"),
    ],
)
def test_formats_and_modes(format, mode):
    assert np.abs(round_trip_image(PHOTO.convert(mode), format) - np.asarray(PHOTO)).mean() < 5


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(format):
    np.testing.assert_array_equal(
        round_trip_image(Image.fromarray(RAMP.astype(np.uint16) * 257), format)[..., 0], RAMP
    )


def test_transparency_shows_white():
    assert (round_trip_image(Image.new("RGBA", (32, 32), (255, 0, 0, 0)), "PNG") == 255).all()
    assert (round_trip_image(Image.new("P", (32, 32)), "GIF", transparency=0) == 255).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (
        np.abs(round_trip_image(PHOTO.rotate(90), format, exif=exif) - np.asarray(PHOTO)).mean() < 5
    )


@pytest.mark.parametrize(
    "profile", [b"broken", ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()]
)
def test_an_srgb_or_corrupt_profile_changes_nothing(profile):
    assert (
        np.abs(round_trip_image(PHOTO, "PNG", icc_profile=profile) - np.asarray(PHOTO)).max() <= 1
    )


def test_the_centre_is_kept_and_resizing_antialiases():
    stripes = np.zeros((128, 384), np.uint8)
    stripes[:, 128:256:2] = 255
    assert np.abs(round_trip_image(Image.fromarray(stripes), "PNG", 16)[:, 2:-2] - 127.5).max() < 2


def test_pngsuite_agrees_with_another_decoder():
    paths = sorted(require_shared_data("formats/pngsuite").glob("*.png"))
    assert paths
    for path in paths:
        _, _, rows, metadata = png.Reader(bytes=path.read_bytes()).asRGBA()
        rgba = np.array([list(row) for row in rows]).reshape(32, 32, 4) / (
            2 ** metadata["bitdepth"] - 1
        )
        expected = 255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:])
        assert np.abs(np.asarray(decode_file(path.read_bytes(), 32)) - expected).max() <= 2, (
            path.name
        )
        kept = decode_file(path.read_bytes(), 32, background="transparent")
        assert np.abs(kept - 255 * rgba)[kept[..., 3] > 0].max() <= 2, path.name
        assert np.abs(kept[..., 3] - 255 * rgba[..., 3]).max() <= 1, path.name


def test_all_eight_orientations_give_one_image():
    paths = sorted(require_shared_data("formats/exif_orientation").glob("*.jpg"))
    actual = np.array([decode_file(path.read_bytes(), 32) for path in paths], float)
    assert len(actual) == 8 and np.abs(actual - actual[0]).mean((1, 2, 3)).max() < 3


def write_16_bit_png(path, values):
    planes = 1 if values.ndim == 2 else 3
    with open(path, "wb") as file:
        png.Writer(32, 32, greyscale=planes == 1, bitdepth=16).write(
            file, values.reshape(32, -1).tolist()
        )


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("colour", [False, True])
def test_all_16_bit_images_use_one_scale(bits, colour):
    pixels = np.asarray(PHOTO) if colour else RAMP
    Path("data").mkdir()
    for name, fraction in (("bright", 1), ("dim", 0.2)):
        write_16_bit_png(
            f"data/{name}.png", np.rint(pixels * fraction / 255 * (2**bits - 1)).astype(int)
        )
    data = prepare_dataset("data")
    assert np.abs(data.images.squeeze() - np.array([pixels, pixels * 0.2])).max() <= 1
    assert data.preprocessing.white_level == 2**bits - 1
    alone = decode_file(Path("data/dim.png").read_bytes(), 32, **vars(data.preprocessing))
    assert (np.asarray(alone) == data.images[1]).all()
    clipped = prepare_dataset("data", white_level=2 ** (bits - 1))
    assert clipped.digest != data.digest and abs(int(clipped.images[1].max()) - 102) <= 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_shapes_on_transparency_stay_visible(mode):
    for pixel_value, background in ((255, 0), (240, 0), (0, 255)):
        icon = Image.new("RGBA", (32, 32))
        icon.paste((pixel_value, pixel_value, pixel_value, 255), (8, 8, 24, 24))
        actual = round_trip_image(icon.quantize() if mode == "P" else icon.convert(mode), "PNG")
        assert (actual[16, 16, 0], actual[0, 0, 0]) == (pixel_value, background)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@given(st.sampled_from([b"", b"II*\0\x08\0\0\0", b"MM\0*\0\0\0\x08\0\1"]), st.binary(max_size=40))
@pytest.mark.filterwarnings("ignore")
def test_a_corrupt_exif_block_is_ignored(format, start, remainder):
    actual = round_trip_image(PHOTO, format, exif=b"Exif\0\0" + start + remainder)
    assert np.abs(actual - np.asarray(PHOTO)).mean() < 5


def test_heic_is_read_upright():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    pillow_heif.from_pillow(PHOTO.resize((64, 64)).rotate(90)).save(file, exif=exif.tobytes())
    actual = np.asarray(decode_file(file.getvalue(), 32)).astype(int)
    assert np.abs(actual - np.asarray(PHOTO)).mean() < 5


def test_an_image_over_the_pixel_limit_is_rejected_from_its_header():
    file = io.BytesIO()
    Image.new("1", (12_000, 12_000)).save(file, "PNG")
    with pytest.raises(UserError, match="144,000,000 pixels, over the limit of 70 megapixels"):
        user_images.read_image(file.getvalue()[:100], Geometry(16, 3, 0), Preprocessing())


def test_max_megapixels_counts_the_pixels_that_are_decoded():
    write_image("data/1.jpg", 9, (1100, 1000))
    assert len(prepare_dataset("data", max_megapixels=1).images) == 1
    write_image("data/2.png", 9, (1100, 1000))
    with pytest.raises(UserError, match=r"(?s)raise `max_megapixels`.*2\.png"):
        prepare_dataset("data", max_megapixels=1)


@given(st.integers(-32768, 40000), st.integers(600, 8000), st.sampled_from([None, "lzw"]))
@settings(max_examples=10)
def test_offset_and_signed_values_are_scaled_from_the_range_of_the_set(low, span, compression):
    low += 9000 * (low >= 0)
    values = np.rint(low + RAMP / 255 * span).astype(np.int16 if low < 0 else np.uint16)
    Path("data").mkdir(exist_ok=True)
    tifffile.imwrite("data/a.tif", values, compression=compression)
    tifffile.imwrite("data/b.tif", np.minimum(values, values[0, 10]))
    data = prepare_dataset("data")
    assert (data.preprocessing.black_level, data.preprocessing.white_level) == (low, low + span)
    expected = np.array([RAMP, np.minimum(RAMP, RAMP[0, 10])])
    np.testing.assert_array_equal(data.images[..., 0], expected)


def test_black_level_and_white_level_set_the_scale():
    Path("data").mkdir()
    tifffile.imwrite("data/a.tif", RAMP.astype(np.int16) - 100)
    data = prepare_dataset("data", black_level=-50, white_level=205)
    np.testing.assert_array_equal(data.images[0, ..., 0], RAMP.clip(50) - 50)
    with pytest.raises(UserError, match="black_level=9 must be less than white_level=9"):
        prepare_dataset("data", black_level=9, white_level=9)


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_fourth_band_is_dropped_and_other_bands_are_named(planar):
    def write_tiff(band_count, photometric):
        values = np.dstack([np.asarray(PHOTO.rotate(90)), RAMP, RAMP])[
            ..., :band_count
        ] * np.uint16(16)
        extra_count = band_count - (3 if photometric == "rgb" else 1)
        tifffile.imwrite(
            "data/a.tif",
            values if planar == "contig" else np.moveaxis(values, 2, 0),
            photometric=photometric,
            planarconfig=planar,
            extrasamples=["unspecified"] * extra_count,
            extratags=[(0x0112, "H", 1, 6)],
        )

    Path("data").mkdir()
    write_tiff(4, "rgb")
    assert np.abs(prepare_dataset("data").images[0] - np.asarray(PHOTO, int)).max() <= 1
    write_tiff(5, "minisblack")
    with pytest.raises(UserError, match="a TIFF with 5 bands"):
        prepare_dataset("data")


def test_a_png_with_large_compressed_metadata_is_read():
    info = PngImagePlugin.PngInfo()
    info.add_text("history", "x" * 3 * 2**20, zip=True)
    np.testing.assert_array_equal(round_trip_image(PHOTO, "PNG", pnginfo=info), PHOTO)


def test_the_default_size_follows_from_all_the_images():
    write_image("data/a.png", size=(20, 20))
    assert prepare_dataset("data").geometry.size == 20
    write_image("data/b.png", size=(20, 24))
    assert prepare_dataset("data").geometry.size == 64


@pytest.mark.parametrize("name", ["stale.jpg", "palette.png"])
def test_a_pil_image_gives_the_same_pixels_as_its_file(name):
    exif = Image.Exif()
    exif.update({0x0100: 4000, 0x0101: 3000, 0x0112: 6})  # The size before it was scaled down.
    PHOTO.save("stale.jpg", exif=exif)
    PHOTO.quantize(8).save("palette.png", transparency=2)
    with Image.open(name) as image:
        actual, expected = (
            user_images.read_image(x, Geometry(32, 3, 0), Preprocessing()) for x in (image, name)
        )
    np.testing.assert_array_equal(actual, expected)
