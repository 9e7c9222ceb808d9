"""Downloads through the real client, from a mock transport that opens no socket."""

import dataclasses
import hashlib
import time
from pathlib import Path

import httpx2
import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub.utils import _http

import csagan_tf
from csagan_tf import bundled_models
from csagan_tf.errors import UserError
from csagan_tf.pretrained import hub
from tests.support import run_python

CONTENT = safetensors.numpy.save(dict(w=np.arange(3.0)))
OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40
WEIGHTS = hub.Weights("owner/net", OLD_COMMIT, hashlib.sha256(CONTENT).hexdigest())


@dataclasses.dataclass
class MockHub:
    files: dict  # Content by commit hash.
    refs: dict  # Commit hash by branch or tag.
    statuses: list = dataclasses.field(default_factory=list)  # Of the next responses.
    failing_methods: tuple = ()
    size: int = 0  # Overrides the size in the metadata.
    requests: list = dataclasses.field(default_factory=list)

    def handle_request(self, request):
        self.requests.append(request.method)
        if request.method in self.failing_methods:
            raise httpx2.ReadTimeout("timed out")
        if self.statuses:
            return httpx2.Response(self.statuses.pop(0))
        revision = request.url.path.partition("/resolve/")[2].rpartition("/")[0]
        if (commit := self.refs.get(revision, revision)) not in self.files:
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        content = self.files[commit]
        headers = {
            "X-Repo-Commit": commit,
            "ETag": hashlib.sha256(content).hexdigest(),
            "Content-Length": str(self.size or len(content)),
        }
        return httpx2.Response(200, headers=headers, content=content * (request.method == "GET"))


@pytest.fixture(autouse=True)
def mock_hub(monkeypatch):
    mock = MockHub({OLD_COMMIT: CONTENT}, dict(main=OLD_COMMIT, v1=OLD_COMMIT))
    transport = httpx2.MockTransport(mock.handle_request)
    monkeypatch.setattr(_http, "_GLOBAL_CLIENT", httpx2.Client(transport=transport))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").resolve()))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return mock


def test_pretrained_dir_is_verified_without_requests(mock_hub):
    with pytest.raises(hub.WeightsUnavailableError, match="pretrained_dir"):
        WEIGHTS.load_arrays("local")
    path = Path("local/net/model.safetensors")
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    assert WEIGHTS.load_arrays("local")["w"].tolist() == [0, 1, 2]
    path.write_bytes(CONTENT[:-1] + b"\1")
    with pytest.raises(UserError, match="checksum") as raised:
        WEIGHTS.load_arrays("local")
    assert not isinstance(raised.value, hub.WeightsUnavailableError) and not mock_hub.requests


@pytest.mark.parametrize("statuses", [[], [429], [503, 503]])
def test_pinned_commit_is_downloaded_once_despite_transient_errors(mock_hub, statuses):
    mock_hub.statuses = list(statuses)
    assert WEIGHTS.load_arrays()["w"].tolist() == [0, 1, 2]
    mock_hub.requests.clear()
    assert WEIGHTS.load_arrays().keys() == {"w"} and not mock_hub.requests


@pytest.mark.parametrize("failure", [dict(statuses=[503] * 99), dict(failing_methods=["HEAD"])])
def test_persistent_failure_is_retried_and_names_the_offline_option(mock_hub, failure):
    vars(mock_hub).update(failure)
    with pytest.raises(
        hub.WeightsUnavailableError, match=r"(HTTP 503|ReadTimeout).*pretrained_dir"
    ):
        WEIGHTS.load_arrays()
    assert len(mock_hub.requests) > 2


def test_client_bug_is_not_reported_as_a_network_error(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda: None)
    with pytest.raises(TypeError):
        WEIGHTS.load_arrays()


def test_last_complete_download_survives_a_failed_update(mock_hub):
    hub.download_weights("owner/net", "main")
    mock_hub.files[NEW_COMMIT], mock_hub.refs["main"] = b"newer", NEW_COMMIT
    for mock_hub.failing_methods in (["GET"], ["GET", "HEAD"]):
        with pytest.warns(match=f"cached commit {OLD_COMMIT}"):
            assert hub.download_weights("owner/net", "main").read_bytes() == CONTENT
    mock_hub.failing_methods = []
    assert hub.download_weights("owner/net", "main").read_bytes() == b"newer"
    mock_hub.failing_methods = ["HEAD"]
    with pytest.warns(match=f"cached commit {NEW_COMMIT}"):
        assert hub.download_weights("owner/net", "main").read_bytes() == b"newer"


def test_revision_is_selected_and_a_deleted_repository_is_an_error(mock_hub, run_failing_command):
    mock_hub.files[OLD_COMMIT] = bundled_models.list_models()["digits"].read_bytes()
    mock_hub.files[NEW_COMMIT], mock_hub.refs["main"] = b"other", NEW_COMMIT
    assert "is corrupt" in run_failing_command("sample", "--weights=hf:owner/net")
    assert len(csagan_tf.load("hf:owner/net@v1").label_names) == 10
    mock_hub.files.clear()
    message = run_failing_command("sample", "--weights=hf:owner/net@v1")
    assert "HTTP 404" in message and f"hf:owner/net@{OLD_COMMIT}" in message
    assert len(csagan_tf.load(f"hf:owner/net@{OLD_COMMIT}").label_names) == 10


def test_oversized_file_and_invalid_name_are_rejected_before_the_download(
    mock_hub, run_failing_command
):
    mock_hub.size = 2**40
    assert "limit" in run_failing_command("sample", "--weights=hf:owner/net")
    for name in ("../net", "owner/net@", "owner/net@../main", "owner/n--t"):
        assert f"hf:{name} " in run_failing_command("sample", f"--weights=hf:{name}")
    assert "GET" not in mock_hub.requests


def test_import_does_not_load_tensorflow():
    run_python("import sys, csagan_tf.pretrained.hub; assert 'tensorflow' not in sys.modules")
