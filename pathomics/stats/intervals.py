"""Estimates with 95% intervals. `groups` always names each patient's group, and None means that all are independent."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special, stats

Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    """A value with its 95% interval; NaN where it is undefined."""

    value: float
    low: float = np.nan
    high: float = np.nan


def among(groups: NDArray | None, rows: ArrayLike) -> NDArray | None:
    """These patients' groups, or None if no two of them share one."""
    chosen = None if groups is None else np.asarray(groups)[np.asarray(rows)]
    return chosen if chosen is not None and len(np.unique(chosen)) < len(chosen) else None


def group_sums(effects: NDArray, groups: NDArray | None) -> NDArray:
    """A row a group, from a row a patient."""
    if groups is None:
        return effects
    names, places = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), *effects.shape[1:]))
    np.add.at(sums, places, effects)
    return sums


def variance_from(effects: NDArray, groups: NDArray | None) -> float:
    """Of an estimate, from each patient's effect on it."""
    sums = group_sums(effects, groups)
    return float(sums @ sums * len(sums) / (len(sums) - 1)) if len(sums) > 1 else np.nan


def jackknife(columns: Sequence[NDArray], statistic: Callable[[NDArray], NDArray], groups: NDArray | None) -> NDArray:
    """A function of the columns' means, whose first axis is the column: in everyone, and then without each group."""
    sums = group_sums(np.column_stack([np.ones(len(columns[0])), *columns]), groups)
    totals = sums.sum(axis=0) - np.pad(sums, ((1, 0), (0, 0)))
    with np.errstate(all="ignore"):
        return statistic(totals[:, 1:].T / totals[:, 0])


def jackknife_variance(values: NDArray) -> float:
    return float((len(values) - 2) * values[1:].var()) if np.isfinite(values).all() and len(values) > 3 else np.nan


def jackknife_interval(
    values: NDArray, back: Callable[[NDArray], NDArray] = np.asarray, *, heavy_tails: bool = False
) -> Estimate:
    """From `jackknife` on a scale where the error is about normal; `back` leads from there.

    With `heavy_tails` the variance rests on a few units, and Satterthwaite's degrees of freedom allow for that.
    """
    freedom, variance = max(len(values) - 2.0, 1), jackknife_variance(values) or np.nan
    if heavy_tails and variance > 0:
        freedom = min(freedom, 2 * (freedom + 1) / max(stats.kurtosis(values[1:], fisher=False) - 1, 1))
    reach = special.stdtrit(freedom, 0.975) * np.sqrt(variance)
    value, *ends = back(values[0] + np.array([0, -reach, reach])).tolist()
    return Estimate(value, *sorted(ends))


def mean_of(estimates: Sequence[Estimate], effects: NDArray) -> Estimate:
    """Zou and Donner's (2008) interval from those of the parts. `effects` has each unit's effect on each part."""
    values, lows, highs = np.transpose(estimates)
    sizes = np.linalg.norm(effects, axis=0)
    # A part without errors says nothing of how it goes with the others, so it is taken to go fully with them.
    products = np.outer(sizes, sizes)
    correlations = np.divide(effects.T @ effects, products, out=np.ones_like(products), where=products > 1e-18)
    below, above = (np.sqrt(max(side @ correlations @ side, 0)) for side in (values - lows, highs - values))
    return Estimate(*((values.sum() + np.array([0, -below, above])) / len(values)).tolist())


def quantile_for(groups: NDArray | None) -> float:
    """Student's t, since a variance from a few groups is itself uncertain."""
    return Z_95 if groups is None else float(special.stdtrit(max(len(np.unique(groups)) - 1, 1), 0.975))


def share_with_interval(value: float, variance: float) -> Estimate:
    reach = Z_95 * np.sqrt(variance)
    return Estimate(float(value), *np.clip([value - reach, value + reach], 0, 1).tolist())


def score_interval(value: float, variance_at: Callable[[float], float], quantile: float) -> Estimate:
    """All shares from which `value` is not too far by their own variance. It has a width even at 0 and 1."""

    def limit(end: float) -> float:
        start = min(max(float(value), 1e-9), 1 - 1e-9)
        if abs(end - value) < 1e-9:
            return end
        return optimize.brentq(lambda true: abs(value - true) - quantile * variance_at(true) ** 0.5, start, end)

    return Estimate(float(value), limit(0.0), limit(1.0))


def paired_test(difference: float, variance: float, freedom: float = np.inf) -> tuple[Estimate, float]:
    """A difference with its interval, and its two-sided p."""
    error = np.sqrt(variance)
    p = 2 * special.stdtr(freedom, -abs(difference) / error) if error > 0 else 1.0 if difference == 0 else np.nan
    reach = special.stdtrit(freedom, 0.975) * error
    return Estimate(float(difference), difference - reach, difference + reach), float(p)


class ChiSquared(NamedTuple):
    statistic: float
    df: int
    p: float

    @classmethod
    def of(cls, statistic: float, df: int) -> "ChiSquared":
        return cls(float(statistic), df, float(stats.chi2.sf(statistic, df))) if df > 0 else cls(np.nan, 0, np.nan)


def score_test(effects: NDArray, groups: NDArray | None) -> ChiSquared:
    """That the patients' contributions to a score, a row each, sum to zero, by the spread of the groups' sums."""
    sums = group_sums(effects, groups)
    weights, _, rank, _ = np.linalg.lstsq(sums, np.ones(len(sums)))
    return ChiSquared.of(sums.sum(axis=0) @ weights, int(rank))
