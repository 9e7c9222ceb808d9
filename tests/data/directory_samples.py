"""Directories of flat images, and their labels by pixel value."""

from tests.support import get_labels_by_pixel_value, prepare_dataset, write_image


def write_images(paths):
    """Each image's pixel value is its index in `paths`."""
    for pixel_value, path in enumerate(paths.split()):
        write_image(f"data/{path}", pixel_value)


def read_labels(dataset="data", **settings):
    by_value = get_labels_by_pixel_value(prepare_dataset(dataset, **settings))
    return [by_value.get(pixel_value) for pixel_value in range(max(by_value) + 1)]
