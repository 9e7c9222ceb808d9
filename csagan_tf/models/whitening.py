"""What both encoders are made of: thumbnails, and a linear map to a whitened latent vector."""

import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM


def make_thumbnails(images: tf.Tensor, size: int) -> tf.Tensor:
    """Return `images` averaged down to `[N,size,size,C]`, by products with a fast gradient."""
    masks = (
        np.arange(side) * size // side == np.arange(size)[:, None] for side in images.shape[1:3]
    )
    rows, columns = ((mask / mask.sum(1, keepdims=True)).astype(np.float32) for mask in masks)
    return tf.einsum("ay,bx,nyxc->nabc", rows, columns, images)


def get_covariates(labels: tf.Tensor, conditional: bool) -> tf.Tensor:
    """Return what the generator receives besides z, and a constant."""
    ones = tf.ones([tf.shape(labels)[0], 1])
    return tf.concat([labels, ones], 1) if conditional else ones


def fit_whitening(features: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit the principal components of what `covariates` `[N,K]` leave of `features` `[N,D]`.

    Returns:
        The matrix `[D+K,128]` that maps `[features, covariates]` to components of unit variance,
        and each component's standard deviation before that. Both are 0 beyond the data's rank.
    """
    features, covariates = features.astype(np.float64), covariates.astype(np.float64)
    explained = np.linalg.lstsq(covariates, features, rcond=1e-6)[0]
    _, singular_values, axes = np.linalg.svd(features - covariates @ explained, full_matrices=False)
    rank = min(int((singular_values > 1e-3 * singular_values[0] + 1e-6).sum()), LATENT_DIM)
    whitening, stds = np.zeros((features.shape[1], LATENT_DIM)), np.zeros(LATENT_DIM)
    stds[:rank] = singular_values[:rank] / len(features) ** 0.5
    whitening[:, :rank] = axes[:rank].T / stds[:rank]
    return np.concatenate([whitening, -explained @ whitening]), stds
