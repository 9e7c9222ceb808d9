import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from csagan_tf.layers import SelfAttention, dot_product
from csagan_tf.layers.cpu import large_attention

X = np.random.default_rng(0).normal(size=(2, 3, 5, 16)).astype("float32")


def by_loop(layer, image):
    """The output and the weights for one image, a position at a time."""
    query, key, value = (
        image @ k.numpy() + b.numpy() for k, b in zip(layer.kernels, layer.biases, strict=True)
    )
    step = 2 if layer.pool else 1
    cells = [
        np.s_[y : y + step, x : x + step] for y in range(0, 3, step) for x in range(0, 5, step)
    ]
    keys, values = (np.array([t[cell].max((0, 1)) for cell in cells]) for t in (key, value))
    output, rows = image.copy(), []
    for y, x in np.ndindex(3, 5):
        weights = np.exp(keys @ query[y, x])
        rows.append(weights / weights.sum())
        output[y, x] += rows[-1] @ values
    return output, np.array(rows)


@pytest.mark.parametrize("pool", [False, True])
def test_starts_as_the_identity_and_then_equals_a_loop(pool):
    layer = SelfAttention(pool=pool, seed=0)
    np.testing.assert_array_equal(layer(X), X)
    assert [kernel.shape[1] for kernel in layer.kernels] == [2, 2, 16]
    layer.gamma.assign(1.0)
    for bias in layer.biases:
        bias.assign(np.linspace(-1, 1, bias.shape[0]))
    output, weights = by_loop(layer, X[1])
    np.testing.assert_allclose(layer(X)[1], output, atol=1e-5)
    np.testing.assert_allclose(layer.attention_map(X)[1], weights, atol=1e-6)


def test_large_inputs_stay_finite_in_float16():
    layer = SelfAttention(dtype="mixed_float16", seed=0)
    layer(X)
    layer.gamma.assign(1.0)
    assert np.isfinite(layer(300 * X)).all()


def test_image_size_may_be_unknown_when_traced():
    layer = SelfAttention(pool=True)
    layer(X)
    layer.gamma.assign(1.0)
    traced = tf.function(
        lambda x: layer(x), [tf.TensorSpec([None, None, None, 16])], autograph=False
    )
    np.testing.assert_allclose(traced(X), layer(X), atol=1e-6)


@given(st.lists(st.integers(1, 6), min_size=5, max_size=5))
def test_image_by_image_equals_the_plain_form_and_its_gradients(sizes):
    batch, queries, keys, depth, channels = sizes
    shapes_dir = [(queries, depth), (keys, depth), (keys, channels), (queries, channels)]
    *parts, upstream = (
        tf.random.stateless_normal([batch, *s], [i, 0]) for i, s in enumerate(shapes_dir)
    )
    results = []
    for form in (dot_product.attend_batched, large_attention.attend_with_recomputation):
        with tf.GradientTape() as tape:
            tape.watch(parts)
            mixed = form(*parts)
        results.append([mixed, *tape.gradient(mixed, parts, upstream)])
    for plain, fast in zip(*results, strict=True):
        np.testing.assert_allclose(fast, plain, atol=2e-5)
