import keras
import numpy as np
import pytest
import tensorflow as tf

from csagan_tf.layers import ConditionalBatchNorm, SelfAttention, SNConv2D, SNConv2DTranspose
from csagan_tf.layers.conditional_conv import SNConv2DWithPlanes

KINDS = [SNConv2D, SNConv2DTranspose]
X = np.random.default_rng(0).normal(size=(2, 6, 6, 5)).astype("float32")


def build_layer(kind, x=X, **options):
    layer = kind(
        7, **{"kernel_size": 4, **options}, kernel_initializer=keras.initializers.HeNormal(1)
    )
    layer(x)
    return layer


def true_sigma(layer):
    axis = 3 if isinstance(layer, SNConv2D) else 2
    matrix = np.moveaxis(layer.kernel.numpy(), axis, 0).reshape(layer.filters, -1)
    return np.linalg.svd(matrix, compute_uv=False)[0]


def converge_sigma(layer):
    for _ in range(200):
        layer.estimate_sigma(iterate=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "side"),
    [
        (dict(strides=2, padding="same", activation="relu"), 6),
        (dict(kernel_size=(3, 2), use_bias=False), 6),
        (dict(kernel_size=2, dilation_rate=2), 6),
        (dict(), 4),
        (dict(kernel_size=1), 1),
    ],
)
def test_equals_its_keras_namesake_over_the_top_singular_value(kind, options, side):
    check_against_keras(kind, X[:, :side, :side], options)


def test_transposed_convolution_of_one_pixel():
    check_against_keras(SNConv2DTranspose, X[:, :1, :1], {})


def check_against_keras(kind, x, options):
    layer = build_layer(kind, x, bias_initializer="ones", **options)
    converge_sigma(layer)
    assert float(layer.estimate_sigma()) == pytest.approx(true_sigma(layer), rel=1e-4)
    plain = getattr(keras.layers, kind.__name__[2:])(
        7, **{"kernel_size": 4, **options}, bias_initializer="ones"
    )
    plain(x)
    plain.kernel.assign(layer.kernel.numpy() / true_sigma(layer))
    np.testing.assert_allclose(layer(x), plain(x), atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_kernel_is_untouched_and_its_scale_is_irrelevant(kind):
    layer = build_layer(kind)
    kernel, u = layer.kernel.numpy(), layer.u.numpy()
    layer(X)
    np.testing.assert_array_equal(layer.u.numpy(), u)
    layer(X, training=True)
    assert not np.array_equal(layer.u.numpy(), u)
    np.testing.assert_array_equal(layer.kernel.numpy(), kernel)
    before = layer(X)
    layer.kernel.assign(3 * kernel)
    np.testing.assert_allclose(layer(X), before, atol=1e-5)
    layer.fold_spectral_norm()
    np.testing.assert_allclose(layer(X), before, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_gradient_passes_through_sigma(kind):
    layer = build_layer(kind)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(layer(X, training=True) ** 2)
    gradient, kernel = tape.gradient(loss, layer.kernel.value).numpy(), layer.kernel.numpy()
    assert abs((gradient * kernel).sum()) < 1e-5 * np.linalg.norm(gradient) * np.linalg.norm(kernel)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_zero_kernel_stays_finite_and_recovers(kind, dtype):
    layer = build_layer(kind, dtype=dtype)
    kernel = layer.kernel.numpy()
    layer.kernel.assign(0 * kernel)
    with tf.GradientTape() as tape:
        y = layer(X, training=True)
    assert np.isfinite(y).all() and np.isfinite(tape.gradient(y, layer.kernel.value)).all()
    assert (y.dtype, layer.u.dtype, layer.estimate_sigma().dtype) == (
        layer.compute_dtype,
        "float32",
        "float32",
    )
    layer.kernel.assign(kernel)
    converge_sigma(layer)
    assert float(layer.estimate_sigma()) == pytest.approx(true_sigma(layer), rel=1e-4)


def test_planes_that_are_never_built_equal_real_ones():
    condition = np.array([[1, 0, 2], [0, -1, 1]], "float32")
    joined = np.concatenate([X, np.broadcast_to(condition[:, None, None], (2, 6, 6, 3))], 3)
    plain = build_layer(SNConv2D, joined, strides=2, padding="same")
    layer = SNConv2DWithPlanes(7, 4, strides=2, padding="same")
    layer(X, condition)
    layer.set_weights(plain.get_weights())
    np.testing.assert_allclose(layer(X, condition), plain(joined), atol=1e-5)


def test_all_layers_train_save_and_load_in_an_ordinary_model():
    image, label = keras.Input((6, 6, 5)), keras.Input((3,))
    x = SNConv2D(8, 3, padding="same")(image)
    x = SelfAttention(pool=True)(ConditionalBatchNorm(momentum=0.5)([x, label]))
    x = ConditionalBatchNorm()(x, label)
    model = keras.Model([image, label], SNConv2DTranspose(1, 4, 2, "same")(x))
    inputs = [X, np.eye(3, dtype="float32")[:2]]
    model.compile("adam", "mse")
    losses = model.fit(inputs, np.ones((2, 12, 12, 1)), epochs=15, verbose=0).history["loss"]
    assert losses[-1] < losses[3]
    model.save("model.keras")
    np.testing.assert_allclose(
        keras.saving.load_model("model.keras")(inputs), model(inputs), atol=1e-6
    )
