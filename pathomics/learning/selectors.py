"""Ways to choose at most `count` of the standardised features. Each returns their columns, in order."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path

from pathomics.core.extras import optional
from pathomics.core.threads import Threads
from pathomics.learning.lasso_cox import cox_path
from pathomics.learning.members import MEMBERS
from pathomics.learning.survival_forest import grow_forest
from pathomics.targets.survival import Survival
from pathomics.targets.target import Target
from pathomics.targets.tasks import CLASSES, LABELS

# In log-odds.
_LEAST_SHAP = 0.01


def oversampled(values: NDArray, labels: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    """With the smaller class filled up by SMOTE."""
    smote = optional("imblearn.over_sampling", "omics").SMOTE
    neighbours = min(5, int(np.bincount(labels.astype(int)).min()) - 1)
    return (
        smote(k_neighbors=neighbours, random_state=seed).fit_resample(values, labels)
        if neighbours
        else (values, labels)
    )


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
    boosting = MEMBERS["boosting"].candidates(len(labels), seed)[0](*oversampled(values, labels, seed))
    with Threads(1) as thread:
        importance = np.abs(boosting.shap_values(values, values, thread)).mean(axis=0)
    return _best(importance, importance >= _LEAST_SHAP, count)


def _minimal_depth(values: NDArray, outcome: NDArray, count: int, seed: int) -> NDArray:
    depths = np.asarray(grow_forest(values, outcome, seed=seed).minimal_depth)
    return _best(-depths, depths < depths.mean(), count)


class Selector(NamedTuple):
    choose: Callable[[NDArray, NDArray, int, int], NDArray]
    targets: tuple[type[Target], ...]
    description: str


SELECTORS = {
    "lasso": Selector(_lasso, LABELS, "on the LASSO's path"),
    "shap": Selector(_shap, CLASSES, "by a mean absolute SHAP value of 0.01 or more in gradient boosting"),
    "lasso_cox": Selector(_lasso_cox, (Survival,), "on the path of LASSO-Cox"),
    "minimal_depth": Selector(_minimal_depth, (Survival,), "by a minimal depth below the mean in a survival forest"),
}
