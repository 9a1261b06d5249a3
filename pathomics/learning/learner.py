"""What all learners share: preparation, tuning, threshold and calibration, each from folds of their own."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from pathomics.core.errors import PathomicsError
from pathomics.core.settings import check_choice
from pathomics.learning.folds import assign_folds, groups_by_class
from pathomics.learning.members import Candidates
from pathomics.learning.preparation import Preparation
from pathomics.stats.discrimination import strata_of


class Calibration(NamedTuple):
    threshold: float
    slope: float
    intercept: float

    def predictions(self, scores: ArrayLike, patients: pd.Index) -> pd.DataFrame:
        values = np.asarray(scores)
        probability, predicted = expit(self.slope * values + self.intercept), (values >= self.threshold).astype(int)
        return pd.DataFrame({"score": values, "probability": probability, "predicted": predicted}, patients)


class Trained(NamedTuple):
    """By member, rivals included: the fitted estimator, and its scores in the learner's own folds."""

    members: dict[str, BaseEstimator]
    held_out: dict[str, NDArray]


class Learner(BaseEstimator):
    """The mean of its members' scores. A subclass says what the outcome is, and which members there are."""

    MEMBERS: ClassVar[Mapping[str, Candidates]]
    members: Sequence[str]
    selector: str
    n_selected: int | None
    clip_sd: float | None
    tune: bool
    folds: int
    random_state: int | None
    normaliser: Any = None
    normaliser_: Any = None

    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:  # noqa: N803
        raise NotImplementedError

    def _loss(self, member: BaseEstimator, scores: NDArray, outcome: NDArray) -> float:
        raise NotImplementedError

    def _fit_members(self, chosen: dict[str, BaseEstimator], values: NDArray, outcome: NDArray) -> None:
        raise NotImplementedError

    def _resampled(self, values: NDArray, outcome: NDArray, seed: int) -> tuple[NDArray, NDArray]:
        return values, outcome

    @property
    def fitted_members(self) -> dict[str, BaseEstimator]:
        raise NotImplementedError

    def calibration_for(self, held_out_scores: ArrayLike, outcome: NDArray) -> Calibration:
        """From scores of patients whom their model had not seen."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:  # noqa: N803
        """Rows with the same value of `groups` stay in one fold."""
        self.train(X, y, groups)
        return self

    def train(
        self,
        X: ArrayLike,  # noqa: N803
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        rivals: Sequence[str] = (),
        calibrated: bool = True,
    ) -> Trained:
        """`fit`, with `rivals` fitted beside the members. Without calibration only `predict_score` can follow."""
        features, outcome = self._checked(X, y)
        units = np.arange(len(outcome)) if groups is None else np.unique(groups, return_inverse=True)[1]
        check_consistent_length(outcome, units)
        for name in self.members or [""]:
            check_choice("members", name, self.MEMBERS)
        seed = int(check_random_state(self.random_state).randint(2**31))
        if self.normaliser is not None:
            self.normaliser_ = clone(self.normaliser).fit(features)
            features = self.normaliser_.transform(features)
        candidates = {
            name: self.MEMBERS[name](len(outcome), seed)[: None if self.tune else 1]
            for name in (*self.members, *rivals)
        }
        # A LASSO on thousands of correlated features may stop a little short, to no effect on the scores.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            tried = {name: options for name, options in candidates.items() if calibrated or len(options) > 1}
            scores = self._held_out_scores(features, outcome, units, tried, seed) if tried else {}
            chosen, held_out = {name: options[0] for name, options in candidates.items()}, {}
            for name, rows in scores.items():
                best = int(np.argmin([self._loss(chosen[name], row, outcome) for row in rows]))
                chosen[name], held_out[name] = candidates[name][best], rows[best]
            self.preparation_ = self._preparation(seed).fit(features, outcome)
            sample = self._resampled(self.preparation_.transform(features), outcome, seed)
            self._fit_members({name: chosen[name] for name in self.members}, *sample)
            fitted = {name: chosen[name].fit(*sample) for name in rivals if name not in self.members}
        if calibrated:
            self.calibrate(np.mean([held_out[name] for name in self.members], axis=0), outcome)
        return Trained(self.fitted_members | fitted, held_out)

    def _preparation(self, seed: int) -> Preparation:
        return Preparation(self.n_selected, self.clip_sd, self.selector, seed)

    def _held_out_scores(
        self, features: NDArray, outcome: NDArray, units: NDArray, candidates: dict[str, list[BaseEstimator]], seed: int
    ) -> dict[str, NDArray]:
        count = min(self.folds, *groups_by_class(strata_of(outcome), units))
        if count < 2:
            raise PathomicsError("Each class needs at least two patients, in different groups, and folds at least 2.")
        folds = assign_folds(strata_of(outcome), units, count, seed)
        scores = {name: np.empty((len(options), len(outcome))) for name, options in candidates.items()}
        for held in (folds == fold for fold in np.unique(folds)):
            values = self._preparation(seed).fit(features[~held], outcome[~held]).transform(features)
            sample = self._resampled(values[~held], outcome[~held], seed)
            for name, options in candidates.items():
                for index, option in enumerate(options):
                    scores[name][index, held] = clone(option).fit(*sample).predict(values[held])
        return scores

    def calibrate(self, held_out_scores: ArrayLike, outcome: NDArray) -> Self:
        self.threshold_, self.slope_, self.intercept_ = self.calibration_for(held_out_scores, outcome)
        return self

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.threshold_, self.slope_, self.intercept_)

    def normalised(self, X: ArrayLike) -> NDArray:  # noqa: N803
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        return features if self.normaliser_ is None else self.normaliser_.transform(features)

    def prepare(self, X: ArrayLike) -> NDArray:  # noqa: N803
        """The selected features as the members see them."""
        features = self.normalised(X)
        return self.preparation_.transform(features)

    @property
    def selected_features_(self) -> list[str]:
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return [str(names[index]) for index in self.preparation_.selected_]

    def selected_values(self, features: pd.DataFrame) -> pd.DataFrame:
        """In their own units, with their gaps."""
        return pd.DataFrame(
            self.normalised(features)[:, self.preparation_.selected_], features.index, self.selected_features_
        )

    def score_prepared(self, values: NDArray) -> NDArray:
        return np.mean([member.predict(values) for member in self.fitted_members.values()], axis=0)

    def predict_score(self, X: ArrayLike) -> NDArray:  # noqa: N803
        """The members' mean. This is what SHAP values add up to."""
        return self.score_prepared(self.prepare(X))
