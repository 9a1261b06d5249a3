"""Whether a characteristic differs between groups of patients."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats


def compare_groups(values: pd.Series, groups: pd.Series) -> tuple[str, float]:
    """The test that suits the values, and its p. Missing values are left out."""
    known = values.notna() & groups.notna()
    values, groups = values[known], groups[known]
    if values.nunique() < 2 or groups.nunique() < 2:
        return "", np.nan
    if not isinstance(values.dtype, pd.CategoricalDtype):
        samples = [part.to_numpy() for _, part in values.groupby(groups, observed=True)]
        with warnings.catch_warnings(action="ignore"):  # a group of one, or without variation, gives NaN
            p = stats.f_oneway(*samples, equal_var=False).pvalue
        return "Welch's t" if len(samples) == 2 else "Welch's ANOVA", float(p)
    counts = pd.crosstab(values.astype(object), groups.astype(object)).to_numpy()
    result = stats.chi2_contingency(counts)
    if result.expected_freq.min() >= 5:
        return "chi-squared", float(result.pvalue)
    if counts.shape == (2, 2):
        return "Fisher", float(stats.fisher_exact(counts).pvalue)
    method = stats.MonteCarloMethod(rng=np.random.default_rng(0))
    return "Fisher (simulated)", float(stats.fisher_exact(counts, method=method).pvalue)
