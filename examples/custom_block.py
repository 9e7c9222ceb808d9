"""Replace self-attention with your own block. Run this file, and then use the run in a command:

csagan sample --import_module=examples/custom_block.py --run_dir=runs/excitation
"""

import csagan_tf  # Before TensorFlow.

# isort: split
import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("example")
class SqueezeExcitation(keras.layers.Layer):
    """Channel attention (Hu et al., 2018). A block maps `[N,H,W,C]` to the same shape."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels, dtype = input_shape[-1], self.dtype_policy
        self.squeeze = keras.layers.Dense(max(channels // 4, 1), "leaky_relu", dtype=dtype)
        self.excite = keras.layers.Dense(channels, "sigmoid", dtype=dtype)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        gates = self.excite(self.squeeze(tf.reduce_mean(inputs, [1, 2], keepdims=True)))
        return 2 * gates * inputs


if __name__ == "__main__":
    model = csagan_tf.train(
        "mnist_small", attention=SqueezeExcitation, steps=500, run_dir="runs/excitation"
    )
    model.grid().save("excitation.png")
