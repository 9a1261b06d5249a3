"""k-nearest-neighbour regression in which neighbours at equal distance share the last places.

scikit-learn breaks such ties by row order, which with binary features makes a score depend on how a table is sorted.
Distances are whole numbers here, so that ties are exact and SHAP can update them feature by feature without drift.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin

from pathomics.core.compiled import kernel

_UNIT, _FARTHEST = 2.0**26, 1e5


@kernel
def _term(one: float, other: float) -> int:
    return int(min((one - other) ** 2, _FARTHEST) * _UNIT + 0.5)


@kernel
def _neighbour_mean(distances: NDArray[np.int64], targets: NDArray, k: int, guess: int) -> tuple[float, int]:
    """The prediction, and the radius that gave it, found by bisection from `guess`."""
    inside, outside, radius = -1, -1, guess
    while True:
        count = 0
        for index in range(len(distances)):
            count += distances[index] <= radius
        if count <= k:
            inside = radius
        if count >= k:
            outside = radius
        if 0 <= outside <= inside + 1:
            break
        radius = (inside + outside) // 2 if outside >= 0 else 2 * radius + 1
    # Targets are 0 or 1, and whole-number sums vectorise.
    nearer = nearer_sum = within = within_sum = 0
    for index in range(len(distances)):
        is_nearer, is_within = np.int64(distances[index] <= inside), np.int64(distances[index] <= outside)
        nearer, nearer_sum = nearer + is_nearer, nearer_sum + (is_nearer & targets[index])
        within, within_sum = within + is_within, within_sum + (is_within & targets[index])
    tied_mean = (within_sum - nearer_sum) / (within - nearer) if within > nearer else 0.0
    return (nearer_sum + (k - nearer) * tied_mean) / k, outside


@kernel
def predict_along(
    start: NDArray, other: NDArray, toggles: NDArray[np.int64], known: NDArray, targets: NDArray, k: int, out: NDArray
) -> None:
    """Predictions at `start`, then after each feature of `toggles` has switched between its value there and `other`.

    `known` has a row a feature and a column a training patient.
    """
    distances = np.zeros(len(targets), np.int64)
    changes = np.empty(known.shape if len(toggles) else (0, 0), np.int64)
    for feature in range(len(known)):
        for index in range(len(targets)):
            distances[index] += _term(start[feature], known[feature, index])
    for feature in range(len(changes)):
        for index in range(len(targets)):
            changes[feature, index] = _term(other[feature], known[feature, index]) - _term(
                start[feature], known[feature, index]
            )
    out[0], radius = _neighbour_mean(distances, targets, k, int(_UNIT) * len(known))
    for step, feature in enumerate(toggles):
        change = changes[feature]
        for index in range(len(targets)):
            distances[index] += change[index]
            change[index] = -change[index]
        out[step + 1], radius = _neighbour_mean(distances, targets, k, radius)


@kernel
def _predict(points: NDArray, known: NDArray, targets: NDArray, k: int) -> NDArray:
    out, no_toggles = np.empty(len(points)), np.empty(0, np.int64)
    for index in range(len(points)):
        predict_along(points[index], points[index], no_toggles, known, targets, k, out[index:])
    return out


class NearestNeighbours(RegressorMixin, BaseEstimator):
    """The share of 1s among the `n_neighbors` nearest training rows, whose labels are 0 or 1."""

    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, features: NDArray, labels: NDArray) -> Self:
        self.known_, self.targets_ = np.array(features.T, np.float64, order="C"), np.array(labels, np.int64)
        self.k_ = min(self.n_neighbors, len(labels))
        return self

    def predict(self, features: NDArray) -> NDArray:
        return _predict(np.array(features, np.float64, order="C"), self.known_, self.targets_, self.k_)
