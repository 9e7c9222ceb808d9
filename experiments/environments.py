"""Separate Python environments for the libraries that the checks and benchmarks compare with."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def create_environment(name: str, *requirements: str, base: str = sys.executable) -> str:
    """Return the interpreter of `.venv-NAME`, which is made on first use."""
    directory = ROOT / f".venv-{name}"
    python, marker = str(directory / "bin" / "python"), directory / "installed"
    expected = " ".join(requirements)
    if not (marker.exists() and marker.read_text() == expected):
        subprocess.run([base, "-m", "venv", "--clear", directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        marker.write_text(expected)
    return python


def get_torch_python() -> str:
    return create_environment("torch", "torch==2.16.0", "numpy")
