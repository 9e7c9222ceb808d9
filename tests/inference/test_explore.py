import concurrent.futures
import contextlib
import re
import shlex
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import csagan_tf
from csagan_tf.inference.explore import server, uploads
from csagan_tf.labels import Labels
from csagan_tf.options import ModelSourceOptions
from tests.inference.browser import (
    UNSAFE_NAME,
    click_label,
    get_button,
    read_pixels,
    save_selection,
    wait_for_selection,
)
from tests.inference.untrained import create_untrained_model
from tests.support import run_command

TRAINING_STEPS = 200
DROP_FILE = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
IS_UNCOVERED = """(element) => {
  const { x, y, width, height } = element.getBoundingClientRect();
  return document.elementFromPoint(x + width / 2, y + height / 2) === element;
}"""


@contextlib.contextmanager
def run_server(model, source, port=0):
    http_server = server.create_server(model, source, port)
    thread = threading.Thread(target=http_server.serve_forever, args=[0.01])
    thread.start()
    try:
        yield http_server.port
    finally:
        http_server.shutdown()
        thread.join()


@pytest.fixture(scope="module")
def weights_path(renamed_model, tmp_path_factory):
    return renamed_model.export(tmp_path_factory.mktemp("my models") / "x.safetensors")


@pytest.fixture(scope="module")
def server_url(weights_path):
    with run_server(csagan_tf.load(weights_path), ModelSourceOptions(weights=weights_path)) as port:
        yield f"http://127.0.0.1:{port}/"


@pytest.fixture(scope="module")
def attribute_model():
    """Twelve attributes, of which only neighbors occur together."""
    rows = np.eye(12, dtype=np.uint8) + np.eye(12, k=1, dtype=np.uint8)
    return create_untrained_model(Labels(tuple("abcdefghijkl"), rows, np.ones(12, int)))


def run_displayed_command(browser_page, output):
    run_command(
        *shlex.split(browser_page.locator("#command").inner_text())[1:], f"--output={output}"
    )


def wait_until_visible(browser_page, locator):
    """Advance the page's mocked clock, so that polls and timeouts take no real time."""
    for _ in range(1000):
        if locator.is_visible():
            return
        browser_page.clock.fast_forward(2000)
        browser_page.wait_for_timeout(50)
    expect(locator).to_be_visible(timeout=1)


def test_browse_select_change_save_and_go_back(browser_page, server_url, weights_path):
    browser_page.goto(server_url)
    expect(browser_page.get_by_role("heading", level=1)).to_have_text(str(weights_path))
    click_label(browser_page, UNSAFE_NAME, "No")
    get_button(browser_page, "More").click()
    tile = get_button(browser_page, "Seed 30")
    tile.click()
    first = wait_for_selection(browser_page)
    assert np.abs(read_pixels(tile.locator("img")) - first.astype(int)).max() <= 1
    run_displayed_command(browser_page, "first.npz")
    before = np.load("first.npz")
    np.testing.assert_array_equal(before["images"][0], first)
    color = ("blue", "green", "red")[before["labels"][0].argmax()]
    expect(browser_page.locator("#labels [aria-pressed=true]")).to_have_text([color, "No"])

    click_label(browser_page, UNSAFE_NAME, "Yes")
    changed = wait_for_selection(browser_page)
    run_displayed_command(browser_page, "changed.npz")
    after = np.load("changed.npz")
    np.testing.assert_array_equal(after["images"][0], changed)
    np.testing.assert_array_equal(after["z"], before["z"])
    assert (after["labels"] - before["labels"]).tolist() == [[0, 0, 0, 1]]
    name, saved = save_selection(browser_page)
    assert name.startswith("seed-30 ") and np.array_equal(saved, changed)
    assert browser_page.locator("img[src=x]").count() == 0

    for navigate, expected in (
        (browser_page.reload, changed),
        (browser_page.go_back, first),
        (browser_page.go_forward, changed),
    ):
        navigate()
        np.testing.assert_array_equal(wait_for_selection(browser_page), expected)
    get_button(browser_page, "Reset").click()
    np.testing.assert_array_equal(wait_for_selection(browser_page), first)
    expect(get_button(browser_page, "Reset")).to_be_focused()


def test_selection_survives_the_grid_controls_and_can_be_a_favorite(browser_page, server_url):
    browser_page.goto(f"{server_url}?pick=3&add=colour=red")
    expected = wait_for_selection(browser_page)
    get_button(browser_page, "Seed 3").click()
    np.testing.assert_array_equal(wait_for_selection(browser_page), expected)
    browser_page.get_by_label("Variety").fill("0.2")
    np.testing.assert_array_equal(wait_for_selection(browser_page), expected)
    get_button(browser_page, "Favourite").click()
    get_button(browser_page, "More").click()
    get_button(browser_page, "Close").click()
    expect(get_button(browser_page, "Seed 24")).to_be_focused()

    browser_page.goto(server_url)
    get_button(browser_page, "Favourite: Seed 3 colour=red").click()
    np.testing.assert_array_equal(wait_for_selection(browser_page), expected)
    get_button(browser_page, "Favourite").click()
    expect(browser_page.locator("#favorites")).to_be_hidden()


