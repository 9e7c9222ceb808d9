"""The expected features come from the same weights in PyTorch."""

import numpy as np
import pytest

from csagan_tf.evaluation import features
from csagan_tf.pretrained import hub

IMAGE = (np.arange(1200) * 7 % 256).astype(np.uint8).reshape(1, 20, 20, 3)


@pytest.mark.parametrize(
    "load_extractor, expected",
    [
        (features.from_inception, [0.3602, 0.0059, 0.2768, 0.2905, 0.041, 0.2271, 0.613, 0.2451]),
        (features.from_dinov2, [-1.4166, -2.7699, 2.5297, -1.957, -3.105, 0.7979, -4.0066, 1.8789]),
    ],
    ids=["inception", "dinov2"],
)
def test_features_equal_pytorchs(load_extractor, expected):
    try:
        extractor = load_extractor()
    except hub.WeightsUnavailableError as error:
        pytest.skip(str(error))
    np.testing.assert_allclose(
        extractor.extract_features(IMAGE).reshape(8, -1)[:, 0], expected, atol=1e-3
    )


def test_dinov2_states_its_resize_method():
    try:
        description = features.from_dinov2().preprocessing
    except hub.WeightsUnavailableError as error:
        pytest.skip(str(error))
    assert "position embeddings are resized bicubically with antialiasing" in description


def test_any_number_of_images_compiles_one_batch_size():
    shapes = []

    def record_shape(images):
        shapes.append(images.shape)
        return images[:, 0, 0]

    extractor = features.FeatureExtractor("key", "", record_shape)
    images = np.random.default_rng(0).integers(0, 256, (30, 4, 4, 3), np.uint8)
    for count in (1, 3, 12, 30):
        np.testing.assert_array_equal(
            extractor.extract_features(images[:count]), images[:count, 0, 0]
        )
    assert shapes == [(extractor.batch_size, 4, 4, 3)]
