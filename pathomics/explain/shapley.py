"""Interventional SHAP values of the ensemble: the mean of its members', all against one background.

The LASSO's and the trees' are exact. The neighbours' are exact for a few features, and otherwise sampled along
permutations, which still add up exactly.
"""

import copy
from dataclasses import dataclass
from math import comb

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.linear_model import Lasso

from pathomics.core.compiled import kernel
from pathomics.core.threads import Threads
from pathomics.learning.model import Model
from pathomics.learning.neighbours import NearestNeighbours, predict_along

#: A training cohort up to this size is the background; of a larger one, `BACKGROUND_SAMPLE` patients are.
WHOLE_BACKGROUND, BACKGROUND_SAMPLE = 300, 100
_EXACT_FEATURES = 7
# Predictions a patient, over the whole background.
_SAMPLING_BUDGET = 16_000


@dataclass(frozen=True)
class Explanation:
    """A row a patient and a column for each feature that the model uses. `base_value` plus a row is the score."""

    values: pd.DataFrame
    base_value: float
    features: pd.DataFrame

    @property
    def importance(self) -> pd.Series:
        """Mean absolute value, largest first."""
        return self.values.abs().mean().sort_values(ascending=False, kind="stable")


def choose_background(training: NDArray, seed: int) -> NDArray:
    if len(training) <= WHOLE_BACKGROUND:
        return training
    return training[np.sort(np.random.default_rng(seed).choice(len(training), BACKGROUND_SAMPLE, replace=False))]


def _tree_values(member: BaseEstimator, points: NDArray, background: NDArray) -> NDArray:
    import shap

    # shap narrows thresholds to float32, which can move one past a value. Rounding down first keeps every split.
    member = copy.deepcopy(member)
    for tree in getattr(member, "estimators_", [member]):
        thresholds = tree.tree_.threshold
        narrowed = thresholds.astype(np.float32)
        thresholds[:] = np.where(narrowed > thresholds, np.nextafter(narrowed, np.float32(-np.inf)), narrowed)
    masker = shap.maskers.Independent(background.astype(np.float32), max_samples=len(background))
    explainer = shap.TreeExplainer(member, masker, feature_perturbation="interventional")
    return explainer.shap_values(points.astype(np.float32), check_additivity=False)


@kernel
def _walk(point: NDArray, background: NDArray, toggles: NDArray, known: NDArray, targets: NDArray, k: int) -> NDArray:
    predictions = np.empty((len(background), toggles.shape[1] + 1))
    for row in range(len(background)):
        predict_along(background[row], point, toggles[row], known, targets, k, predictions[row])
    return predictions


def _neighbour_values(member: NearestNeighbours, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
    rows, features = background.shape
    if features <= _EXACT_FEATURES:
        # A Gray code visits every coalition by switching one feature at a time.
        codes = np.arange(2**features) ^ (np.arange(2**features) >> 1)
        members = (codes[:, None] >> np.arange(features)) & 1
        toggles = np.tile(np.abs(np.diff(members, axis=0)).argmax(axis=1), (rows, 1))
        shares = np.array([1 / (features * comb(features - 1, others)) for others in range(features)])
        weights = (2 * members - 1) * shares[members.sum(axis=1, keepdims=True) - members] / rows

        def attribute(predictions: NDArray) -> NDArray:
            return predictions.sum(axis=0) @ weights
    else:
        # Features switch on in a random order and off in the same, which is that permutation and its reverse.
        walks = max(1, round(_SAMPLING_BUDGET / (2 * features * rows)))
        orders = np.random.default_rng(0).random((rows, walks, 1, features)).argsort()
        toggles = orders.repeat(2, axis=2).reshape(rows, -1)
        signs = np.tile(np.repeat([1, -1], features), walks) / (2 * walks * rows)

        def attribute(predictions: NDArray) -> NDArray:
            return np.bincount(toggles.ravel(), (np.diff(predictions) * signs).ravel(), features)

    def values_of(point: NDArray) -> NDArray:
        return attribute(_walk(point, background, toggles, member.known_, member.targets_, member.k_))

    return np.array(list(threads.stream(values_of, points)))


def _member_values(member: BaseEstimator, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
    if isinstance(member, Lasso):
        return (points - background.mean(axis=0)) * member.coef_
    if isinstance(member, NearestNeighbours):
        return _neighbour_values(member, points, background, threads)
    return _tree_values(member, points, background)


def explain(model: Model, features: pd.DataFrame, threads: int | None = None) -> Explanation:
    """SHAP values of the score, for rows that have the model's features as columns."""
    voter, names = model.estimator.voter_, model.estimator.selected_features_
    points, background = model.estimator.prepare(model.ordered(features)), np.array(model.background, order="C")
    with Threads(threads) as pool:
        values = np.mean([_member_values(member, points, background, pool) for member in voter.estimators_], axis=0)
    return Explanation(
        pd.DataFrame(values, features.index, names), float(voter.predict(background).mean()), features[names]
    )
