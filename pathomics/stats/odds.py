"""Logistic regression on one value."""

import warnings

import numpy as np
from numpy.typing import NDArray

from pathomics.stats.intervals import Estimate, among, group_sums, paired_test


def _jackknife_variance(design: NDArray, labels: NDArray, fitted: NDArray, groups: NDArray) -> float:
    """Of the first coefficient, from one Newton step without each group (Mancl and DeRouen 2001)."""
    information = group_sums(np.einsum("i,ij,ik->ijk", fitted * (1 - fitted), design, design), groups)
    scores = group_sums(design * (labels - fitted)[:, None], groups)
    steps = (np.linalg.pinv(information.sum(axis=0) - information)[:, 0] * scores).sum(axis=1)
    return float(steps @ steps)


def logistic_term(
    labels: NDArray, values: NDArray | None, groups: NDArray | None = None, offset: NDArray | None = None
) -> tuple[Estimate, float]:
    """The slope, or without `values` the intercept, with Wald's interval and p. There is none if the classes part."""
    from statsmodels.discrete.discrete_model import Logit

    design, count = np.ones((len(labels), 1)), np.inf if groups is None else len(np.unique(groups))
    sides = [design[labels == side] if values is None else values[labels == side] for side in (0, 1)]
    if not all(map(len, sides)) or count < 2:
        return Estimate(np.nan), np.nan
    if values is not None:
        if max(map(np.min, sides)) >= min(map(np.max, sides)):
            return Estimate(np.nan), np.nan
        design = np.column_stack([values - values.mean(), design])
    with warnings.catch_warnings(action="ignore"):  # an overflow on the way
        # Newton's steps overshoot from a start that is far off, as an offset makes it.
        model = Logit(labels, design, offset=offset)
        start = None if offset is None else model.fit(method="bfgs", disp=False).params
        try:
            fit = model.fit(start, disp=False, maxiter=100)
        except np.linalg.LinAlgError:
            return Estimate(np.nan), np.nan
        variance = fit.bse[0] ** 2
        if groups is not None:  # the robust variance of a few groups is often too small, so the plain one is its floor
            variance = max(
                variance, _jackknife_variance(design, labels, model.predict(fit.params, offset=offset), groups)
            )
        return paired_test(fit.params[0], variance, count - 1)


def odds_ratio(labels: NDArray, values: NDArray, groups: NDArray | None = None) -> tuple[Estimate, float]:
    """For one unit."""
    known = ~np.isnan(values)
    slope, p = logistic_term(labels[known], values[known], among(groups, known))
    with np.errstate(over="ignore"):  # in a very wide interval
        return Estimate(*np.exp(slope).tolist()), p
