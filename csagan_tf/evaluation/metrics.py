"""Distances between two sets of feature vectors, each `[N,D]`."""

from collections.abc import Iterator

import numpy as np

BLOCK_SIZE = 2048  # Rows at a time, so that no N x N matrix is held in memory.
NEIGHBOR_COUNT = 5
MAX_PAIRED_COUNT = 10_000  # KID and the neighbour scores compare all pairs of at most this many.


def _compute_moments(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, and a matrix F of at most D rows for which the covariance is F'F."""
    mean, (count, width) = features.mean(0, np.float64), features.shape
    if count <= width:
        return mean, (features - mean) / np.sqrt(count - 1)
    centered = (
        features[start : start + BLOCK_SIZE] - mean for start in range(0, count, BLOCK_SIZE)
    )
    values, vectors = np.linalg.eigh(sum(block.T @ block for block in centered))
    return mean, (vectors * np.sqrt(values.clip(0) / (count - 1))).T


def compute_fid(real: np.ndarray, fake: np.ndarray) -> float:
    """FID (Heusel et al., 2017). Only symmetric matrices are decomposed, so it is always real."""
    (real_mean, real_root), (fake_mean, fake_root) = _compute_moments(real), _compute_moments(fake)
    shorter, longer = sorted([real_root, fake_root], key=len)
    cross = shorter @ longer.T
    trace_sqrt = np.sqrt(np.linalg.eigvalsh(cross @ cross.T).clip(0)).sum()
    squares = sum(np.square(x).sum() for x in (real_mean - fake_mean, real_root, fake_root))
    return max(float(squares - 2 * trace_sqrt), 0.0)


def compute_kid(real: np.ndarray, fake: np.ndarray) -> float:
    """KID (Binkowski et al., 2018): the unbiased MMD with a cubic kernel, over all pairs."""

    def compute_mean_kernel(a: np.ndarray, b: np.ndarray, skip_diagonal: bool) -> float:
        total = 0.0
        for start in range(0, len(a), BLOCK_SIZE):
            kernel = a[start : start + BLOCK_SIZE] @ b.T / np.float32(a.shape[1]) + 1
            kernel *= kernel * kernel
            total += kernel.sum(dtype=np.float64) - skip_diagonal * kernel.trace(
                start, dtype=np.float64
            )
        return total / (len(a) * (len(b) - skip_diagonal))

    return float(
        compute_mean_kernel(real, real, True)
        + compute_mean_kernel(fake, fake, True)
        - 2 * compute_mean_kernel(real, fake, False)
    )


def iterate_squared_distances(a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the distances from each block of rows of `a` to all of `b`."""
    squared_norms = np.square(b).sum(1)
    for start in range(0, len(a), BLOCK_SIZE):
        block = a[start : start + BLOCK_SIZE]
        yield (np.square(block).sum(1)[:, None] + squared_norms - 2 * (block @ b.T)).clip(0)


def _compute_radii(features: np.ndarray, k: int) -> np.ndarray:
    """Return each row's squared distance to the k-th nearest of the others."""
    blocks = iterate_squared_distances(features, features)
    return np.concatenate([np.partition(block, k)[:, k] for block in blocks])


def compute_prdc(real: np.ndarray, fake: np.ndarray, k: int = NEIGHBOR_COUNT) -> dict[str, float]:
    """Precision, recall (Kynkaanniemi et al., 2019), density, coverage (Naeem et al., 2020)."""
    k = min(k, len(real) - 1, len(fake) - 1)
    real_radii, fake_radii = _compute_radii(real, k), _compute_radii(fake, k)
    ball_counts = np.zeros(len(fake), np.int64)
    recalled = covered = 0
    for index, block in enumerate(iterate_squared_distances(real, fake)):
        is_inside = block < real_radii[index * BLOCK_SIZE : (index + 1) * BLOCK_SIZE, None]
        ball_counts += is_inside.sum(0)
        covered += int(is_inside.any(1).sum())
        recalled += int((block < fake_radii).any(1).sum())
    return dict(
        precision=float((ball_counts > 0).mean()),
        recall=float(recalled / len(real)),
        density=float(ball_counts.mean() / k),
        coverage=float(covered / len(real)),
    )


def compute_label_coverage(
    real: np.ndarray, fake: np.ndarray, real_labels: np.ndarray, fake_labels: np.ndarray
) -> list[float | None]:
    """For each label, the fraction of its real images whose k-NN ball holds one of its samples."""
    real, fake = real[:MAX_PAIRED_COUNT], fake[:MAX_PAIRED_COUNT]
    real_mask, fake_mask = (
        real_labels[:MAX_PAIRED_COUNT] > 0,
        fake_labels[:MAX_PAIRED_COUNT].astype(np.float32),
    )
    radii = _compute_radii(real, min(NEIGHBOR_COUNT, len(real) - 1, len(fake) - 1))
    is_covered = np.concatenate(
        [
            (block < radii[index * BLOCK_SIZE : (index + 1) * BLOCK_SIZE, None]) @ fake_mask > 0
            for index, block in enumerate(iterate_squared_distances(real, fake))
        ]
    )
    return [
        float(hits / total) if total else None
        for hits, total in zip((is_covered & real_mask).sum(0), real_mask.sum(0), strict=True)
    ]


def compute_fid_baseline(real: np.ndarray, fake: np.ndarray) -> dict[str, float] | None:
    """Return the FID of some real images, and of as many samples, against the other real images.

    FID depends on the counts, so these two compare only with each other. Both sets are shuffled.
    """
    count = min(len(real) // 2, len(fake))
    if count < 2:
        return None
    rest = real[count:]
    return dict(
        real_fid=compute_fid(rest, real[:count]),
        generated_fid=compute_fid(rest, fake[:count]),
        num_scored=count,
        num_reference=len(rest),
    )


def compute_metrics(real: np.ndarray, fake: np.ndarray) -> dict[str, float | None]:
    paired = real[:MAX_PAIRED_COUNT], fake[:MAX_PAIRED_COUNT]
    return dict(
        fid=compute_fid(real, fake),
        kid=compute_kid(*paired),
        **compute_prdc(*paired),
        diversity=compute_diversity(real, fake),
    )


def compute_diversity(real: np.ndarray, fake: np.ndarray) -> float | None:
    """Return the standard deviation of `fake` relative to that of `real`."""
    if min(len(real), len(fake)) < 2 or not (real_variance := real.var(0, ddof=1).sum()):
        return None
    return float(np.sqrt(fake.var(0, ddof=1).sum() / real_variance))
