"""Image distances that are invariant to mirroring, a small shift and a change of colour.

The center crop of a training image is compared with every window of that size in a sample.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from csagan_tf.utils.transparency import flatten_alpha

MAX_SIZE = 64  # Larger images are first reduced to the area of such a square.
SHIFT_DIVISOR = 8  # The maximum shift is each side divided by this.
FINE_CELLS, COARSE_CELLS = 24, 8  # Along a window, for distances and for the search.
COARSE_SHIFTS = 5  # Along each axis.
NOISE_FLOOR = 2  # In grey levels. It keeps a blank image from matching anything.


def pool_images(images: np.ndarray, cell_size: int) -> np.ndarray:
    """Return the float32 means of `[N,H,W,C]` over squares of `cell_size` pixels."""
    height, width = (side // cell_size * cell_size for side in images.shape[1:3])
    rows = np.sum([images[:, i:height:cell_size] for i in range(cell_size)], 0, np.float32)
    return np.sum([rows[:, :, i:width:cell_size] for i in range(cell_size)], 0) / cell_size**2


def downsample_images(images: np.ndarray, size: int) -> np.ndarray:
    """Return uint8 `images` as opaque float32, with no more than `size**2` pixels."""
    cell_size = math.ceil(math.sqrt(math.prod(images.shape[1:3])) / size)
    return pool_images(flatten_alpha(images), cell_size)


def _compute_layout(shape: Sequence[int], cell_count: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the maximum shifts, the height and the width of a window, and the cell size."""
    max_shifts = np.array(shape) // SHIFT_DIVISOR
    window_shape = shape - 2 * max_shifts
    return max_shifts, window_shape, max(math.isqrt(window_shape.prod()) // cell_count, 1)


def _crop_centers(images: np.ndarray, cell_count: int) -> np.ndarray:
    """Return the center crop of each image as `[N,P,C]`, minus its mean colour."""
    images = downsample_images(images, MAX_SIZE)
    (top, left), (height, width), cell_size = _compute_layout(images.shape[1:3], cell_count)
    centers = pool_images(images[:, top : top + height, left : left + width], cell_size)
    return (centers - centers.mean((1, 2), keepdims=True)).reshape(len(images), -1, images.shape[3])


def _extract_windows(image: np.ndarray, cell_count: int, shift_count: int = MAX_SIZE) -> np.ndarray:
    """Return zero-mean grey windows `[W,P]` of an image and of its mirror image."""
    grey = downsample_images(image[None], MAX_SIZE)[0].mean(2)
    max_shifts, window_shape, cell_size = _compute_layout(grey.shape, cell_count)
    views = np.stack([grey, grey[:, ::-1]])
    for axis in (1, 2):
        views = sliding_window_view(views, cell_size, axis) @ np.full(
            cell_size, 1 / cell_size, "f4"
        )
    span = tuple((window_shape // cell_size - 1) * cell_size + 1)
    rows, columns = map(
        np.unique, np.linspace(0, 2 * max_shifts, shift_count).round().astype(int).T
    )
    all_windows = sliding_window_view(views, span, (1, 2))[..., ::cell_size, ::cell_size]
    windows = all_windows[:, rows[:, None], columns].reshape(2 * len(rows) * len(columns), -1)
    return windows - windows.mean(1, keepdims=True)


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    energy = np.einsum("...p,...p->...", vectors, vectors) + NOISE_FLOOR**2 * vectors.shape[-1]
    return vectors / np.sqrt(energy)[..., None]


def compute_coarse_queries(samples: np.ndarray) -> np.ndarray:
    """Return a few coarse windows of each sample, `[W,n,P]`."""
    windows = [_extract_windows(sample, COARSE_CELLS, COARSE_SHIFTS) for sample in samples]
    return _normalize_vectors(np.stack(windows, 1))


def compute_coarse_targets(training: np.ndarray) -> np.ndarray:
    """Return the coarse center crop of each training image, `[N,P]`."""
    return _normalize_vectors(_crop_centers(training, COARSE_CELLS).mean(2))


def compute_coarse_distances(queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return `[n,N]`: one minus the best correlation of any window."""
    best = np.full((queries.shape[1], len(targets)), -1, np.float32)
    for windows in queries:
        np.maximum(best, windows @ targets.T, out=best)
    return 1 - best


def compute_aligned_distances(sample: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return how much of `sample`'s contrast each candidate leaves unexplained, from 0 to 1.

    This is the relative error of a least-squares fit of its channels, at the best shift.
    """
    windows = _extract_windows(sample, FINE_CELLS)
    centers = _crop_centers(candidates, FINE_CELLS).transpose(0, 2, 1)
    count, channels, cell_count = centers.shape
    # The ridge keeps a grey or a flat candidate solvable.
    ridge = 0.01 * cell_count * np.eye(channels)
    gram = centers @ centers.transpose(0, 2, 1).astype(np.float64) + ridge
    bases = np.linalg.solve(np.linalg.cholesky(gram), centers).astype(np.float32)
    fitted = np.square(bases.reshape(-1, cell_count) @ _normalize_vectors(windows).T)
    return np.sqrt((1 - fitted.reshape(count, channels, -1).sum(1).max(1)).clip(0))
