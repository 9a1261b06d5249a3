"""The area under the ROC curve with DeLong's variance, and thresholds. A higher score means the positive class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

_Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    """A value with its 95% interval; NaN where it is undefined."""

    value: float
    low: float = np.nan
    high: float = np.nan


def _placements(labels: ArrayLike, scores: ArrayLike) -> tuple[NDArray, NDArray]:
    """For each positive, the share of negatives below it; for each negative, of positives above it. Ties count half."""
    positive, values = np.asarray(labels, bool), np.asarray(scores, float)
    ranks = stats.rankdata(values)
    below = (ranks[positive] - stats.rankdata(values[positive])) / (~positive).sum()
    above = 1 - (ranks[~positive] - stats.rankdata(values[~positive])) / positive.sum()
    return below, above


def _variance(*placements: NDArray) -> float:
    return float(sum(side.var(ddof=1) / len(side) if len(side) > 1 else np.nan for side in placements))


def auc(labels: ArrayLike, scores: ArrayLike) -> Estimate:
    if len(np.unique(labels)) < 2:
        return Estimate(np.nan)
    placements = _placements(labels, scores)
    value, reach = placements[0].mean(), _Z_95 * np.sqrt(_variance(*placements))
    return Estimate(float(value), *np.clip([value - reach, value + reach], 0, 1).tolist())


def youden_threshold(labels: ArrayLike, scores: ArrayLike) -> float:
    """Midway between the two scores where sensitivity plus specificity is greatest; the middle one of several."""
    positive = np.asarray(labels, bool)
    values, places = np.unique(scores, return_inverse=True)
    if len(values) == 1:
        return float(values[0])
    negatives_below, positives_below = (
        np.cumsum(np.bincount(places[side], minlength=len(values))) for side in (~positive, positive)
    )
    gain = (negatives_below * positive.sum() - positives_below * (~positive).sum())[:-1]
    best = np.flatnonzero(gain == gain.max())
    return float(values[best[len(best) // 2] :][:2].mean())
