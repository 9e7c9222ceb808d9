"""A cheap score during training, which keeps the best generator and notices a collapse."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.shuffling import sample_indices
from csagan_tf.errors import format_list, format_option
from csagan_tf.evaluation import metrics, per_label
from csagan_tf.inference.sampler import Sampler
from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_directory import Run
from csagan_tf.utils.transparency import flatten_alpha

EXAMPLE_COUNT, BATCH_SIZE = 1024, 64
MAX_SIZE, FILTERS, FEATURE_DIM = 64, (32, 64, 128), 128  # Of the random features.
COLLAPSE_RATIO = 4  # A score this many times the best is a collapse, as is half its diversity.
WARMUP_STEPS = 1000  # Before this step, low diversity is no sign of a collapse.


def is_score_due(step: int) -> bool:
    return step == 500 or step % 1000 == 0


@functools.cache
def _get_random_kernel(inputs: int, outputs: int) -> np.ndarray:
    kernel = np.random.RandomState(0).standard_normal((inputs, outputs)).astype(np.float32)
    # Kernels that sum to about zero respond to edges and texture more than to brightness.
    return (kernel - 0.9 * kernel.mean(0)) / math.sqrt(inputs)


def extract_random_features(images: np.ndarray) -> np.ndarray:
    """Return `[N,128]` from fixed random layers over 2x2 patches, which need no training.

    The last map is projected whole. Its mean would tell nothing of where things are.
    """
    stride = math.ceil(min(images.shape[1:3]) / MAX_SIZE)
    x = flatten_alpha(images[:, ::stride, ::stride]) / np.float32(127.5) - 1
    for filters in FILTERS:
        count, height, width = len(x), x.shape[1] // 2, x.shape[2] // 2
        cells = x[:, : 2 * height, : 2 * width].reshape(count, height, 2, width, -1)
        patches = cells.swapaxes(2, 3).reshape(count * height * width, -1)
        x = patches @ _get_random_kernel(patches.shape[1], filters)
        x /= np.sqrt(np.einsum("ij,ij->i", x, x) / filters + 1e-4)[:, None]
        x = x.clip(0).reshape(count, height, width, filters)
    return x.reshape(len(x), -1) @ _get_random_kernel(x[0].size, FEATURE_DIM)


@dataclasses.dataclass(frozen=True)
class Score:
    step: int
    score: float
    diversity: float
    collapsed: list[str]  # The labels whose samples are much alike.


class Monitor:
    """Reads the EMA generator and nothing else, so it can't change the trajectory.

    `features` turns uint8 images into `[N,D]`. A pretrained network's rank quality far better
    than the random ones, but only a run with the projected discriminator has one.
    """

    def __init__(
        self,
        run: Run,
        data: CachedDataset,
        sampler: Sampler,
        features: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self._run, self._data, self._sampler = run, data, sampler
        self._features = features or extract_random_features
        self.feature_name = "efficientnet" if features else "random"
        self._count = EXAMPLE_COUNT // 2 if features else EXAMPLE_COUNT  # That network is costly.
        self._warned_labels: set[str] = set()

    def _extract_features(
        self, batches: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> per_label.FeatureSet:
        parts = [(self._features(x), per_label.make_thumbnails(x), labels) for x, labels in batches]
        return per_label.FeatureSet(*map(np.concatenate, zip(*parts, strict=True)))

    @functools.cached_property
    def _real(self) -> per_label.FeatureSet:
        indices = sample_indices(len(self._data.images), self._count)
        batches = np.split(indices, range(BATCH_SIZE, len(indices), BATCH_SIZE))
        return self._extract_features(map(self._data.get_examples, batches))

    @functools.cached_property
    def _best(self) -> Score | None:
        """A resumed run scores its best generator again, so no score needs to be stored."""
        if checkpoints.read_state(checkpoints.get_best_path(self._run.path)) is None:
            return None
        best = checkpoints.load_snapshot(self._run, "best")
        return self._compute_score(best.step, Sampler.from_snapshot(best))

    def _compute_score(self, step: int, sampler: Sampler) -> Score:
        request = sampler.parse_condition(None), self._count, 0
        labels = (rows for _, rows in sampler.iterate_inputs(*request))
        images = sampler.iterate_images(*request)
        real, fake = self._real, self._extract_features(zip(images, labels, strict=True))
        std = real.features.std(0) + 1e-3
        both = real.features / std, fake.features / std
        collapsed = [
            name
            for index, name in enumerate(sampler.label_names)
            if per_label.compute_label_diversity(real, fake, index)["collapsed"]
        ]
        diversity = metrics.compute_diversity(*both) or 0.0
        return Score(step, metrics.compute_fid(*both), diversity, collapsed)

    def score_step(self, step: int, save_best: bool = True) -> tuple[dict[str, float], str | None]:
        """Score the generator, and keep it if it is the best yet. Also return any warning."""
        now, best, warning = self._compute_score(step, self._sampler), self._best, None
        new = [name for name in now.collapsed if name not in self._warned_labels]
        if step >= WARMUP_STEPS and new:
            self._warned_labels.update(new)
            warning = f"Warning: the samples of these labels are much alike.{format_list(new, 5)}"
        if best is None or now.score < best.score:
            if save_best:
                checkpoints.save_best(self._run, step, self._sampler.generator.get_named_weights())
            self._best = now
        elif step > best.step and (
            now.score > COLLAPSE_RATIO * best.score or 2 * now.diversity < best.diversity
        ):
            warning = (
                f"Warning: the generator may have collapsed. Its score is {now.score:.1f}, and was "
                f"{best.score:.1f} at step {best.step:,}. {format_option('checkpoint', 'best')} "
                "uses the best generator."
            )
        values = dict(score=now.score, variety=now.diversity, collapsed_labels=len(now.collapsed))
        return values, warning
