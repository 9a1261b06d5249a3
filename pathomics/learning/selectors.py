"""Ways to choose at most `count` of the standardised features. Each returns their columns, in order."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path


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


SELECTORS: dict[str, Callable[[NDArray, NDArray, int, int], NDArray]] = {"lasso": _lasso}
