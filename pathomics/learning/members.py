"""Members for a label of 0 or 1, and the settings among which tuning chooses."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from pathomics.core.extras import optional
from pathomics.learning.neighbours import NearestNeighbours

Candidates = Callable[[int, int], list[BaseEstimator]]
#: The regressors on the labels, whose scores can be averaged.
VOTERS = ("lasso", "knn", "tree", "forest")


class Margin(RegressorMixin, BaseEstimator):
    """Scores with a classifier's decision function: the log-odds, or an SVM's margin."""

    def __init__(self, classifier: BaseEstimator) -> None:
        self.classifier = classifier

    def fit(self, values: NDArray, labels: NDArray) -> Self:
        self.classifier_ = clone(self.classifier).fit(values, labels)
        vars(self.classifier_).pop("_rng", None)  # boosting's, which a saved model has no use for
        return self

    def predict(self, values: NDArray) -> NDArray:
        return self.classifier_.decision_function(values)


def oversampled(values: NDArray, labels: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    """With the smaller class filled up by SMOTE."""
    smote = optional("imblearn.over_sampling", "omics").SMOTE
    neighbours = min(5, int(np.bincount(labels).min()) - 1)
    return (
        smote(k_neighbors=neighbours, random_state=seed).fit_resample(values, labels)
        if neighbours
        else (values, labels)
    )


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


def _logistic(patients: int, seed: int) -> list[BaseEstimator]:
    return [Margin(LogisticRegression(C=strength, max_iter=1000)) for strength in (1, 0.1, 0.01)]


def _ridge(patients: int, seed: int) -> list[BaseEstimator]:
    # It chooses its own penalty, by leaving each patient out at no extra cost.
    return [RidgeCV(np.logspace(-1, 6, 15))]


def _elastic_net(patients: int, seed: int) -> list[BaseEstimator]:
    return [
        Margin(LogisticRegression(C=strength, l1_ratio=0.5, solver="saga", max_iter=500, tol=1e-3, random_state=seed))
        for strength in (1, 0.3, 3)
    ]


def _pca(patients: int, seed: int) -> list[BaseEstimator]:
    return [Margin(make_pipeline(PCA(0.99, svd_solver="full"), LogisticRegression(max_iter=1000)))]


def _svm(patients: int, seed: int) -> list[BaseEstimator]:
    # Without balanced classes, the margin of a rare one hardly ranks.
    return [Margin(SVC(C=strength, class_weight="balanced")) for strength in (1, 0.2, 5)]


def _boosting(patients: int, seed: int) -> list[BaseEstimator]:
    return [Margin(GradientBoostingClassifier(random_state=seed))]


#: For a number of patients and a seed. The first candidate is used when nothing is tuned.
MEMBERS: dict[str, Candidates] = {
    "lasso": _lasso,
    "knn": _knn,
    "tree": _tree,
    "forest": _forest,
    "logistic": _logistic,
    "elastic_net": _elastic_net,
    "ridge": _ridge,
    "pca": _pca,
    "svm": _svm,
    "boosting": _boosting,
}
