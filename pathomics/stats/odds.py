"""Odds ratios of single features."""

import warnings

import numpy as np
from numpy.typing import NDArray

from pathomics.stats.roc import Estimate


def odds_ratio(labels: NDArray, values: NDArray) -> tuple[Estimate, float]:
    """For one unit, with Wald's interval and p. There is none when the values part the classes completely."""
    from statsmodels.discrete.discrete_model import Logit

    labels, values = labels[~np.isnan(values)], values[~np.isnan(values)]
    sides = values[labels == 0], values[labels == 1]
    if not all(map(len, sides)) or max(map(np.min, sides)) >= min(map(np.max, sides)):
        return Estimate(np.nan), np.nan
    with warnings.catch_warnings(action="ignore"):  # an overflow on the way, or in a very wide interval
        fit = Logit(labels, np.column_stack([values - values.mean(), np.ones(len(values))])).fit(
            disp=False, maxiter=100
        )
        return Estimate(*np.exp([fit.params[0], *fit.conf_int()[0]]).tolist()), float(fit.pvalues[0])
