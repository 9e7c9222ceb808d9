import functools
import hashlib
import http.server
import json
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from csagan_tf.errors import UserError
from csagan_tf.evaluation import features
from csagan_tf.pretrained import hub, inception2015
from tests.pretrained.graph2015 import build_mock_graph
from tests.support import run_command

ARCHIVE, MEMBER = Path("site", inception2015.ARCHIVE), Path(inception2015.MEMBER)


@pytest.fixture(autouse=True)
def _write_graph_files():
    MEMBER.write_bytes(build_mock_graph().SerializeToString())
    ARCHIVE.parent.mkdir()
    with tarfile.open(ARCHIVE, "w:gz") as archive:
        archive.add(MEMBER)


@pytest.fixture
def _serve_archive(monkeypatch):
    """Serve the mock graph on loopback, as if it were the real file."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/{ARCHIVE.name}"
        monkeypatch.setattr(inception2015, "URL", url)
        for name, path in [("ARCHIVE_SHA256", ARCHIVE), ("GRAPH_SHA256", MEMBER)]:
            monkeypatch.setattr(inception2015, name, hashlib.sha256(path.read_bytes()).hexdigest())
        monkeypatch.setenv("CSAGAN_CACHE", "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


@pytest.mark.parametrize("channels", [1, 3])
def test_batches_equal_the_original_graph_fed_one_image_at_a_time(channels):
    images = np.random.default_rng(0).integers(0, 256, (11, 16, 16, channels), np.uint8)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.graph_util.import_graph_def(build_mock_graph(), name="")
        expected = [
            session.run("pool_3/_reshape:0", {"ExpandDims:0": image[None]})[0]
            for image in images.repeat(3 // channels, 3)
        ]
    actual = features.from_frozen_graph(str(MEMBER)).extract_features(images)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    assert np.std(expected, 0).max() > 0.01


def test_mock_graph_cannot_be_imported_without_the_upgrade():
    @tf.function(autograph=False)
    def apply_original_graph(image):
        return tf.graph_util.import_graph_def(
            build_mock_graph(), {"ExpandDims": image}, ["pool_3:0"]
        )

    with pytest.raises(Exception, match="removed in version 9"):
        apply_original_graph(tf.zeros([1, 8, 8, 3]))


@pytest.mark.usefixtures("_serve_archive")
def test_the_download_happens_once_and_a_wrong_checksum_is_rejected(capsys):
    content = ARCHIVE.read_bytes()
    ARCHIVE.write_bytes(content + b"\0")
    with pytest.raises(UserError, match="wrong SHA-256"):
        features.from_frozen_graph()
    assert list(Path("cache").iterdir()) == []
    ARCHIVE.unlink()
    with pytest.raises(hub.WeightsUnavailableError):
        features.from_frozen_graph()

    ARCHIVE.write_bytes(content)
    Path("cache", ARCHIVE.name).write_bytes(content[:99])
    assert not features.from_frozen_graph().notes
    ARCHIVE.unlink()
    assert not features.from_frozen_graph().notes and capsys.readouterr().out == ""


def test_command_scores_with_a_custom_graph_and_notes_its_checksum(
    trained_run, run_failing_command
):
    assert inception2015.URL.startswith("https://")
    flags = ["evaluate", f"--run_dir={trained_run}", "--features=inception2015", "--num=20"]
    run_command(*flags, "--pretrained_dir=site", "--output=scores.json")
    record = json.loads(Path("scores.json").read_text())
    assert record["fid"] > 0 and "not the published graph" in record["notes"][-1]
    for name, content in [("text.pb", b"no graph"), ("empty.pb", b""), ("cut.tgz", b"\x1f\x8b")]:
        Path(name).write_bytes(content)
        assert "not the 2015" in run_failing_command(*flags, f"--inception2015={name}")
