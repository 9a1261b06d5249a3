"""Learners for a survival target, as scikit-learn estimators that take scikit-survival's `y`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from pathomics.core.errors import PathomicsError
from pathomics.learning.learner import Learner
from pathomics.targets.survival import Survival


class RiskModel(Learner):
    """Like `Ensemble`, with one survival member. A higher score is a higher risk.

    The threshold and the probability are for an event by the time `horizon`, by default the median time of the events.
    """

    horizon: float | None = None

    def __init__(
        self,
        members: Sequence[str] = ("cox",),
        *,
        horizon: float | None = None,
        selector: str = "lasso_cox",
        n_selected: int | None = 12,
        clip_sd: float | None = 5.0,
        tune: bool = True,
        sensitivity: float | None = None,
        normaliser: BaseEstimator | None = None,
        folds: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.members = members
        self.horizon = horizon
        self.selector = selector
        self.n_selected = n_selected
        self.clip_sd = clip_sd
        self.tune = tune
        self.sensitivity = sensitivity
        self.normaliser = normaliser
        self.folds = folds
        self.random_state = random_state

    def _target(self, y: ArrayLike) -> Survival:
        target = Survival.checked(y)
        if not target.cases.any():
            raise PathomicsError("No patient has an event, so there is nothing to learn. Check y.")
        return replace(target, horizon=self.horizon or float(np.median(target.times[target.cases == 1])))

    def predict(self, X: ArrayLike) -> NDArray:
        """The risk scores."""
        return self.predict_score(X)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Harrell's C."""
        return Survival.checked(y).discrimination(self.predict(X)).value


class LassoCox(RiskModel):
    """Cox regression on features from the LASSO's path, with its penalty chosen by the held-out C-index.

    Missing values are allowed. `predict` gives the log hazard ratio. Fitting needs the `survival` extra.

    Parameters:
        n_selected: the most features that are kept, or None for all.
        folds, random_state: of the inner validation.

    Example:
        >>> from sksurv.util import Surv
        >>> X, y = patients[["TMB", "age"]], Surv.from_arrays(patients["died"], patients["months"])
        >>> bool(LassoCox().fit(X, y).score(X, y) > 0.6)
        True
    """

    members, selector, clip_sd = ("cox",), "lasso_cox", 5.0

    def __init__(self, n_selected: int | None = 30, *, folds: int = 5, random_state: int | None = 0) -> None:
        self.n_selected, self.folds, self.random_state = n_selected, folds, random_state


class SurvivalForest(RiskModel):
    """A random survival forest of 1,000 trees, on features that are chosen by their minimal depth.

    Missing values are allowed. `predict` gives the cumulative hazard, averaged over the event times.

    Parameters:
        n_selected: the most features that are kept, or None for all.
        folds, random_state: of the inner validation.

    Example:
        >>> from sksurv.util import Surv
        >>> X, y = patients[["TMB", "age"]], Surv.from_arrays(patients["died"], patients["months"])
        >>> SurvivalForest().fit(X, y).selected_features_
        ['TMB']
    """

    members, selector = ("survival_forest",), "minimal_depth"

    def __init__(self, n_selected: int | None = 50, *, folds: int = 5, random_state: int | None = 0) -> None:
        self.n_selected, self.folds, self.random_state = n_selected, folds, random_state
