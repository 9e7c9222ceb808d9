import os
import shutil
from pathlib import Path

import hypothesis
import pytest

from csagan_tf.utils import runtime
from tests import support

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
# Bit-exact tests need the CPU. `test_gpu.py` gives the GPUs back to its own processes.
os.environ.setdefault("CSAGAN_TEST_GPUS", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
runtime.keep_freed_memory()


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    os.environ["CSAGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shapes_dir(tmp_path_factory):
    """A directory of coloured squares, with `labels.csv` beside it."""
    return support.make_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, shapes_dir, _isolated_cache):
    """A run of 30 steps on `shapes_dir`. Tests that change it take `run_copy`."""
    path = tmp_path_factory.mktemp("trained") / "run"
    support.run_command(
        *support.get_train_flags(shapes_dir),
        f"--run_dir={path}",
        "--steps=30",
        "--checkpoint_steps=10",
    )
    return path


@pytest.fixture
def run_copy(trained_run):
    return Path(shutil.copytree(trained_run, "run"))


@pytest.fixture
def run_failing_command(capsys):
    """Run a command that must fail, and return its message."""

    def run_expecting_failure(*arguments, status=2):
        capsys.readouterr()
        assert support.main(list(map(str, arguments))) == status
        return capsys.readouterr().err

    return run_expecting_failure
