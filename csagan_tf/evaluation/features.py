"""The feature extractors that `features` selects."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from csagan_tf.data.cache import CachedDataset
from csagan_tf.errors import UserError, format_option
from csagan_tf.evaluation import cached, classifier
from csagan_tf.pretrained import dinov2, hub, inception, inception2015
from csagan_tf.utils import cache_store, paths
from csagan_tf.utils.progress_bars import TransientProgressBar
from csagan_tf.utils.transparency import flatten_alpha

BLOCK_SIZE = 64  # Images that are read together, and the batch size on a GPU.


@dataclasses.dataclass
class FeatureExtractor:
    """A function from uint8 images `[n,H,W,C]` to features `[n,D]`, with its description."""

    key: str  # Identifies the network and its weights in the cache.
    preprocessing: str
    apply: Callable[[tf.Tensor], tf.Tensor]
    batch_size: int = 8  # On a CPU, where larger batches of a large network are no faster.
    notes: Sequence[str] = ()
    is_detailed: bool = True  # Whether a small distance in these features can prove a copy.
    reads_alpha: bool = False  # If not, it receives RGBA images on mid-grey.

    def __post_init__(self) -> None:
        self.batch_size = BLOCK_SIZE if tf.config.get_visible_devices("GPU") else self.batch_size
        self.apply = tf.function(self.apply, autograph=False)

    def extract_features(self, images: np.ndarray) -> np.ndarray:
        """Pads the last batch, since a second batch size can take minutes to compile."""
        images = images if self.reads_alpha else flatten_alpha(images)
        batch_count = -(-len(images) // self.batch_size)
        batches = np.resize(images, (batch_count, self.batch_size, *images.shape[1:]))
        return np.concatenate([self.apply(batch) for batch in batches])[: len(images)]

    def extract_real_features(self, data: CachedDataset, indices: np.ndarray) -> np.ndarray:
        """Return the features of `data.images[indices]`, which are cached."""

        def compute_features() -> cached.Arrays:
            blocks = np.split(indices, range(BLOCK_SIZE, len(indices), BLOCK_SIZE))
            progress = TransientProgressBar(blocks, "Real images", unit="", unit_scale=BLOCK_SIZE)
            parts = [self.extract_features(data.images[block]) for block in progress]
            return dict(features=np.concatenate(parts))

        path = data.directory / f"features-{self.key}-{zlib.crc32(indices.tobytes()):08x}.npz"
        return cached.load_or_compute(path, dict(features=(len(indices),)), compute_features)[
            "features"
        ]


def load_extractor(
    name: str, data: CachedDataset, pretrained_dir: str = "", graph_path: str = ""
) -> FeatureExtractor:
    """Return the extractor for a value of `features`. `"judge"` is trained on `data`."""
    if name == "judge":
        return from_classifier(classifier.EvaluationClassifier(data))
    try:
        if name == "inception2015":
            return from_frozen_graph(graph_path, pretrained_dir)
        return (from_dinov2 if name == "dinov2" else from_inception)(pretrained_dir)
    except hub.WeightsUnavailableError as error:
        raise type(error)(f"{error} The features 'judge' need no download.") from None


def from_classifier(model: classifier.EvaluationClassifier) -> FeatureExtractor:
    description = (
        "the last hidden layer of a classifier trained on this data, at up to "
        f"{classifier.MAX_IMAGE_SIZE} pixels"
    )
    note = f"Zoomed or rotated copies need {format_option('features', 'dinov2')} to be found."
    key = f"judge-{model.checksum[:16]}"
    return FeatureExtractor(
        key,
        description,
        lambda x: model.apply(x)[0],
        BLOCK_SIZE,
        [note],
        is_detailed=False,
        reads_alpha=True,
    )


@functools.lru_cache(maxsize=1)
def from_inception(pretrained_dir: str = "") -> FeatureExtractor:
    model = inception.build_model(inception.WEIGHTS.load_arrays(pretrained_dir))
    description = (
        f"{inception.WEIGHTS.repository}; uint8 at the training size, enlarged bilinearly to "
        f"{inception.IMAGE_SIZE}, scaled to [-1, 1]"
    )
    key = f"inception-{inception.WEIGHTS.sha256[:16]}"
    return FeatureExtractor(key, description, lambda x: model(inception.preprocess_images(x)))


@functools.lru_cache(maxsize=1)
def from_dinov2(pretrained_dir: str = "") -> FeatureExtractor:
    model = dinov2.build_model(dinov2.WEIGHTS.load_arrays(pretrained_dir))
    description = (
        f"the class token of {dinov2.WEIGHTS.repository}; uint8 at the training size, resized "
        f"to {dinov2.IMAGE_SIZE}; images and position embeddings are resized bicubically with "
        "antialiasing, as in timm"
    )
    key = f"dinov2-{dinov2.WEIGHTS.sha256[:16]}"
    return FeatureExtractor(key, description, lambda x: model(dinov2.preprocess_images(x)), 16)


def from_frozen_graph(graph_path: str = "", pretrained_dir: str = "") -> FeatureExtractor:
    """Load the 2015 graph from `graph_path`, else from `pretrained_dir`, else by a download."""
    if graph_path or pretrained_dir:
        path = paths.expand_path(graph_path or Path(pretrained_dir, inception2015.ARCHIVE))
        if not path.is_file():
            raise UserError(f"There is no file {path}. Save {inception2015.URL} there.")
    else:
        path = inception2015.download_archive(cache_store.get_root())
    apply_graph, checksum = inception2015.load_graph(path)
    note = f"By its checksum, {path} is not the published graph. Don't compare with papers."
    return FeatureExtractor(
        f"inception2015-{checksum[:16]}",
        "the frozen 2015 graph; uint8 at the training size, which the graph resizes itself",
        lambda images: apply_graph(inception.convert_to_rgb(images)),
        notes=[] if checksum == inception2015.GRAPH_SHA256 else [note],
    )
