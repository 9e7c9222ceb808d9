"""Mean recalls with 95% confidence intervals over both the seeds and the test images."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

# Student's t at 0.975, from one degree of freedom on. The last also serves more, conservatively.
T_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
NORMAL_QUANTILE = 1.96


@dataclasses.dataclass(frozen=True)
class Stratum:
    """The test images of one class, or of one value of an attribute."""

    indices: np.ndarray
    column: int  # Of `hits`.


def estimate_recall(
    hits: np.ndarray, strata: Sequence[Stratum], lower_bound: float = 0.0
) -> dict[str, float]:
    """Return the `mean`, `low` and `high` of the mean recall over `strata`.

    `hits` `[seeds, images, columns]` is 1 for a correct prediction. It may be the difference of
    two such arrays, with `lower_bound=-1`, which gives a paired interval.
    """
    seed_count = len(hits)
    recalls, influences, prior_variance = np.zeros(seed_count), np.zeros(hits.shape[1]), 0.0
    for stratum in strata:
        values = hits[:, stratum.indices, stratum.column]
        weight = 1 / (len(strata) * len(stratum.indices))
        recalls += weight * values.sum(1)
        influences[stratum.indices] += weight * (values.mean(0) - values.mean())
        prior_variance += weight**2  # One contrary image, so that 0 of 5 is not certain.
    t_quantile = T_QUANTILES[min(seed_count - 1, len(T_QUANTILES)) - 1]
    half_width = math.hypot(
        t_quantile * recalls.std(ddof=1) / math.sqrt(seed_count),
        NORMAL_QUANTILE * math.sqrt(influences @ influences + prior_variance),
    )
    mean = float(recalls.mean())
    return dict(mean=mean, low=max(mean - half_width, lower_bound), high=min(mean + half_width, 1))
