"""The voting ensemble, as a scikit-learn classifier that does its own selection, tuning and calibration."""

import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from pathomics.core.errors import PathomicsError
from pathomics.core.settings import check_choice
from pathomics.learning.folds import assign_folds, groups_by_class
from pathomics.learning.members import MEMBERS
from pathomics.learning.preparation import Preparation
from pathomics.stats.calibration import fit_platt
from pathomics.stats.roc import youden_threshold


class Ensemble(ClassifierMixin, BaseEstimator):
    """The mean of a LASSO, nearest neighbours, a tree and a forest, fitted as regressors on 0/1 labels.

    `fit` runs its own `folds`-fold validation, with selection repeated in every fold. Those held-out scores choose each
    member's settings, the threshold (Youden's) and the calibration. Missing values are allowed.

    Parameters:
        members: any of "lasso", "knn", "tree" and "forest".
        n_selected: the most features that the LASSO keeps, or None for all.
        clip_sd: where standardised values are clipped, or None.
        tune: whether each member's settings are chosen, or left at their defaults.
    """

    def __init__(
        self,
        members: Sequence[str] = ("lasso", "knn", "tree", "forest"),
        *,
        n_selected: int | None = 12,
        clip_sd: float | None = 5.0,
        tune: bool = True,
        folds: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.members = members
        self.n_selected = n_selected
        self.clip_sd = clip_sd
        self.tune = tune
        self.folds = folds
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:  # noqa: N803
        """Rows with the same value of `groups` stay in one fold."""
        features, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise PathomicsError(
                f"Only binary classification is supported. The labels hold {len(self.classes_)} class(es)."
            )
        units = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
        check_consistent_length(labels, units)
        count = min(self.folds, *groups_by_class(labels, units))
        if count < 2:
            raise PathomicsError("Each class needs at least two patients, in different groups, and folds at least 2.")
        for name in self.members or [""]:
            check_choice("members", name, MEMBERS)
        seed = int(check_random_state(self.random_state).randint(2**31))
        candidates = {name: MEMBERS[name](len(labels), seed)[: None if self.tune else 1] for name in self.members}
        # A LASSO on thousands of correlated features may stop a little short, to no effect on the scores.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            held_out = self._held_out_scores(features, labels, assign_folds(labels, units, count, seed), candidates)
            best = {name: int(((scores - labels) ** 2).sum(axis=1).argmin()) for name, scores in held_out.items()}
            self.preparation_ = Preparation(self.n_selected, self.clip_sd).fit(features, labels)
            self.voter_ = VotingRegressor([(name, candidates[name][index]) for name, index in best.items()])
            self.voter_.fit(self.preparation_.transform(features), labels)
        return self.calibrate(np.mean([held_out[name][index] for name, index in best.items()], axis=0), labels)

    def _held_out_scores(
        self, features: NDArray, labels: NDArray, folds: NDArray, candidates: dict[str, list[BaseEstimator]]
    ) -> dict[str, NDArray]:
        scores = {name: np.empty((len(options), len(labels))) for name, options in candidates.items()}
        for fold in np.unique(folds):
            held = folds == fold
            preparation = Preparation(self.n_selected, self.clip_sd).fit(features[~held], labels[~held])
            values = preparation.transform(features)
            for name, options in candidates.items():
                for index, option in enumerate(options):
                    scores[name][index, held] = clone(option).fit(values[~held], labels[~held]).predict(values[held])
        return scores

    def calibrate(self, held_out_scores: ArrayLike, labels: ArrayLike) -> Self:
        """Set the threshold and the probability curve from scores of patients whom their model had not seen."""
        self.threshold_ = youden_threshold(labels, held_out_scores)
        self.slope_, self.intercept_ = fit_platt(labels, held_out_scores)
        return self

    def prepare(self, X: ArrayLike) -> NDArray:  # noqa: N803
        """The selected features as the members see them."""
        check_is_fitted(self)
        return self.preparation_.transform(
            validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        )

    @property
    def selected_features_(self) -> list[str]:
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return [str(names[index]) for index in self.preparation_.selected_]

    def predict_score(self, X: ArrayLike) -> NDArray:  # noqa: N803
        """The members' mean, about 0 to 1. This is what SHAP values add up to."""
        values = self.prepare(X)
        return self.voter_.predict(values)

    def probability_of(self, scores: NDArray) -> NDArray:
        return expit(self.slope_ * scores + self.intercept_)

    def decision_function(self, X: ArrayLike) -> NDArray:  # noqa: N803
        return self.predict_score(X) - self.threshold_

    def predict_proba(self, X: ArrayLike) -> NDArray:  # noqa: N803
        probability = self.probability_of(self.predict_score(X))
        return np.column_stack([1 - probability, probability])

    def predict(self, X: ArrayLike) -> NDArray:  # noqa: N803
        """By the threshold, which need not lie at a probability of one half."""
        positive = self.decision_function(X) >= 0
        return self.classes_[positive.astype(int)]
