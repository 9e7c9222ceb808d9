"""Every loss term, as a pure function. Each is a mean over the examples that it receives.

An adversarial loss takes the discriminator's scores for real and for generated images, and
returns `(d_loss, g_loss)`.
"""

import math
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from csagan_tf.models.whitening import make_thumbnails

type LossPair = tuple[tf.Tensor, tf.Tensor]
type ScoreFunction = Callable[[tf.Tensor], tf.Tensor]
KERNEL_NAMES = ("kernel", "query_kernel", "key_kernel", "value_kernel")
SPECTRUM_BANDS = 16  # On each axis.
MIN_POWER = 1e-5  # About twice that of rounding to 8 bits.
MAX_LOGIT = 2.5


def compute_hinge_losses(real: tf.Tensor, fake: tf.Tensor) -> LossPair:
    """Equations 3 and 4 of the paper."""
    d_loss = tf.reduce_mean(tf.nn.relu(1 - real)) + tf.reduce_mean(tf.nn.relu(1 + fake))
    return d_loss, -tf.reduce_mean(fake)


def compute_logistic_losses(real: tf.Tensor, fake: tf.Tensor) -> LossPair:
    """Goodfellow et al. (2014), with the non-saturating generator loss."""
    d_loss = tf.reduce_mean(tf.nn.softplus(-real)) + tf.reduce_mean(tf.nn.softplus(fake))
    return d_loss, tf.reduce_mean(tf.nn.softplus(-fake))


def compute_wasserstein_losses(real: tf.Tensor, fake: tf.Tensor) -> LossPair:
    """Arjovsky, Chintala and Bottou (2017)."""
    return tf.reduce_mean(fake) - tf.reduce_mean(real), -tf.reduce_mean(fake)


def compute_least_squares_losses(real: tf.Tensor, fake: tf.Tensor) -> LossPair:
    """Mao et al. (2017), with the targets 1 for real and 0 for generated images."""
    d_loss = tf.reduce_mean(tf.square(real - 1)) + tf.reduce_mean(tf.square(fake))
    return d_loss / 2, tf.reduce_mean(tf.square(fake - 1)) / 2


ADVERSARIAL_LOSSES = dict(
    hinge=compute_hinge_losses,
    logistic=compute_logistic_losses,
    wasserstein=compute_wasserstein_losses,
    least_squares=compute_least_squares_losses,
)


def compute_weight_l1(weights: Sequence[keras.Variable]) -> tf.Tensor:
    """The L1 term of the paper's section 2: the sum of the kernels' absolute values."""
    return tf.add_n([tf.reduce_sum(tf.abs(w.value)) for w in weights if w.name in KERNEL_NAMES])


def compute_pixel_l1(fake: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """The L1 term of the paper's introduction: the distance to the condition's real image."""
    return tf.reduce_mean(tf.abs(fake - real))


def compute_spectrum_loss(fake: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """The squared log ratio of the two sets' power, in each band of spatial frequencies.

    Transposed convolutions leave periodic patterns, which are peaks there (Durall et al., 2020).
    """

    def compute_log_power(images: tf.Tensor) -> tf.Tensor:
        planes = tf.transpose(images, [0, 3, 1, 2])
        spectra = tf.signal.fft2d(tf.complex(planes, tf.zeros_like(planes)))
        power = tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))
        power = tf.reduce_mean(power, 1)[..., None] / math.prod(images.shape[1:3])
        return tf.math.log(make_thumbnails(power, SPECTRUM_BANDS) + MIN_POWER)

    log_ratios = tf.reduce_mean(compute_log_power(fake) - compute_log_power(real), 0)
    if (replica := tf.distribute.get_replica_context()).num_replicas_in_sync > 1:
        log_ratios = replica.all_reduce("mean", log_ratios)  # Over the global batch.
    return tf.reduce_mean(tf.square(log_ratios))


def compute_saturation_penalty(logits: tf.Tensor) -> tf.Tensor:
    """The squared excess of the generator's `logits` where its tanh has almost no gradient."""
    return tf.reduce_mean(tf.square(tf.nn.relu(tf.abs(logits) - MAX_LOGIT)))


def compute_r1_penalty(score_images: ScoreFunction, real: tf.Tensor) -> tf.Tensor:
    """Half the squared norm of the scores' gradient at real images (Mescheder et al., 2018)."""
    return tf.reduce_mean(_compute_squared_gradient_norms(score_images, real)) / 2


def compute_gradient_penalty(
    score_images: ScoreFunction, real: tf.Tensor, fake: tf.Tensor, fractions: tf.Tensor
) -> tf.Tensor:
    """Gulrajani et al. (2017), at `fractions` `[N,1]` of the way from `real` to `fake`."""
    images = real + fractions[..., None, None] * (fake - real)
    norms = tf.sqrt(_compute_squared_gradient_norms(score_images, images) + 1e-12)
    return tf.reduce_mean(tf.square(norms - 1))


def _compute_squared_gradient_norms(score_images: ScoreFunction, images: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(images)
        scores = score_images(images)
    return tf.reduce_sum(tf.square(tape.gradient(scores, images)), [1, 2, 3])


def compute_label_loss(
    logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor | None = None
) -> tf.Tensor:
    """An auxiliary classifier's cross-entropy (Odena et al., 2017), summed with `weights`."""
    errors = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
    weights = compute_label_weights(labels) if weights is None else weights
    return tf.reduce_mean(tf.reduce_sum(errors * weights, 1))


def compute_label_weights(labels: tf.Tensor) -> tf.Tensor:
    """One over an example's count of labels, so that classes and attributes weigh the same."""
    return 1 / tf.maximum(tf.reduce_sum(labels, 1, keepdims=True), 1)
