"""Linear members. The logistic ones score in log-odds."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from pathomics.learning.forms import Linear
from pathomics.learning.members import Fit, Member, fits
from pathomics.targets.tasks import LABELS

_PENALTIES = np.logspace(-1, 6, 15)


def _penalised(c: float, **options: Any) -> LogisticRegression:
    """scikit-learn 1.10 replaces C with its inverse, and scikit-survival needs an earlier one."""
    model = LogisticRegression(**options)
    return model.set_params(alpha=1 / c) if hasattr(model, "alpha") else model.set_params(C=c)


def _through_components(fitted: Pipeline) -> Linear:
    coefficients = fitted[0].components_.T @ fitted[1].coef_.ravel()
    return Linear(coefficients, float(fitted[1].intercept_[0] - fitted[0].mean_ @ coefficients))


def _lasso(patients: int, seed: int) -> list[Fit]:
    return fits(Linear.of, *(Lasso(alpha, max_iter=20_000) for alpha in (0.01, 0.1, 0.05, 0.025, 0.003)))


def _logistic(patients: int, seed: int) -> list[Fit]:
    return fits(Linear.of, *(_penalised(strength, max_iter=1000) for strength in (1, 0.1, 0.01)))


def _fit_ridge(values: NDArray, labels: NDArray) -> Linear:
    """scikit-learn's RidgeCV, with every penalty's leave-one-out errors from one small eigendecomposition."""
    means, outcomes = values.mean(axis=0), labels - labels.mean()
    centred = values - means
    is_tall = len(values) > len(means)
    variances, axes = np.linalg.eigh(centred.T @ centred if is_tall else centred @ centred.T)
    components = centred @ axes if is_tall else axes * np.sqrt(np.maximum(variances, 0))
    shrinking = 1 / (np.maximum(variances, 0)[:, None] + _PENALTIES)
    residuals = outcomes[:, None] - components @ (shrinking * (outcomes @ components)[:, None])
    leverages = components**2 @ shrinking + 1 / len(values)
    best = np.argmin(((residuals / (1 - leverages)) ** 2).sum(axis=0))
    coefficients = centred.T @ residuals[:, best] / _PENALTIES[best]
    return Linear(coefficients, float(labels.mean() - means @ coefficients))


def _ridge(patients: int, seed: int) -> list[Fit]:
    return [_fit_ridge]


def _elastic_net(patients: int, seed: int) -> list[Fit]:
    net = partial(_penalised, l1_ratio=0.5, solver="saga", max_iter=500, tol=1e-3, random_state=seed)
    return fits(Linear.of, *(net(strength) for strength in (1, 0.3, 3)))


def _linear_net(patients: int, seed: int) -> list[Fit]:
    return fits(Linear.of, *(ElasticNet(alpha, max_iter=20_000) for alpha in (0.02, 0.2, 0.1, 0.05, 0.006)))


def _pca(patients: int, seed: int) -> list[Fit]:
    return fits(_through_components, make_pipeline(PCA(0.99, svd_solver="full"), LogisticRegression(max_iter=1000)))


LASSO = Member("lasso", "a LASSO", _lasso, LABELS, votes=True)
LOGISTIC = Member("logistic", "L2-penalised logistic regression", _logistic)
RIDGE = Member("ridge", "ridge regression with its penalty chosen by leave-one-out error", _ridge, LABELS)
ELASTIC_NET = Member(
    "elastic_net",
    "elastic-net logistic regression",
    _elastic_net,
    otherwise=Member("elastic_net", "an elastic net", _linear_net, LABELS),
)
COMPONENTS = Member("pca", "logistic regression on principal components", _pca)
