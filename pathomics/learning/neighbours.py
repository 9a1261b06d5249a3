"""k-nearest-neighbour regression in which neighbours at equal distance share the last places.

scikit-learn breaks such ties by row order, which with binary features makes a score depend on how a table is sorted.
Distances are whole numbers here, so that ties are exact and SHAP can update them feature by feature without drift.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pathomics.core.compiled import kernel
from pathomics.core.threads import Threads
from pathomics.learning.coalitions import walked_values
from pathomics.learning.forms import Form

_UNIT, _FARTHEST = 2.0**26, 1e5
_LABEL_UNIT = 2.0**-40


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
    # Whole-number sums vectorise.
    nearer = nearer_sum = within = within_sum = 0
    for index in range(len(distances)):
        is_nearer, is_within = np.int64(distances[index] <= inside), np.int64(distances[index] <= outside)
        nearer, nearer_sum = nearer + is_nearer, nearer_sum + (-is_nearer & targets[index])
        within, within_sum = within + is_within, within_sum + (-is_within & targets[index])
    tied_mean = (within_sum - nearer_sum) / (within - nearer) if within > nearer else 0.0
    return (nearer_sum + (k - nearer) * tied_mean) / k, outside


@kernel
def _predict_along(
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
        _predict_along(points[index], points[index], no_toggles, known, targets, k, out[index:])
    return out


@kernel
def _walk(point: NDArray, background: NDArray, toggles: NDArray, known: NDArray, targets: NDArray, k: int) -> NDArray:
    predictions = np.empty((len(background), toggles.shape[1] + 1))
    for row in range(len(background)):
        _predict_along(background[row], point, toggles[row], known, targets, k, predictions[row])
    return predictions


@dataclass(frozen=True)
class Neighbours(Form):
    """The mean label of the `k` nearest patients. `known` has a column for each; `labels` are multiples of `unit`."""

    known: NDArray
    labels: NDArray
    k: int
    unit: float = 1.0
    kind = "neighbours"

    @classmethod
    def fit(cls, k: int, values: NDArray, labels: NDArray) -> "Neighbours":
        known, unit = np.array(values.T, np.float64, order="C"), _LABEL_UNIT if (labels % 1).any() else 1.0
        return cls(known, np.rint(labels / unit).astype(np.int64), min(k, len(labels)), unit)

    def predict(self, values: NDArray) -> NDArray:
        if self.known.shape != (values.shape[1], len(self.labels)) or not 0 < self.k <= len(self.labels):
            raise ValueError("The neighbours do not fit the features.")  # the kernels check no bounds
        return self.unit * _predict(np.array(values, np.float64, order="C"), self.known, self.labels, self.k)

    def shap_values(self, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
        return walked_values(self._walk, points, background, threads, len(self.labels))

    def _walk(self, point: NDArray, background: NDArray, toggles: NDArray) -> NDArray:
        return self.unit * _walk(point, background, toggles, self.known, self.labels, self.k)
