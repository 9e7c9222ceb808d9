"""Train with your own adversarial loss. Run this file, or name the loss in a command:

csagan train --dataset=mnist_small --import_module=examples/custom_loss.py \
    '--loss=example>relativistic' --run_dir=runs/relativistic
"""

import csagan_tf  # Before TensorFlow.

# isort: split
import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("example", "relativistic")
def compute_relativistic_losses(real: tf.Tensor, fake: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return `(d_loss, g_loss)`, two scalars, for the scores of real and generated images.

    This is the relativistic pairing loss (Jolicoeur-Martineau, 2019).
    """
    return tf.reduce_mean(tf.nn.softplus(fake - real)), tf.reduce_mean(tf.nn.softplus(real - fake))


if __name__ == "__main__":
    model = csagan_tf.train(
        "mnist_small", loss=compute_relativistic_losses, steps=500, run_dir="runs/relativistic"
    )
    model.grid().save("relativistic.png")