def test_walk_matches_interpolate(browser_page, server_url, weights_path):
    browser_page.goto(f"{server_url}?pick=3")
    get_button(browser_page, "Walk to…").click()
    get_button(browser_page, "Seed 8").click()
    [_, [expected], _] = csagan_tf.load(weights_path).interpolate(seed=3, to_seed=8, frames=3).data
    assert np.abs(wait_for_selection(browser_page) - expected.astype(int)).max() <= 1
    assert save_selection(browser_page)[0] == "seed-3-to-8-at-50%.png"


def test_invalid_input_is_explained(browser_page, server_url):
    browser_page.goto(f"{server_url}?with=colour=red&with=colour=blue&seed=1.5")
    expect(browser_page.locator("#ignored")).to_contain_text(
        "“colour=blue” contradicts “colour=red”"
    )
    expect(browser_page.locator("#ignored")).to_contain_text("seed=1.5 must be a whole number")
    expect(browser_page.locator("#labels [aria-pressed=true]")).to_have_text(["red"])
    expect(browser_page.locator("#gallery-title")).to_have_text("colour=red")
    for text in ("-5", "1.5"):
        browser_page.get_by_label("First seed").fill(text)
        expect(browser_page.locator("#seed-error")).to_contain_text("must be a whole number from 0")
        browser_page.get_by_label("First seed").fill("7")
        expect(browser_page.locator("#seed-error")).to_be_hidden()


def test_attention_by_keyboard_in_a_narrow_window(browser_page, server_url):
    browser_page.set_viewport_size(dict(width=390, height=700))
    browser_page.goto(server_url)
    get_button(browser_page, "Seed 0").focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        browser_page.keyboard.press(key)
    wait_for_selection(browser_page)
    image = browser_page.locator("#image")
    pixel_size = image.bounding_box()["width"] / 16
    image.click(position=dict(x=2.5 * pixel_size, y=6.5 * pixel_size))
    expect(browser_page.locator("#legend")).to_contain_text(
        re.compile(r"2,6.*0 .*%.*generator 8x8", re.S)
    )
    image.press("ArrowRight")
    expect(browser_page.locator("#legend")).to_contain_text("pixel 3,6")
    box, marker = (browser_page.locator(name).bounding_box() for name in ("#map", "#marker"))
    center = [marker[axis] + marker["width"] / 2 - box[axis] for axis in "xy"]
    np.testing.assert_allclose(center, [3.5 * pixel_size, 6.5 * pixel_size], atol=1)
    assert (
        box["width"] > 240 and browser_page.evaluate("document.documentElement.scrollWidth") <= 390
    )

    get_button(browser_page, "Save image").focus()
    for button in reversed(browser_page.locator("#labels button").all()):
        button.focus()
        assert button.evaluate(IS_UNCOVERED)
        expect(browser_page.locator("#map")).to_be_in_viewport(ratio=1)
    browser_page.keyboard.press("Escape")
    expect(get_button(browser_page, "Seed 5")).to_be_focused()
    expect(image).to_be_hidden()


def test_dropped_photo_is_edited_as_by_the_command(browser_page, server_url, shapes_dir):
    browser_page.goto(f"{server_url}?photo=unknown")
    expect(browser_page.locator("#error")).to_contain_text("Drop it again")
    browser_page.evaluate(DROP_FILE, ["notes.txt", [1, 2, 3]])
    expect(browser_page.locator("#error")).to_contain_text("Can't read the image")
    get_button(browser_page, "Seed 1").click()
    wait_for_selection(browser_page)

    Image.open(shapes_dir / "images" / "00.png").resize((800, 600)).save("my photo.jpg")
    browser_page.route("**/edit", lambda _: None)  # The projection doesn't finish.
    browser_page.evaluate(DROP_FILE, ["my photo.jpg", list(Path("my photo.jpg").read_bytes())])
    expect(browser_page.get_by_role("heading", name="my photo.jpg")).to_be_visible()
    click_label(browser_page, "colour", "blue")
    expect(get_button(browser_page, "Save image")).to_be_disabled()
    expect(browser_page.locator("#changes")).not_to_contain_text("Changed to")
    browser_page.unroute_all(behavior="ignoreErrors")

    browser_page.reload()
    get_button(browser_page, "Correct the guess").click()
    click_label(browser_page, "colour", "green")
    wait_for_selection(browser_page)
    expect(browser_page.locator("#current-labels")).to_contain_text("Read as: colour=green")
    run_displayed_command(browser_page, "x.png")
    name, saved = save_selection(browser_page)
    assert name == "my photo-edited colour=blue.png" and saved.shape == (600, 800, 3)
    np.testing.assert_array_equal(saved, Image.open("x.png"))
    get_button(browser_page, "Close").click()
    expect(get_button(browser_page, "Edit a photo…")).to_be_focused()


