"""What all learners share: preparation, tuning, threshold and calibration, each from folds of their own."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import check_choice
from pathomics.learning.folds import assign_folds, groups_by_class
from pathomics.learning.forms import Form, combined
from pathomics.learning.members import MEMBERS, Fit
from pathomics.learning.preparation import Preparation
from pathomics.learning.selectors import SELECTORS, oversampled
from pathomics.targets.target import Target


class Trained(NamedTuple):
    """By member, rivals included: its fitted form, and its scores in the learner's own folds."""

    members: dict[str, Form]
    held_out: dict[str, NDArray]


def check_members(members: Sequence[str], selector: str, target: type[Target]) -> None:
    suited = [one.name for one in MEMBERS.values() if one.suits(target)]
    for name in members or [""]:
        if name in MEMBERS and name not in suited:
            raise PathomicsError(f"{name} does not suit task={target.kind}. Use one of: {listing(suited, 20)}.")
        check_choice("members", name, suited)
        if len(members) > 1 and not MEMBERS[name].votes:
            raise PathomicsError(f"{name} scores on a scale of its own, so it cannot vote. Use it as the one member.")
    check_choice("learner.selector", selector, [name for name, one in SELECTORS.items() if target in one.targets])


class Learner(BaseEstimator):
    """The mean of its members' scores, for any target. A subclass that checks a `y` is a scikit-learn estimator."""

    clip_sd: float | None = None
    tune: bool = True
    oversample: bool = False
    sensitivity: float | None = None
    normaliser: Any = None
    normaliser_: Any = None

    def __init__(
        self,
        members: Sequence[str] = ("lasso", "knn", "tree", "forest"),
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
        return tags

    def _target(self, y: ArrayLike) -> Target:
        raise NotImplementedError

    def _fitter(self, values: NDArray, target: Target, seed: int) -> Callable[[Fit], Form]:
        samples = [oversampled(values, one, seed) if self.oversample else (values, one) for one in target.outcomes]
        return lambda fit: combined([fit(*sample) for sample in samples], target)

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with the same value of `groups` stay in one fold."""
        validate_data(self, X, ensure_all_finite="allow-nan")
        self.train(X, self._target(y), groups)
        return self

    def train(
        self,
        X: ArrayLike,
        target: Target,
        groups: ArrayLike | None = None,
        *,
        rivals: Sequence[str] = (),
        calibrated: bool = True,
    ) -> Trained:
        """`fit`, with `rivals` fitted beside the members. Without calibration only `predict_score` can follow."""
        features = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        units = np.arange(len(target)) if groups is None else np.unique(groups, return_inverse=True)[1]
        check_consistent_length(features, target, units)
        check_members(self.members, self.selector, type(target))
        seed = int(check_random_state(self.random_state).randint(2**31))
        if self.normaliser is not None:
            self.normaliser_ = clone(self.normaliser).fit(features)
            features = self.normaliser_.transform(features)
        candidates = {
            name: MEMBERS[name].for_target(type(target)).candidates(len(target), seed)[: None if self.tune else 1]
            for name in (*self.members, *rivals)
        }
        # A LASSO on thousands of correlated features may stop a little short, to no effect on the scores.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            tried = {name: options for name, options in candidates.items() if calibrated or len(options) > 1}
            scores = self._held_out_scores(features, target, units, tried, seed) if tried else {}
            chosen, held_out = {name: options[0] for name, options in candidates.items()}, {}
            for name, rows in scores.items():
                best = int(np.argmin([target.loss(row, on_label_scale=MEMBERS[name].votes) for row in rows]))
                chosen[name], held_out[name] = candidates[name][best], rows[best]
            self.preparation_: Any = self.unfitted_preparation(seed).fit(features, *target.outcomes)
            fitter = self._fitter(self.preparation_.transform(features), target, seed)
            fitted = {name: fitter(fit) for name, fit in chosen.items()}
        self.forms_ = {name: fitted[name] for name in self.members}
        if calibrated:
            mean = np.mean([held_out[name] for name in self.members], axis=0)
            self.calibration_ = self.calibrate(target, mean)
        return Trained(fitted, held_out)

    def calibrate(self, target: Target, held_out_scores: NDArray) -> Any:
        return target.calibration(held_out_scores, self.sensitivity)

    def _inner_folds(self, target: Target, units: NDArray, seed: int) -> list[NDArray[np.bool_]]:
        """The rows that each holds out."""
        count = min(self.folds, *groups_by_class(target.strata, units, len(target.stratum_names)))
        if count < 2:
            raise PathomicsError("Each class needs at least two patients, in different groups, and folds at least 2.")
        folds = assign_folds(target.strata, units, count, seed)
        return [folds == fold for fold in np.unique(folds)]

    def unfitted_preparation(self, seed: int) -> BaseEstimator:
        return Preparation(self.n_selected, self.clip_sd, self.selector, seed)

    def _held_out_scores(
        self, features: NDArray, target: Target, units: NDArray, candidates: dict[str, list[Fit]], seed: int
    ) -> dict[str, NDArray]:
        scores = {name: np.array([target.unscored()] * len(options)) for name, options in candidates.items()}
        for held in self._inner_folds(target, units, seed):
            values = self.unfitted_preparation(seed).fit(features[~held], *target[~held].outcomes).transform(features)
            fitter = self._fitter(values[~held], target[~held], seed)
            for name, options in candidates.items():
                for index, option in enumerate(options):
                    scores[name][index, held] = fitter(option).predict(values[held])
        return scores

    @property
    def threshold_(self) -> float:
        return self.calibration_.threshold

    def normalised(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        return features if self.normaliser_ is None else self.normaliser_.transform(features)

    def prepare(self, X: ArrayLike) -> NDArray:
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
        return np.mean([form.predict(values) for form in self.forms_.values()], axis=0)

    def predict_score(self, X: ArrayLike) -> NDArray:
        """The members' mean. This is what SHAP values add up to."""
        return self.score_prepared(self.prepare(X))
