"""Helpers for the tests that drive the page in Chromium."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

UNSAFE_NAME = "<img src=x> $(big)</script>"
expect.set_options(timeout=30_000)


def read_pixels(image):
    """Decode the data URL of the locator `image`."""
    content = base64.b64decode(image.get_attribute("src").partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(content)))


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click_label(page, label, value):
    get_button(page.get_by_role("group", name=label), value).click()


def wait_for_selection(page):
    """Return the selected image, once it matches the page's state."""
    expect(page.locator("#selection:not(.stale) #save")).to_be_enabled()
    return read_pixels(page.locator("#image"))


def save_selection(page):
    """Return the name and the pixels of the file that Save downloads."""
    with page.expect_download() as download:
        get_button(page, "Save image").click()
    return download.value.suggested_filename, np.asarray(Image.open(download.value.path()))
