import dataclasses
import shutil

import pytest
from playwright.sync_api import sync_playwright

import csagan_tf
from csagan_tf.inference import loading
from tests.inference.browser import UNSAFE_NAME

BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="session")
def renamed_model(trained_run):
    """The trained run, with a label whose name needs escaping in HTML and in a shell."""
    snapshot, _ = loading.load_snapshot(trained_run, "latest")
    labels = snapshot.data_labels
    labels = dataclasses.replace(labels, names=(*labels.names[:3], UNSAFE_NAME))
    return csagan_tf.Model(dataclasses.replace(snapshot, data_labels=labels))


@pytest.fixture(scope="module")  # Playwright's event loop must end before other modules run.
def chromium_browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)


@pytest.fixture
def browser_page(chromium_browser):
    page, errors, urls = chromium_browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:", "file:")) for url in urls)
