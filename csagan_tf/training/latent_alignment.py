"""Transfer between two latent encoders: the linear map from new inputs to the parent's."""

import numpy as np

from csagan_tf import snapshot
from csagan_tf.config import LATENT_DIM
from csagan_tf.models import GAN
from csagan_tf.models.calibration import converge_power_iteration
from csagan_tf.models.latent_encoder import Examples, LatentEncoder
from csagan_tf.runs.checkpoints import State


def convert_labels(
    rows: np.ndarray, source_indices: np.ndarray, parent: snapshot.Snapshot
) -> np.ndarray:
    """Return `rows` in the parent's labels. One that the new data lacks takes its frequency."""
    converted = np.tile(parent.labels.frequencies.astype(np.float32), (len(rows), 1))
    converted[:, source_indices[source_indices >= 0]] = rows[:, np.flatnonzero(source_indices >= 0)]
    return converted


def align_latents(
    parent: snapshot.Snapshot,
    state: State,
    gan: GAN,
    source_indices: np.ndarray,
    examples: Examples,
) -> None:
    """Set the layers that read z, so that an image's new encoding acts as its old one did.

    Before any step, each label then generates the parent's images of similar features.
    """
    generator = gan.averaged
    assert gan.encoder and gan.heads and generator.latent_map
    parent_encoder = LatentEncoder(parent.geometry, parent.config.conditional)
    snapshot.restore_weights({w.name: w for w in parent_encoder.weights}, state, "encoder/")
    parent_labels = convert_labels(examples.labels, source_indices, parent)
    parent_z = parent_encoder.encode_features(examples.features, parent_labels).numpy()
    if parent.labels.names:
        parent_labels -= state["averaged/labels/mean"]
        parent_labels /= state["averaged/labels/spread"]
    z, ones = gan.encoder.encode_features(*examples), np.ones((len(parent_z), 1))

    targets = np.c_[parent_z, parent_labels] @ state["averaged/latent_map/kernel"]
    labels = generator.scaler(examples.labels) if generator.scaler else ones[:, :0]
    solution = _solve_ridge(np.c_[z, labels, ones], targets + state["averaged/latent_map/bias"])
    generator.latent_map.set_weights([solution[:-1], solution[-1]])

    label_scale = max(len(parent.labels.names), 1) ** 0.5
    parent_mixture = np.c_[ones, parent_labels / label_scale, parent_z / LATENT_DIM**0.5]
    solution = _solve_ridge(gan.heads.compute_mixture(examples.labels, z).numpy(), parent_mixture)
    for layer in (head[-1] for head in gan.heads.heads):
        kernel, bias = (state.get(f"heads/{layer.name}/{name}") for name in ("kernel", "bias"))
        if kernel is not None and kernel.shape[:3] == tuple(layer.kernel.shape[:3]):
            layer.kernel.assign(kernel @ solution.T)
            layer.bias.assign(bias @ solution.T)
            converge_power_iteration(layer)


def _solve_ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Least squares, with the penalty of half an example, since labels can be collinear."""
    gram = inputs.T.astype(np.float64) @ inputs
    penalty = np.diag(0.5 * np.diag(gram) / len(inputs) + 1e-6)
    return np.linalg.solve(gram + penalty, inputs.T @ targets)
