"""Compare each export with `sample`, in an environment that has its runtime and not this package.

python -m experiments.checks.exports --model=flowers
"""

import subprocess
import tempfile
from pathlib import Path

from absl import app, flags

import csagan_tf
from experiments.environments import create_environment

MODEL = flags.DEFINE_string("model", "flowers", "Whatever csagan_tf.load takes.")
RUNTIMES = dict(
    onnx="onnxruntime==1.32.0", litert="ai-edge-litert==2.4.1", saved_model="tensorflow==2.22.1"
)


def main(_: list[str]) -> None:
    model, script = csagan_tf.load(MODEL.value), Path(__file__).with_name("exports_subprocess.py")
    with tempfile.TemporaryDirectory() as directory:
        model.write_samples(samples := Path(directory, "samples.npz"), num=64)
        for name, runtime in RUNTIMES.items():
            path = model.export(
                Path(directory, dict(onnx="x.onnx", litert="x.tflite").get(name, "x"))
            )
            subprocess.run(
                [create_environment(name, runtime), "-I", script, path, samples], check=True
            )


if __name__ == "__main__":
    app.run(main)
