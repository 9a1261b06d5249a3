"""Interventional SHAP values of the ensemble: the mean of its members', all against one background.

Those of linear models and trees are exact. The others' are exact for a few features, and otherwise sampled along
permutations, which still add up exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from pathomics.core.compiled import kernel
from pathomics.core.threads import Threads
from pathomics.learning.model import Model
from pathomics.learning.neighbours import NearestNeighbours, predict_along
from pathomics.learning.trees import tree_values, trees_of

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


@kernel
def _walk(point: NDArray, background: NDArray, toggles: NDArray, known: NDArray, targets: NDArray, k: int) -> NDArray:
    predictions = np.empty((len(background), toggles.shape[1] + 1))
    for row in range(len(background)):
        predict_along(background[row], point, toggles[row], known, targets, k, predictions[row])
    return predictions


def _walk_any(point: NDArray, background: NDArray, toggles: NDArray, member: BaseEstimator) -> NDArray:
    switches = np.pad(toggles[..., None] == np.arange(len(point)), ((0, 0), (1, 0), (0, 0)))
    mixed = np.where(np.logical_xor.accumulate(switches, axis=1), point, background[:, None])
    return member.predict(mixed.reshape(-1, len(point))).reshape(len(background), -1)


def _walked_values(walk: Callable[..., NDArray], points: NDArray, background: NDArray, threads: Threads) -> NDArray:
    """`walk` gives the predictions as each background row switches its features to a point's, and back."""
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
        return attribute(walk(point, background, toggles))

    return np.array(list(threads.stream(values_of, points)))


def _member_values(member: BaseEstimator, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
    if isinstance(member, NearestNeighbours):
        walk = partial(_walk, known=member.known_, targets=member.targets_, k=member.k_)
        return _walked_values(walk, points, background, threads)
    inner = getattr(member, "classifier_", member)
    if isinstance(inner, SVC):
        return _walked_values(partial(_walk_any, member=member), points, background, threads)
    if hasattr(inner, "coef_"):
        return (points - background.mean(axis=0)) * inner.coef_.ravel()
    values_of = partial(tree_values, trees_of(inner), background=background)
    return np.concatenate(list(threads.stream(values_of, np.array_split(points, min(threads.count, len(points))))))


def _values(model: Model, points: NDArray, threads: int | None) -> NDArray:
    background, members = np.array(model.background, order="C"), model.estimator.fitted_members.values()
    with Threads(threads) as pool:
        return np.mean([_member_values(member, points, background, pool) for member in members], axis=0)


def missing_importance(model: Model, selected: pd.DataFrame) -> pd.Series:
    """For each patient, the share of the training patients' SHAP values that rests on features which they lack."""
    if not selected.isna().any(axis=None):
        return pd.Series(0.0, selected.index)
    sample = np.array(model.background[:: len(model.background) // 20 + 1], order="C")
    importance = np.abs(_values(model, sample, None)).mean(axis=0)
    return selected.isna() @ importance / max(importance.sum(), 1e-300)


def explain(model: Model, features: pd.DataFrame, threads: int | None = None) -> Explanation:
    """SHAP values of the score, for rows that have the model's features as columns."""
    learner, features = model.estimator, model.ordered(features)
    return Explanation(
        pd.DataFrame(_values(model, learner.prepare(features), threads), features.index, learner.selected_features_),
        float(learner.score_prepared(np.array(model.background, order="C")).mean()),
        learner.selected_values(features),
    )
