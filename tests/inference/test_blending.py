import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from csagan_tf.config import Geometry
from csagan_tf.data.config import Preprocessing
from csagan_tf.inference import user_images
from csagan_tf.inference.blending import Edit, Photo, apply_gaussian_blur
from csagan_tf.utils.transparency import premultiply_pixels


@given(st.integers(2, 6), st.integers(2, 6), st.sampled_from([1, 3]), st.integers(0, 9))
def test_edit_replaces_the_masked_detail_and_keeps_the_rest(y_scale, x_scale, channels, margin):
    height, width = 24 * y_scale, 16 * x_scale
    pixels = np.random.default_rng(0).integers(0, 256, (height, width + margin, channels), np.uint8)
    planes = np.moveaxis(pixels[:, :width], 2, 0)
    small = np.dstack([Image.fromarray(plane).resize((16, 24)) for plane in planes])
    mask = np.zeros((24, 16, 1))
    mask[:12] = 1
    photo = Photo(pixels, (0, 0, width, height), small, (0, 0, 16, 24))
    edited = photo.apply_edit(Edit(np.where(mask, 77.0, small), mask))
    assert (edited[: 10 * y_scale, : int(0.85 * width)] == 77).all()
    np.testing.assert_array_equal(edited[14 * y_scale :], pixels[14 * y_scale :])
    np.testing.assert_array_equal(edited[:, width:], pixels[:, width:])
    preview = photo.create_preview(20).apply_edit(Edit(small, 0 * mask))
    assert max(preview.shape[:2]) == 20 and preview.shape[2] == channels


def test_edit_of_a_padded_cutout_has_no_fringe():
    pixels = np.zeros((64, 32, 4), np.uint8)
    pixels[48:] = 10, 200, 30, 99
    settings = Preprocessing(background="transparent", resize_mode="pad")
    photo = user_images.read_photo(pixels, Geometry(16, 4, 0), settings)
    content, mask = premultiply_pixels(photo.model_input), np.zeros((16, 16, 1))
    content[2:6, 4:8], mask[2:6, 4:8] = (255, 0, 0, 255), 1  # The left half of the photo.
    edited = photo.apply_edit(Edit(content.astype(float), mask))
    np.testing.assert_array_equal(edited[32:], pixels[32:])
    assert (edited[12:20, :12, 3] > 240).all() and not edited[:32, 24:].any()
    assert (edited[:32][edited[:32, :, 3] > 0][:, :3] == (255, 0, 0)).all()


def test_blur_matches_scipy_away_from_the_border():
    image = np.random.default_rng(0).normal(size=(32, 48, 2))
    expected = ndimage.gaussian_filter(image, (2, 3, 0), truncate=8)
    actual = apply_gaussian_blur(image, 1 / 16)
    np.testing.assert_allclose(actual[10:-10, 15:-15], expected[10:-10, 15:-15], atol=1e-4)
