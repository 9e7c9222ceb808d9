"""The part of `exports.py` for one runtime: `exports_subprocess.py EXPORT SAMPLES`."""

import importlib.util
import sys
from typing import Any

import numpy as np


def call_complete(path: str, **inputs: np.ndarray) -> dict[str, Any]:
    if path.endswith(".onnx"):
        import onnxruntime

        images, labels = onnxruntime.InferenceSession(path).run(None, inputs)
        return dict(images=images, labels=labels)
    if path.endswith(".tflite"):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(path).get_signature_runner("complete")(**inputs)
    import tensorflow as tf

    return tf.saved_model.load(path).signatures["complete"](**inputs)


def main(path: str, samples: str) -> None:
    assert importlib.util.find_spec("csagan_tf") is None
    expected = np.load(samples)
    z, labels = expected["z"], expected["labels"]
    images = np.asarray(call_complete(path, z=z, condition=labels)["images"], int)
    filled = np.asarray(call_complete(path, z=z, condition=np.full_like(labels, -1))["labels"])
    print(
        f"{path}: at most {abs(images - expected['images']).max()} grey levels from sample; an "
        f"open condition gave {len(np.unique(filled, axis=0))} distinct rows in {len(z)}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
