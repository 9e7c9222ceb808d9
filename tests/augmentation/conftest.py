import numpy as np
import pytest

from csagan_tf.augmentation import sample_filter, top_up
from csagan_tf.evaluation import features


@pytest.fixture
def _accept_all_samples(monkeypatch):
    """For a generator that has hardly trained."""

    class OpenFilter:
        def __init__(self, *_):
            pass

        def classify_samples(self, images, _):
            return np.full(len(images), sample_filter.ACCEPTED)

    monkeypatch.setattr(features, "load_extractor", lambda *_: None)
    monkeypatch.setattr(top_up, "SampleFilter", OpenFilter)
