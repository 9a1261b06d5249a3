"""Members for a survival target."""

from functools import partial

from numpy.typing import NDArray

from pathomics.learning.forms import Linear
from pathomics.learning.lasso_cox import cox_path
from pathomics.learning.members import Fit, Member
from pathomics.learning.survival_forest import grow_forest
from pathomics.targets.survival import Survival


def _fit_cox(penalty: float, values: NDArray, outcome: NDArray) -> Linear:
    """`penalty` is a share of the smallest that leaves no coefficient. The score is the log hazard ratio."""
    return Linear(cox_path(values, outcome, penalty, 10)[:, -1])


def _cox(patients: int, seed: int) -> list[Fit]:
    return [partial(_fit_cox, penalty) for penalty in (0.3, 0.8, 0.6, 0.45, 0.15, 0.05)]


def _forest(patients: int, seed: int) -> list[Fit]:
    return [partial(grow_forest, seed=seed)]


COX = Member("cox", "Cox regression with the LASSO's penalty", _cox, (Survival,))
SURVIVAL_FOREST = Member(
    "survival_forest", "a random survival forest of 1,000 trees with log-rank splits", _forest, (Survival,)
)
