"""The models that a learner can consist of. Each module here defines one or more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from pathomics.core.registry import Registry
from pathomics.learning.forms import Form
from pathomics.targets.target import Target
from pathomics.targets.tasks import CLASSES

#: From prepared features and one of a target's `outcomes` to a fitted model.
Fit = Callable[[NDArray, NDArray], Form]


@dataclass(frozen=True)
class Member:
    """`candidates` gives, for a number of patients and a seed, the fits that tuning chooses among, the default first.

    A member that `votes` scores on the scale of the labels, so it can be averaged with others. `description` goes into
    a report's methods. Beyond `most_features`, its SHAP values would take too long. `otherwise` has its name, and
    takes its place for other `targets`.
    """

    name: str
    description: str
    candidates: Callable[[int, int], list[Fit]]
    targets: tuple[type[Target], ...] = CLASSES
    votes: bool = False
    most_features: int | None = None
    otherwise: "Member | None" = None

    def suits(self, target: type[Target]) -> bool:
        return target in self.for_target(target).targets

    def for_target(self, target: type[Target]) -> "Member":
        return self.otherwise if self.otherwise and target not in self.targets else self

    @property
    def is_tuned(self) -> bool:
        return len(self.candidates(100, 0)) > 1


def fits(form_of: Callable[[Any], Form], *estimators: BaseEstimator) -> list[Fit]:
    """For scikit-learn's estimators, with what turns a fitted one into its form."""

    def fit(estimator: BaseEstimator, values: NDArray, outcome: NDArray) -> Form:
        return form_of(clone(estimator).fit(values, outcome))

    return [partial(fit, estimator) for estimator in estimators]


MEMBERS = Registry[Member](__name__, Member, "learners")
