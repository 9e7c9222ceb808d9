import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.layers import SNConv2D, SNConv2DTranspose, dot_product
from csagan_tf.layers.cpu import portability, winograd


def with_gradients(function, x, kernel):
    with tf.GradientTape() as tape:
        tape.watch([x, kernel])
        y = function(x, kernel)
    return y, *tape.gradient(y, [x, kernel], tf.random.stateless_normal(y.shape, [3, 0]))


def assert_close(actual, plain):
    for a, b in zip(actual, plain, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


@given(*[st.sampled_from([8, 16, 24, 32])] * 2, st.integers(1, 3), *[st.integers(1, 5)] * 2)
def test_both_directions_equal_the_plain_convolution_and_its_gradients(
    height, width, batch, few, many
):
    large = tf.random.stateless_normal([batch, height, width, few], [0, 0])
    small = tf.random.stateless_normal([batch, height // 2, width // 2, many], [1, 0])
    kernel = tf.random.stateless_normal([4, 4, few, many], [2, 0])
    assert_close(
        with_gradients(
            lambda x, w: winograd.apply_conv2d(x, winograd.transform_kernel(w)), large, kernel
        ),
        with_gradients(lambda x, w: tf.nn.conv2d(x, w, 2, "SAME"), large, kernel),
    )
    assert_close(
        with_gradients(
            lambda x, w: winograd.apply_conv2d_transpose(x, winograd.transform_kernel(w)),
            small,
            kernel,
        ),
        with_gradients(lambda x, w: tf.nn.conv2d_transpose(x, w, large.shape, 2), small, kernel),
    )


@pytest.mark.parametrize("kind", [SNConv2D, SNConv2DTranspose])
def test_layers_use_winograd_on_large_batches_but_not_in_portable_graphs(kind):
    layer, x = kind(32, 4, 2, "same"), tf.random.stateless_normal([32, 8, 8, 32], [0, 0])
    layer(x)
    fast = tf.function(lambda: layer(x), autograph=False).get_concrete_function()
    with portability.use_portable_ops(dot_product.attend_batched):
        plain = tf.function(lambda: layer(x), autograph=False).get_concrete_function()
    convolves = [any("Conv2D" in op.type for op in f.graph.get_operations()) for f in (fast, plain)]
    assert convolves == [False, True]
    assert_close([fast()], [plain()])

    before = plain()
    layer.fold_spectral_norm()
    for _ in range(2):  # The second graph takes the spectrum that the first one left.
        assert_close([tf.function(lambda: layer(x), autograph=False)()], [before])
