"""The voting ensemble, as a scikit-learn classifier that does its own selection, tuning and calibration."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import VotingRegressor
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from pathomics.core.errors import PathomicsError
from pathomics.learning.learner import Calibration, Learner
from pathomics.learning.members import MEMBERS, VOTERS, Margin, oversampled
from pathomics.stats.calibration import fit_platt
from pathomics.stats.roc import choose_threshold


class Ensemble(ClassifierMixin, Learner):
    """The mean of a LASSO, nearest neighbours, a tree and a forest, fitted as regressors on 0/1 labels.

    `fit` runs its own `folds`-fold validation, with selection repeated in every fold. Those held-out scores choose each
    member's settings, the threshold and the calibration. Missing values are allowed.

    Parameters:
        members: any of "lasso", "knn", "tree" and "forest"; or one of "ridge", "logistic", "elastic_net", "svm",
            "boosting".
        selector: "lasso" or "shap".
        n_selected: the most features that are kept, or None for all.
        clip_sd: where standardised values are clipped, or None.
        tune: whether each member's settings are chosen, or left at their defaults.
        oversample: whether SMOTE balances the classes that the members are fitted on.
        sensitivity: what the threshold must reach, or None for Youden's.
        normaliser: a transformer that is fitted first, without labels, and keeps the columns.
    """

    MEMBERS = MEMBERS

    def __init__(
        self,
        members: Sequence[str] = VOTERS,
        *,
        selector: str = "lasso",
        n_selected: int | None = 12,
        clip_sd: float | None = 5.0,
        tune: bool = True,
        oversample: bool = False,
        sensitivity: float | None = None,
        normaliser: BaseEstimator | None = None,
        folds: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.members = members
        self.selector = selector
        self.n_selected = n_selected
        self.clip_sd = clip_sd
        self.tune = tune
        self.oversample = oversample
        self.sensitivity = sensitivity
        self.normaliser = normaliser
        self.folds = folds
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:  # noqa: N803
        features, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise PathomicsError(
                f"Only binary classification is supported. The labels hold {len(self.classes_)} class(es)."
            )
        if len(self.members) > 1 and (alone := [name for name in self.members if name in MEMBERS.keys() - VOTERS]):
            raise PathomicsError(
                f"{alone[0]} scores on a scale of its own, so it cannot vote. Use it as the one member."
            )
        return features, labels

    def _loss(self, member: BaseEstimator, scores: NDArray, outcome: NDArray) -> float:
        if isinstance(member, Margin):  # on a scale that its settings change
            slope, intercept = fit_platt(outcome, scores)
            scores = expit(slope * scores + intercept)
        return float(((scores - outcome) ** 2).sum())

    def _resampled(self, values: NDArray, outcome: NDArray, seed: int) -> tuple[NDArray, NDArray]:
        return oversampled(values, outcome, seed) if self.oversample else (values, outcome)

    def _fit_members(self, chosen: dict[str, BaseEstimator], values: NDArray, outcome: NDArray) -> None:
        self.voter_ = VotingRegressor(list(chosen.items())).fit(values, outcome)

    @property
    def fitted_members(self) -> dict[str, BaseEstimator]:
        return dict(zip(self.members, self.voter_.estimators_, strict=True))

    def calibration_for(self, held_out_scores: ArrayLike, outcome: NDArray) -> Calibration:
        threshold = choose_threshold(outcome, held_out_scores, self.sensitivity)
        return Calibration(threshold, *fit_platt(outcome, held_out_scores))

    def decision_function(self, X: ArrayLike) -> NDArray:  # noqa: N803
        return self.predict_score(X) - self.threshold_

    def predict_proba(self, X: ArrayLike) -> NDArray:  # noqa: N803
        probability = expit(self.predict_score(X) * self.slope_ + self.intercept_)
        return np.column_stack([1 - probability, probability])

    def predict(self, X: ArrayLike) -> NDArray:  # noqa: N803
        """By the threshold, which need not lie at a probability of one half."""
        positive = self.decision_function(X) >= 0
        return self.classes_[positive.astype(int)]
