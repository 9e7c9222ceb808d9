from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import csagan_tf
from csagan_tf.labels import Labels
from csagan_tf.utils import outputs
from tests.inference.browser import (
    UNSAFE_NAME,
    click_label,
    get_button,
    read_pixels,
    save_selection,
    wait_for_selection,
)
from tests.inference.untrained import create_untrained_model


def open_export(browser_page, model, query=""):
    browser_page.context.set_offline(True)
    browser_page.goto(model.export("model.html").resolve().as_uri() + query)


def read_grid(browser_page):
    expect(browser_page.locator("#grid:not(.stale) img[src]")).to_have_count(24)
    return np.stack([read_pixels(image) for image in browser_page.locator("#grid img").all()])


def assert_images_match(actual, expected):
    assert np.abs(actual[..., :3].astype(int) - expected).max() <= 1
    assert (actual[..., 3] == 255).all()


def test_page_gives_the_images_of_sample_and_interpolate(browser_page, renamed_model):
    first_seed = 2**40  # Both words of the Philox key are used.
    open_export(browser_page, renamed_model, f"?seed={first_seed - 24}")
    get_button(browser_page, "More").click()
    click_label(browser_page, UNSAFE_NAME, "Yes")
    browser_page.get_by_label("Variety").fill("0.7")
    seeds = range(first_seed, first_seed + 24)
    expected = [renamed_model.sample(UNSAFE_NAME, 1, seed, 0.7)[0] for seed in seeds]
    assert_images_match(read_grid(browser_page), expected)
    assert browser_page.locator("img[src=x]").count() == 0

    get_button(browser_page, f"Seed {seeds[1]}").click()
    get_button(browser_page, "Walk to…").click()
    get_button(browser_page, f"Seed {seeds[2]}").click()
    browser_page.get_by_role("slider", name="Walk").fill("0.2")
    frames = renamed_model.interpolate(UNSAFE_NAME, None, seeds[1], seeds[2], 1, 6, 0.7).data
    assert_images_match(wait_for_selection(browser_page), frames[1, 0])

    browser_page.get_by_role("slider", name="Walk").fill("0")
    wait_for_selection(browser_page)
    click_label(browser_page, UNSAFE_NAME, "No")
    wait_for_selection(browser_page)
    sampler = renamed_model.sampler
    z, labels = sampler.sample_inputs_per_seed(
        sampler.parse_condition(UNSAFE_NAME), [seeds[1]], 0.7
    )
    assert_images_match(
        save_selection(browser_page)[1], renamed_model.generate(z, labels * [1, 1, 1, 0])[0]
    )
    expect(browser_page.locator("#selection-warning")).to_be_hidden()

    browser_page.goto(
        browser_page.url.partition("?")[0]
        + "?without=colour=red&without=colour=green&without=colour=blue"
    )
    expect(browser_page.locator("#grid-warning")).to_contain_text("No training image")
    browser_page.get_by_text("Licences").click()
    expect(browser_page.locator("footer pre")).to_contain_text(
        "Copyright (c) Microsoft Corporation"
    )
    outputs.validate_output_path("model.html", [".html"], "an export")  # It can be replaced.
    assert bytes(Path(csagan_tf.__file__).parent) not in Path("model.html").read_bytes()


def test_grey_model_without_labels(browser_page):
    model = create_untrained_model(Labels((), np.zeros((1, 0), np.uint8), np.array([5])))
    open_export(browser_page, model, "?pick=2")
    assert_images_match(wait_for_selection(browser_page), model.sample(num=1, seed=2)[0])
    expect(browser_page.locator("#panel")).to_be_hidden()
