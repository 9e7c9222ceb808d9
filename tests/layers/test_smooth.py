import keras
import numpy as np
import tensorflow as tf

from csagan_tf.layers.smooth import ICNRInitializer, SmoothConv2DTranspose


def test_icnr_kernel_keeps_a_constant_map_constant():
    def measure_ripple(start):
        layer = keras.layers.Conv2DTranspose(3, 4, 2, "same", kernel_initializer=start)
        return np.ptp(layer(tf.ones([1, 4, 4, 5]))[0, 1:-1, 1:-1], (0, 1)).max()

    assert (
        measure_ripple(ICNRInitializer(0)) < 1e-6
        and measure_ripple(keras.initializers.GlorotUniform(0)) > 0.1
    )


def test_the_last_convolution_damps_a_checkerboard_and_keeps_a_flat_kernel():
    layer, x = SmoothConv2DTranspose(3, 4, 2, "same"), tf.ones([1, 4, 4, 1])
    layer(x)

    def measure_gain(pattern):
        kernel = np.broadcast_to(pattern[..., None, None], (4, 4, 3, 1)).astype(np.float32)
        layer.kernel.assign(kernel)
        return (
            np.abs(layer(x)).mean()
            / np.abs(tf.nn.conv2d_transpose(x, kernel, [1, 8, 8, 3], 2)).mean()
        )

    signs = np.array([1, -1, 1, -1])
    assert 0.98 < measure_gain(np.ones((4, 4))) < 1.02
    assert 0.2 < measure_gain(np.outer(signs, signs)) < 0.4
