"""Ways to choose at most `count` of the standardised features. Each returns their columns, in order."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path

from pathomics.learning.lasso_cox import cox_path
from pathomics.learning.members import MEMBERS, oversampled
from pathomics.learning.survival_forest import SurvivalForest
from pathomics.learning.trees import tree_values, trees_of

# In log-odds.
_LEAST_SHAP = 0.01


def _fullest_step(path: NDArray, count: int) -> NDArray:
    sizes = np.count_nonzero(path, axis=0)
    chosen = np.flatnonzero(path[:, np.argmax(np.where(sizes <= count, sizes, 0))])
    return chosen if len(chosen) else np.arange(count)


def _lasso(values: NDArray, labels: NDArray, count: int, seed: int) -> NDArray:
    if values.shape[1] <= count:
        return np.arange(values.shape[1])
    # Duplicated features make the path warn as it steps past them.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        path = lars_path(values - values.mean(axis=0), labels - labels.mean(), method="lasso", max_iter=3 * count)[2]
    return _fullest_step(path, count)


def _lasso_cox(values: NDArray, outcome: NDArray, count: int, seed: int) -> NDArray:
    if values.shape[1] <= count:
        return np.arange(values.shape[1])
    return _fullest_step(cox_path(values, outcome, 0.1), count)


def _best(merits: NDArray, passing: NDArray, count: int) -> NDArray:
    return np.sort(np.argsort(-merits, kind="stable")[: np.clip(passing.sum(), 1, count)])


def _shap(values: NDArray, labels: NDArray, count: int, seed: int) -> NDArray:
    boosting = MEMBERS["boosting"](len(labels), seed)[0].fit(*oversampled(values, labels, seed))
    importance = np.abs(tree_values(trees_of(boosting.classifier_), values, values)).mean(axis=0)
    return _best(importance, importance >= _LEAST_SHAP, count)


def _minimal_depth(values: NDArray, outcome: NDArray, count: int, seed: int) -> NDArray:
    depths = SurvivalForest(random_state=seed).fit(values, outcome).minimal_depth_
    return _best(-depths, depths < depths.mean(), count)


SELECTORS: dict[str, Callable[[NDArray, NDArray, int, int], NDArray]] = {
    "lasso": _lasso,
    "shap": _shap,
    "lasso_cox": _lasso_cox,
    "minimal_depth": _minimal_depth,
}
