import numpy as np
import pytest

from csagan_tf.layers import ConditionalBatchNorm

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(3, 2, (4, 3, 3, 5)).astype("float32")
CONDITION = RANDOM.normal(size=(4, 2)).astype("float32")


@pytest.mark.parametrize("conditional", [True, False])
def test_equals_numpy_with_batch_and_with_moving_statistics(conditional):
    layer, inputs = ConditionalBatchNorm(momentum=0.0), [X, CONDITION] if conditional else X
    layer(inputs)
    for weight in layer.trainable_weights:
        weight.assign(RANDOM.normal(size=weight.shape))
    scale, offset = layer.scale.numpy(), layer.offset.numpy()
    if conditional:
        scale = (scale + CONDITION @ layer.scale_kernel.numpy())[:, None, None]
        offset = (offset + CONDITION @ layer.offset_kernel.numpy())[:, None, None]
    expected = (X - X.mean((0, 1, 2))) / np.sqrt(X.var((0, 1, 2)) + layer.epsilon) * scale + offset
    np.testing.assert_allclose(layer(inputs, training=True), expected, atol=1e-4)
    np.testing.assert_allclose(layer(inputs), expected, atol=1e-4)
    alone = [X[:1], CONDITION[:1]] if conditional else X[:1]
    np.testing.assert_allclose(layer(alone), expected[:1], atol=1e-4)


def test_statistics_stay_float32_in_float16():
    layer = ConditionalBatchNorm(momentum=0.0, dtype="mixed_float16")
    assert np.isfinite(layer([300 * X, CONDITION], training=True)).all()
    np.testing.assert_allclose(layer.moving_variance.numpy(), (300 * X).var((0, 1, 2)), rtol=1e-2)
