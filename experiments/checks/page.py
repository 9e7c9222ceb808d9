"""Time the explore page in Chromium, from a press of More until 24 new images are painted.

python -m experiments.checks.page --model=flowers [--html=flowers.html]
"""

import shutil
import threading
import time

import numpy as np
from absl import app, flags
from playwright.sync_api import sync_playwright

import csagan_tf
from csagan_tf.options import ModelSourceOptions
from csagan_tf.utils import runtime

MODEL = flags.DEFINE_string("model", "flowers", "Whatever csagan_tf.load takes.")
HTML = flags.DEFINE_string("html", "", "Export the model to this file, and time that page instead.")
PRESSES = 15
PRESS = """async () => {
  const start = performance.now(), images = [...document.querySelectorAll("#grid img")];
  document.getElementById("next").click();
  await Promise.all(images.map((image) => new Promise((done) => (image.onload = done))));
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


def main(_: list[str]) -> None:
    runtime.start_tensorflow()
    from csagan_tf.inference.explore import server

    model = csagan_tf.load(MODEL.value)
    http_server = server.create_server(model, ModelSourceOptions(weights=MODEL.value), 0)
    threading.Thread(target=http_server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        export_url = HTML.value and model.export(HTML.value).resolve().as_uri()
        page.goto(export_url or f"http://127.0.0.1:{http_server.port}/")
        page.wait_for_selector("#grid img[src]")
        start = time.process_time()
        times = [page.evaluate(PRESS) for _ in range(PRESSES)]
        work = 1000 * (time.process_time() - start) / PRESSES
    print(
        f"Median {np.median(times):.0f} ms, longest {max(times):.0f} ms; the server's "
        f"processor time is {work:.0f} ms"
    )


if __name__ == "__main__":
    app.run(main)
