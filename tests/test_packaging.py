import configparser
import os
import shutil
import subprocess
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tests.support import ROOT


def read_setup_options():
    parser = configparser.ConfigParser()
    parser.read(ROOT / "setup.cfg", "utf-8")
    return parser["options"]


def test_each_lower_bound_is_the_tested_version():
    lines = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    tested = dict(line.split("==") for line in lines if "==" in line)
    for line in read_setup_options()["install_requires"].strip().splitlines():
        requirement = Requirement(line)
        bounds = [spec.version for spec in requirement.specifier if spec.operator == ">="]
        assert bounds == [tested[requirement.name]]


def test_only_the_pinned_python_can_install_the_package():
    supported = SpecifierSet(read_setup_options()["python_requires"])
    version = (ROOT / ".python-version").read_text("utf-8").strip()
    assert list(supported.filter(["3.13", "3.14", "3.15"])) == [version]


def test_run_script_explains_how_to_install_a_missing_python():
    shutil.copy(ROOT / "run.sh", "run.sh")
    Path(".python-version").write_text("3.99\n")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHON"}
    result = subprocess.run(["bash", "run.sh"], capture_output=True, text=True, env=environment)
    assert result.returncode == 2 and "uv python install 3.99" in result.stderr
    assert not Path(".venv").exists()
