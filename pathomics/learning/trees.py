"""Exact interventional SHAP values of trees, for explanations and for selection."""

import copy

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator


def tree_values(member: BaseEstimator, points: NDArray, background: NDArray) -> NDArray:
    import shap

    # shap narrows thresholds to float32, which can move one past a value. Rounding down first keeps every split.
    member = copy.deepcopy(member)
    for tree in np.ravel(member.estimators_) if hasattr(member, "estimators_") else [member]:
        thresholds = tree.tree_.threshold
        narrowed = thresholds.astype(np.float32)
        thresholds[:] = np.where(narrowed > thresholds, np.nextafter(narrowed, np.float32(-np.inf)), narrowed)
    masker = shap.maskers.Independent(background.astype(np.float32), max_samples=len(background))
    explainer = shap.TreeExplainer(member, masker, feature_perturbation="interventional")
    return explainer.shap_values(points.astype(np.float32), check_additivity=False)
