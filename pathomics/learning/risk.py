"""The learner for a survival target."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from pathomics.core.errors import PathomicsError
from pathomics.learning.lasso_cox import LassoCox
from pathomics.learning.learner import Calibration, Learner
from pathomics.learning.members import Candidates
from pathomics.learning.survival_forest import SurvivalForest
from pathomics.stats.calibration import fit_platt
from pathomics.stats.discrimination import discrimination
from pathomics.stats.roc import choose_threshold
from pathomics.stats.survival import status_at

_MEMBERS: dict[str, Candidates] = {
    "cox": lambda patients, seed: [LassoCox(penalty) for penalty in (0.3, 0.8, 0.6, 0.45, 0.15, 0.05)],
    "survival_forest": lambda patients, seed: [SurvivalForest(random_state=seed)],
}


class RiskModel(Learner):
    """Like `Ensemble`, for `y` with the columns time and event, and one member: "cox" or "survival_forest".

    A higher score is a higher risk. The threshold and the probability are for an event by the time `horizon`.
    """

    MEMBERS = _MEMBERS

    def __init__(
        self,
        members: Sequence[str] = ("cox",),
        *,
        horizon: float = 12.0,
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

    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:  # noqa: N803
        return validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan"), np.asarray(y, float)

    def _loss(self, member: BaseEstimator, scores: NDArray, outcome: NDArray) -> float:
        return -discrimination(outcome, scores).value

    def _fit_members(self, chosen: dict[str, BaseEstimator], values: NDArray, outcome: NDArray) -> None:
        self.members_ = {name: member.fit(values, outcome) for name, member in chosen.items()}

    @property
    def fitted_members(self) -> dict[str, BaseEstimator]:
        return self.members_

    def calibration_for(self, held_out_scores: ArrayLike, outcome: NDArray) -> Calibration:
        cases, weights = status_at(outcome[:, 0], outcome[:, 1], self.horizon)
        if not cases.any() or not (outcome[:, 0] > self.horizon).any():
            raise PathomicsError(
                f"horizon={self.horizon:g} needs training patients with an event by then and others followed for "
                f"longer, but their times run from {outcome[:, 0].min():g} to {outcome[:, 0].max():g}. Give it in "
                "their unit."
            )
        threshold = choose_threshold(cases, held_out_scores, self.sensitivity, weights)
        return Calibration(threshold, *fit_platt(cases, held_out_scores, weights))
