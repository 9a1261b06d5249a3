"""The area under the ROC curve with DeLong's variance, and thresholds. A higher score means the positive class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    """A value with its 95% interval; NaN where it is undefined."""

    value: float
    low: float = np.nan
    high: float = np.nan


def share_with_interval(value: float, variance: float) -> Estimate:
    reach = Z_95 * np.sqrt(variance)
    return Estimate(float(value), *np.clip([value - reach, value + reach], 0, 1).tolist())


def _placements(labels: ArrayLike, scores: ArrayLike) -> tuple[NDArray, NDArray]:
    """For each positive, the share of negatives below it; for each negative, of positives above it. Ties count half."""
    positive, values = np.asarray(labels, bool), np.asarray(scores, float)
    ranks = stats.rankdata(values)
    below = (ranks[positive] - stats.rankdata(values[positive])) / (~positive).sum()
    above = 1 - (ranks[~positive] - stats.rankdata(values[~positive])) / positive.sum()
    return below, above


def _variance(*placements: NDArray) -> float:
    return float(sum(side.var(ddof=1) / len(side) if len(side) > 1 else np.nan for side in placements))


def has_both_classes(labels: ArrayLike) -> bool:
    return len(np.unique(labels)) == 2


def auc(labels: ArrayLike, scores: ArrayLike) -> Estimate:
    if not has_both_classes(labels):
        return Estimate(np.nan)
    placements = _placements(labels, scores)
    return share_with_interval(placements[0].mean(), _variance(*placements))


def stratified_auc(labels: ArrayLike, scores: ArrayLike, strata: ArrayLike) -> Estimate:
    """Over the pairs of a positive and a negative that share a stratum."""
    labels, scores, strata = np.asarray(labels), np.asarray(scores), np.asarray(strata)
    rows = []
    for inside in (strata == stratum for stratum in np.unique(strata)):
        if has_both_classes(labels[inside]):
            sides = _placements(labels[inside], scores[inside])
            # A lone patient's placement has no sample variance; under chance it is uniform.
            variance = sum(side.var(ddof=1) / len(side) if len(side) > 1 else 1 / 12 for side in sides)
            rows.append((len(sides[0]) * len(sides[1]), sides[0].mean(), variance))
    if not rows:
        return Estimate(np.nan)
    pairs, values, variances = np.array(rows).T
    return share_with_interval(pairs @ values / pairs.sum(), pairs**2 @ variances / pairs.sum() ** 2)


def paired_test(difference: float, variance: float) -> tuple[Estimate, float]:
    """A difference with its interval, and its two-sided p."""
    error = np.sqrt(variance)
    p = 2 * stats.norm.sf(abs(difference) / error) if error > 0 else 1.0 if difference == 0 else np.nan
    return Estimate(float(difference), difference - Z_95 * error, difference + Z_95 * error), float(p)


def compare_aucs(labels: ArrayLike, scores: ArrayLike, others: ArrayLike) -> tuple[Estimate, float]:
    """DeLong's test for two scores of the same patients."""
    if not has_both_classes(labels):
        return Estimate(np.nan), np.nan
    changes = [one - other for one, other in zip(_placements(labels, scores), _placements(labels, others), strict=True)]
    return paired_test(changes[0].mean(), _variance(*changes))


def choose_threshold(
    labels: ArrayLike, scores: ArrayLike, sensitivity: float | None = None, weights: ArrayLike | None = None
) -> float:
    """Midway between two scores: Youden's (the middle one of several), or the highest that reaches `sensitivity`."""
    positive = np.asarray(labels, bool)
    mass = np.ones(len(positive)) if weights is None else np.asarray(weights, float)
    values, places = np.unique(np.asarray(scores)[mass > 0], return_inverse=True)
    if len(values) == 1:
        return float(values[0])
    negatives_below, positives_below = (
        np.cumsum(np.bincount(places, (mass * side)[mass > 0])) for side in (~positive, positive)
    )
    if sensitivity is None:
        gain = (negatives_below * positives_below[-1] - positives_below * negatives_below[-1])[:-1]
        best = np.flatnonzero(gain == gain.max())
        return float(values[best[len(best) // 2] :][:2].mean())
    enough = np.flatnonzero(1 - positives_below[:-1] / positives_below[-1] >= sensitivity - 1e-12)
    return float(values[enough[-1] :][:2].mean() if len(enough) else values[0])
