"""The ensemble's members, each a regressor on 0/1 labels, and the settings among which tuning chooses."""

from collections.abc import Callable

from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso
from sklearn.tree import DecisionTreeRegressor

from pathomics.learning.neighbours import NearestNeighbours

Candidates = Callable[[int, int], list[BaseEstimator]]


def _lasso(patients: int, seed: int) -> list[BaseEstimator]:
    return [Lasso(alpha, max_iter=20_000) for alpha in (0.01, 0.1, 0.05, 0.025, 0.003)]


def _knn(patients: int, seed: int) -> list[BaseEstimator]:
    return [NearestNeighbours(k) for k in (5, 3, 9, 15, 25, 41, 65) if k == 5 or k <= patients / 3]


def _tree(patients: int, seed: int) -> list[BaseEstimator]:
    leaf = max(2, patients // 25)
    return [
        DecisionTreeRegressor(max_depth=depth, min_samples_leaf=leaf, random_state=seed) for depth in (3, 1, 2, 4, 6)
    ]


def _forest(patients: int, seed: int) -> list[BaseEstimator]:
    # Forests are insensitive to their settings and cost most of the time, so there is one candidate.
    return [RandomForestRegressor(200, min_samples_leaf=max(2, patients // 50), max_features=1 / 3, random_state=seed)]


#: For a number of patients and a seed. The first candidate is used when nothing is tuned.
MEMBERS: dict[str, Candidates] = {"lasso": _lasso, "knn": _knn, "tree": _tree, "forest": _forest}
