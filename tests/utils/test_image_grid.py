from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from csagan_tf.utils import image_grid

WHITE = np.full((2, 64, 64, 3), 255, np.uint8)
LABELS = ["mammals", "WWWWWWWWWWWW", "Wearing_Lipstick,Mouth_Slightly_Open", "i", "$5 or $6", "花"]


def find_text_columns(figure):
    return np.flatnonzero((np.asarray(figure) < 255).any((0, 2)))


@pytest.mark.parametrize("label", LABELS)
def test_a_row_label_is_not_clipped_and_does_not_overlap_the_images(label):
    figure = image_grid.render_grid([WHITE], row_labels=[label])
    columns, images_start = find_text_columns(figure), np.asarray(figure).shape[1] - 2 * 66
    assert 2 <= columns[0] <= columns[-1] < images_start


@pytest.mark.parametrize("label", LABELS)
def test_a_title_is_not_clipped(label):
    figure = image_grid.render_grid([WHITE], title=label * 5)
    columns = find_text_columns(figure)
    assert 2 <= columns[0] <= columns[-1] < np.asarray(figure).shape[1] - 2


@pytest.mark.parametrize("label", LABELS)
def test_a_column_label_stays_over_its_column(label):
    columns = find_text_columns(image_grid.render_grid([WHITE], column_labels=["", label]))
    assert 2 + 66 <= columns[0] <= columns[-1] < 2 + 2 * 66 - 1


@pytest.mark.parametrize("size, count", [(16, 1), (28, 7), (57, 3), (64, 13)])
def test_png_holds_the_exact_pixels(size, count):
    rows = np.random.default_rng(0).integers(0, 256, (3, count, size, size, 3), np.uint8)
    tiles = image_grid.tile_images(rows, -(-image_grid.MIN_TILE_SIZE // size))
    pixels = np.asarray(image_grid.render_grid(rows, LABELS[:3], title="t"))
    np.testing.assert_array_equal(pixels[-len(tiles) :, -tiles.shape[1] :], tiles)


def test_a_tall_image_with_alpha_is_shown_on_a_checkerboard():
    images = np.zeros((2, 32, 16, 4), np.uint8)
    images[:, 16:] = 200, 0, 0, 255
    tiles = image_grid.tile_images([images], 1)
    assert tiles.shape == (34, 36, 3) and (tiles[16:32, 18:34] == (200, 0, 0)).all()
    assert tiles[:16:8, :16:8, 0].tolist() == [[255, 224], [224, 255]]


def test_vector_formats_keep_labels_as_text_and_replace_their_own_files():
    labels = ["<b>&", "$5 or $6", *map(str, range(60))]
    figure = image_grid.render_grid([WHITE] * len(labels), labels)
    for name in ("x.svg", "x.pdf") * 2:
        figure.save(name)
    assert [text.text for text in ElementTree.parse("x.svg").iterfind(".//{*}text")] == labels
    content = Path("x.pdf").read_bytes()
    assert content.startswith(b"%PDF") and b"/FontFile2" in content and b"/Type3" not in content