def test_page_follows_training_and_then_steers_the_trained_attributes(browser_page, run_copy):
    with (
        run_server(csagan_tf.load(run_copy), ModelSourceOptions(run_dir=run_copy)) as port,
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        browser_page.goto(f"http://127.0.0.1:{port}/?pick=3&with=colour=red&without=Is_Big")
        expect(browser_page.locator("#summary")).to_contain_text("step 30")
        early = wait_for_selection(browser_page)
        settings = dict(run_dir=run_copy, steps=TRAINING_STEPS, allow_copies=True, verbose=False)
        training = pool.submit(csagan_tf.train, **settings)
        click_label(browser_page, "colour", "blue")  # The server responds while the run trains.
        wait_for_selection(browser_page)
        training.result()
        expect(browser_page.locator("#summary")).to_contain_text(f"step {TRAINING_STEPS}")
        small = wait_for_selection(browser_page)
        click_label(browser_page, "Is Big", "Yes")
        big = wait_for_selection(browser_page)
    assert not np.array_equal(small, early)
    small_areas, big_areas = ((image > 128).sum((0, 1)) for image in (small, big))
    assert big_areas.argmax() == 2 and big_areas[2] > 2 * small_areas[2]


def test_page_reports_a_stopped_or_frozen_server_and_adopts_another_model(
    browser_page, renamed_model, attribute_model
):
    browser_page.clock.install()
    with run_server(renamed_model, ModelSourceOptions(weights="first")) as port:
        browser_page.goto(f"http://127.0.0.1:{port}/?pick=3&with=colour=red")
        first = wait_for_selection(browser_page)
    click_label(browser_page, "colour", "blue")
    expect(browser_page.locator("#offline")).to_be_visible()
    expect(get_button(browser_page, "Save image")).to_be_disabled()
    expect(browser_page.locator("#changes")).not_to_contain_text("Changed to")

    with run_server(attribute_model, ModelSourceOptions(weights="second"), port):
        wait_until_visible(
            browser_page, browser_page.get_by_text("This model has no label “colour=red”")
        )
        second = wait_for_selection(browser_page)
        np.testing.assert_array_equal(second, attribute_model.sample(num=1, seed=3)[0, ..., 0])
        expect(browser_page.locator("#grid:not(.stale)")).to_be_visible()
        assert read_pixels(browser_page.locator("#grid img").first).shape != first.shape
        expect(browser_page.locator("#offline")).to_be_hidden()
        browser_page.route(
            "**/model", lambda _: None
        )  # A frozen server accepts, and never responds.
        wait_until_visible(browser_page, browser_page.locator("#offline"))
        browser_page.unroute_all(behavior="ignoreErrors")


def test_many_labels_can_be_searched(browser_page, server_url):
    names = [f"Has_Thing_{index}" for index in range(400)]
    groups = [dict(title=name, values=[(name, name)]) for name in names]
    browser_page.route("**/model", lambda r: r.fulfill(json=r.fetch().json() | dict(groups=groups)))
    browser_page.goto(server_url)
    expect(browser_page.locator("#search-status")).to_contain_text("other 100")
    browser_page.keyboard.press("/")
    browser_page.keyboard.type("thing 399")
    expect(browser_page.locator("#labels > :visible")).to_have_text(["Has Thing 399NoYes"])
    browser_page.unroute_all(behavior="ignoreErrors")


def test_unseen_labels_get_a_warning_in_every_view(attribute_model):
    client = server.create_app(attribute_model, ModelSourceOptions(weights="x")).test_client()
    digest = client.put("/upload", data=attribute_model.grid("a", num=1).content).json["digest"]
    request = dict(seed=0, truncation=1, to_seed=None, position=0, strength=1, name="x.png")
    for other, is_unseen in ("b", False), ("c", True):
        views = dict(
            grid=dict(condition={"a": 1, other: 1}),
            sample=dict(condition=dict(a=1), change={other: 1}),
            edit=dict(known=dict(a=1), change={other: 1}, digest=digest),
        )
        for view, labels in views.items():
            warning = client.post(f"/{view}", json=request | labels).json["warning"]
            assert ("No training image" in warning) == is_unseen


def test_server_rejects_invalid_requests(attribute_model):
    client = server.create_app(attribute_model, ModelSourceOptions(weights="x")).test_client()
    valid = dict(seed=0, truncation=1, condition={})
    assert len(client.post("/grid", json=valid).json["images"]) == 24
    for error in (dict(seed=-1), dict(truncation=9), dict(condition=dict(x=1)), dict(condition=3)):
        assert client.post("/grid", json=valid | error).status_code == 400
    assert client.post("/grid", data="{}").status_code == 415
    assert client.post("/edit", json=dict(digest="x", known={}, change={})).status_code == 410
    assert "32 MB" in client.put("/upload", data=bytes(server.MAX_UPLOAD_BYTES + 1)).json["error"]
    assert client.get("/model", headers={"Host": "elsewhere.example"}).status_code == 400


def test_upload_store_evicts_the_oldest_file():
    store = uploads.UploadStore()
    digests = [store.add_file(bytes([index])) for index in range(uploads.MAX_UPLOAD_COUNT + 1)]
    assert store.get_file(digests[1]) == b"\1"
    with pytest.raises(uploads.UnknownUploadError):
        store.get_file(digests[0])
