"""The part of `addons` that runs under TensorFlow 2.15. It never imports csagan_tf."""

import sys

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa


def compute_addons_sigma(kernel: np.ndarray, u: np.ndarray, iterations: int) -> float:
    """The addons layer overwrites its kernel with kernel / sigma, which reveals sigma."""
    layer = tfa.layers.SpectralNormalization(tf.keras.layers.Conv2D(16, 4), iterations)
    layer.build((1, 8, 8, 6))
    layer.w.assign(kernel)
    layer.u.assign(u.T)
    layer.normalize_weights()
    return float(np.linalg.norm(kernel) / np.linalg.norm(layer.w))


def compute_addons_ema(trajectory: np.ndarray) -> np.ndarray:
    weight = tf.Variable(trajectory[0])
    optimizer = tfa.optimizers.MovingAverage(tf.keras.optimizers.legacy.SGD(1.0), average_decay=0.9)
    for move in np.diff(trajectory, axis=0):
        optimizer.apply_gradients([(tf.constant(-move), weight)])
    return optimizer.get_slot(weight, "average").numpy()


def main(directory: str) -> None:
    actual, samples = np.load(f"{directory}/actual.npz"), np.load(f"{directory}/samples.npz")
    model = tf.saved_model.load(f"{directory}/model")
    images = model.signatures["serving_default"](
        z=tf.constant(samples["z"]), condition=tf.constant(samples["labels"])
    )["images"]
    differences = {
        "sigma, relative": (
            abs(
                compute_addons_sigma(actual["kernel"], actual["u"], 200) / actual["sigmas"][-1] - 1
            ),
            1e-5,
        ),
        "EMA": (np.abs(compute_addons_ema(actual["trajectory"]) - actual["average"]).max(), 1e-5),
        "SavedModel, grey levels": (
            np.abs(images.numpy().astype(int) - samples["images"]).max(),
            1,
        ),
    }
    print(f"Largest differences under TensorFlow {tf.__version__} and addons {tfa.__version__}:")
    for name, (difference, tolerance) in differences.items():
        print(f"  {name}: {difference:.2g} (tolerance {tolerance})")
    sys.exit(any(not difference <= tolerance for difference, tolerance in differences.values()))


if __name__ == "__main__":
    main(sys.argv[1])
