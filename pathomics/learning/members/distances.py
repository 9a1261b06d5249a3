"""Members that go by the distances between patients."""

from functools import partial

from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.svm import SVC, SVR

from pathomics.learning.forms import RadialKernel
from pathomics.learning.members import Fit, Member
from pathomics.learning.neighbours import Neighbours
from pathomics.targets.tasks import LABELS


def _knn(patients: int, seed: int) -> list[Fit]:
    return [partial(Neighbours.fit, k) for k in (5, 3, 9, 15, 25, 41, 65) if k == 5 or k <= patients / 3]


def _fit_svm(machine: SVC | SVR, values: NDArray, outcome: NDArray) -> RadialKernel:
    gamma = float(1 / (values.shape[1] * values.var()) if values.var() else 1)
    fitted = clone(machine).set_params(gamma=gamma).fit(values, outcome)
    return RadialKernel(fitted.support_vectors_, fitted.dual_coef_[0], gamma, float(fitted.intercept_[0]))


def _svm(patients: int, seed: int) -> list[Fit]:
    # Without balanced classes, the margin of a rare one hardly ranks.
    return [partial(_fit_svm, SVC(C=strength, class_weight="balanced")) for strength in (1, 0.2, 5)]


def _svr(patients: int, seed: int) -> list[Fit]:
    return [partial(_fit_svm, SVR(C=strength)) for strength in (1, 0.2, 5)]


KNN = Member("knn", "k nearest neighbours", _knn, LABELS, votes=True)
SVM = Member(
    "svm",
    "a support vector machine with a radial kernel",
    _svm,
    most_features=50,
    otherwise=Member("svm", "support vector regression with a radial kernel", _svr, LABELS),
)
