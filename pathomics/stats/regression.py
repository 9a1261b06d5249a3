"""How well predicted numbers agree with observed ones. Every interval is from the jackknife over patients or groups."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pathomics.stats.intervals import Estimate, jackknife, jackknife_interval, jackknife_variance, paired_test
from pathomics.stats.roc import OUT_OF_FOLD_VARIANCE, shared_training

# Less spread than this share of the values' size is rounding.
_CONSTANT = 1e-12


def _varies(values: NDArray) -> bool:
    return len(values) > 2 and np.ptp(values) > _CONSTANT * np.abs(values).max()


def _moments(one: NDArray, other: NDArray, groups: NDArray | None) -> NDArray:
    """The jackknife of both variances and of the covariance."""
    one, other = one - one.mean(), other - other.mean()
    columns = [one, other, one**2, other**2, one * other]
    return jackknife(columns, lambda means: means[2:] - means[[0, 1, 0]] * means[[0, 1, 1]], groups)


def _correlations(one: NDArray, other: NDArray, groups: NDArray | None) -> NDArray:
    first, second, both = _moments(one, other, groups)
    with np.errstate(all="ignore"):
        return np.clip(both / np.sqrt(first * second), -1 + 1e-15, 1 - 1e-15)


def pearson(observed: NDArray, scores: NDArray, groups: NDArray | None, *, out_of_fold: bool = False) -> Estimate:
    """With the interval on Fisher's scale."""
    if not (_varies(observed) and _varies(scores)):
        return Estimate(np.nan)
    values = np.arctanh(_correlations(observed, scores, groups))
    if out_of_fold:
        values = values[0] + (values - values[0]) * shared_training(values[0], jackknife_variance(values)) ** 0.5
    return jackknife_interval(values, np.tanh)


def spearman(observed: NDArray, scores: NDArray, groups: NDArray | None, *, out_of_fold: bool = False) -> Estimate:
    return pearson(stats.rankdata(observed), stats.rankdata(scores), groups, out_of_fold=out_of_fold)


def compare_correlations(
    observed: NDArray, scores: NDArray, others: NDArray, groups: NDArray | None, *, out_of_fold: bool = False
) -> tuple[Estimate, float]:
    """The difference of two scores' Pearson correlations in the same patients, and its p."""
    if not all(map(_varies, (observed, scores, others))):
        return Estimate(np.nan), np.nan
    values = _correlations(observed, scores, groups) - _correlations(observed, others, groups)
    variance = jackknife_variance(values) * (OUT_OF_FOLD_VARIANCE if out_of_fold else 1)
    return paired_test(values[0], variance, max(len(values) - 2, 1))


def errors(observed: NDArray, predicted: NDArray, groups: NDArray | None) -> dict[str, Estimate]:
    """Intervals of the errors' sizes are on the log scale."""
    misses = observed - predicted
    absolute, squared = jackknife([np.abs(misses), misses**2], np.log, groups)
    variance, spread, covariance = _moments(observed, predicted, groups)
    with np.errstate(all="ignore"):
        unexplained, slopes = squared - np.log(variance), covariance / spread
    return {
        "r2": jackknife_interval(unexplained, lambda logs: 1 - np.exp(logs)) if _varies(observed) else Estimate(np.nan),
        "mae": jackknife_interval(absolute, np.exp, heavy_tails=True),
        "rmse": jackknife_interval(squared / 2, np.exp, heavy_tails=True),
        "calibration_slope": jackknife_interval(slopes) if _varies(predicted) else Estimate(np.nan),
        "bias": jackknife_interval(jackknife([-misses], lambda means: means[0], groups)),
    }
