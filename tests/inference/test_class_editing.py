import numpy as np
import pytest
from PIL import Image, ImageDraw

import csagan_tf
from csagan_tf.errors import UserError
from csagan_tf.inference import class_editing, user_images
from csagan_tf.pretrained import hub


@pytest.fixture(scope="module")
def flowers_model():
    model = csagan_tf.load("flowers")
    try:
        model.get_editor()
    except hub.WeightsUnavailableError:
        pytest.skip("needs the feature network from huggingface.co")
    return model


def estimate_class(model, image, condition=None):
    analysis = model.get_editor().analyze_image(image, model.sampler.parse_condition(condition))
    return model.label_names[analysis.labels.argmax()]


def test_linear_probe_matches_least_squares_and_the_mahalanobis_distance(monkeypatch):
    monkeypatch.setattr(class_editing, "RIDGE", 0)
    monkeypatch.setattr(class_editing, "COVARIANCE_RIDGE", 0)
    rng = np.random.default_rng(0)
    features, labels = rng.normal(3, [1, 5, 0.2], (60, 3)), np.eye(2)[rng.integers(0, 2, 60)]
    probe, centered = (
        class_editing.LinearProbe.from_features(features, labels),
        features - features.mean(0),
    )
    expected = centered @ np.linalg.lstsq(centered, labels)[0]
    np.testing.assert_allclose(probe.compute_scores(features), expected, atol=1e-9)
    assert np.mean(probe.compute_distances(features) ** 2) == pytest.approx(3)


def test_class_is_estimated_and_can_be_corrected(flowers_model):
    for name in flowers_model.label_names:
        estimates = [
            estimate_class(flowers_model, x) for x in flowers_model.sample(name, 4, 0, 0.7)
        ]
        assert estimates.count(name) >= 3
    [daisy] = flowers_model.sample("daisy", 1, 11)
    assert estimate_class(flowers_model, daisy, "roses") == "roses"
    assert estimate_class(flowers_model, daisy, "daisy=0") != "daisy"


@pytest.mark.filterwarnings("error::csagan_tf.inference.user_images.OutOfDistributionWarning")
def test_edit_changes_the_class_inside_the_crop_only(flowers_model):
    [daisy] = flowers_model.sample("daisy", 1, 11)
    photo = np.pad(Image.fromarray(daisy).resize((128, 128)), [(0, 0), (20, 20), (0, 0)], "reflect")
    edited = flowers_model.edit(photo, "roses").data
    assert estimate_class(flowers_model, flowers_model.preprocess_image(edited)) == "roses"
    np.testing.assert_array_equal(edited[:, np.r_[:20, 148:168]], photo[:, np.r_[:20, 148:168]])
    for settings in (dict(to_condition="roses", strength=0), dict(to_condition="tulips=0")):
        np.testing.assert_array_equal(flowers_model.edit(photo, **settings).data, photo)


def test_page_of_text_gets_a_warning(flowers_model):
    page = Image.new("RGB", (300, 300), "white")
    ImageDraw.Draw(page).text(
        (5, 5), "The quick brown fox jumps over the dog.\n" * 15, "black", font_size=15
    )
    with pytest.warns(user_images.OutOfDistributionWarning):
        flowers_model.edit(page, "roses", strength=0)


def test_missing_feature_network_names_the_flag(flowers_model):
    model = csagan_tf.load("flowers")
    model.sampler = flowers_model.sampler
    with pytest.raises(UserError, match="pretrained_dir='empty' has no"):
        model.edit(np.zeros((8, 8, 3), np.uint8), "roses", pretrained_dir="empty")
