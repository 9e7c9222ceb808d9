"""Writes the explore page as one HTML file, with the generator and a runtime embedded."""

import base64
import gzip
import json
import re
from pathlib import Path

import tensorflow as tf

from csagan_tf.config import LATENT_DIM
from csagan_tf.inference import export, label_completion
from csagan_tf.inference.explore.model_info import UNSEEN_MESSAGE, describe_model
from csagan_tf.inference.sampler import Sampler
from csagan_tf.labels import ANY
from csagan_tf.utils import outputs

DIRECTORY = Path(__file__).parent
RUNTIME_DIRECTORY = DIRECTORY / "onnxruntime_web"
# The policy allows no network source.
HEAD = """<!-- {marker} -->
  <meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:;
    connect-src data:; style-src 'unsafe-inline';
    script-src data: 'unsafe-inline' 'wasm-unsafe-eval'">
  <style>{style}</style>"""
BODY = """<footer class="muted">
    <details id="licenses">
      <summary>Made with csagan_tf. Runs offline on ONNX Runtime Web. Licences</summary>
      <pre></pre>
    </details>
  </footer>
{payloads}
<script type="importmap">{import_map}</script>
<script type="module">import "page.js";</script>
</body>"""


def export_html(sampler: Sampler, step: int, path: Path) -> None:
    """Label names are embedded only in base64, so they can't be parsed as markup."""
    info = describe_model(sampler, path.stem, step) | dict(
        label_names=sampler.label_names, latent_dim=LATENT_DIM, unseen_message=UNSEEN_MESSAGE
    )
    notices = gzip.decompress((RUNTIME_DIRECTORY / "ThirdPartyNotices.txt.gz").read_bytes())
    files = dict(
        info=json.dumps(info).encode(),
        model=_convert_generator(sampler),
        licenses=b"ONNX Runtime Web\n\n"
        + (RUNTIME_DIRECTORY / "LICENSE").read_bytes()
        + b"\n"
        + notices,
    )
    compressed = {name: gzip.compress(content, 6, mtime=0) for name, content in files.items()}
    compressed["runtime"] = (RUNTIME_DIRECTORY / "ort-wasm-simd-threaded.wasm.gz").read_bytes()
    payloads = "\n".join(
        f'<script id="{name}-payload" type="text/plain">{_encode_base64(content)}</script>'
        for name, content in compressed.items()
    )
    page, style = (
        (DIRECTORY / "page" / name).read_text("utf-8") for name in ("index.html", "page.css")
    )
    head = HEAD.format(marker=outputs.format_marker("an export"), style=style)
    page = page.replace('<link rel="stylesheet" href="page.css">', head)
    page = page.replace('<script src="page.js" type="module"></script>', "")
    page = page.replace("</body>", BODY.format(payloads=payloads, import_map=_create_import_map()))
    with outputs.open_atomic(path) as file:
        file.write(page.encode())


def _convert_generator(sampler: Sampler) -> bytes:
    """Return the ONNX graph that `standalone/generator.js` runs."""

    def generate_images(z: tf.Tensor, condition: tf.Tensor, quantiles: tf.Tensor) -> export.Outputs:
        nearest = label_completion.select_rows(sampler.labels, condition, quantiles)
        labels = tf.where(condition == ANY, nearest, condition)
        return dict(images=sampler.render_images(z, labels), labels=labels, nearest=nearest)

    specs = [*export.get_input_specs(sampler), tf.TensorSpec([None, 1], tf.float64, "quantiles")]
    return export.convert_to_onnx(generate_images, specs).SerializeToString()


def _create_import_map() -> str:
    """Map each module's name to a data URL. Such a module can import only by bare name."""
    paths = [*sorted(DIRECTORY.glob("page/*.js")), *sorted(DIRECTORY.glob("standalone/*.js"))]
    sources = {path.name: re.sub(rb'(?<=from ")\./', b"", path.read_bytes()) for path in paths}
    sources["ort.js"] = (RUNTIME_DIRECTORY / "ort.wasm.bundle.min.mjs").read_bytes()
    prefix = "data:text/javascript;charset=utf-8;base64,"
    return json.dumps(
        dict(imports={name: prefix + _encode_base64(s) for name, s in sources.items()})
    )


def _encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
