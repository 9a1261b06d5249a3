"""From scores to probabilities, and how good those are."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

from pathomics.stats.classes import proportion
from pathomics.stats.intervals import Estimate, among, quantile_for, score_interval, variance_from
from pathomics.stats.odds import logistic_term

# A score that ranks no better than chance gets an almost flat curve, never a falling one.
LEAST_SLOPE = 1e-3


def fit_platt(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike = 1.0) -> tuple[float, float]:
    """Slope and intercept of a rising logistic curve. Platt's soft targets keep them finite when classes separate."""
    positive, values = np.asarray(labels, bool), np.asarray(scores, float)
    targets = np.where(positive, (positive.sum() + 1) / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    design, mass = np.column_stack([values, np.ones(len(values))]), np.asarray(weights, float)

    def loss(line: NDArray) -> tuple[float, NDArray]:
        logits = design @ line
        value = (mass * (np.logaddexp(0, logits) - targets * logits)).sum()
        return value, design.T @ (mass * (special.expit(logits) - targets))

    bounds = [(LEAST_SLOPE, None), (None, None)]
    slope, intercept = optimize.minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return float(slope), float(intercept)


def brier(labels: ArrayLike, probabilities: ArrayLike, groups: NDArray | None = None) -> Estimate:
    chances = np.asarray(probabilities, float)
    errors = (chances - np.asarray(labels, float)) ** 2
    value, count = float(errors.mean()), len(errors)
    if not (variance := variance_from((errors - value) / count, groups)) > 0:
        return Estimate(value)
    # A small cohort may lack the rare confident mistakes that its own probabilities expect.
    expected = (chances * (1 - chances) * (1 - 2 * chances) ** 2).mean() / count
    scale = max(variance, expected * max(variance * count / errors.var(ddof=1), 1)) / (value * (1 - value))
    return score_interval(value, lambda true: scale * true * (1 - true), quantile_for(groups))


def calibration_line(labels: NDArray, probabilities: NDArray, groups: NDArray | None = None) -> dict[str, Estimate]:
    """The slope of the outcome on the log-odds, ideally 1; and the intercept at a slope of 1, ideally 0."""
    logits = special.logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
    slope, _ = logistic_term(labels, logits, groups)
    intercept, _ = logistic_term(labels, None, groups, offset=logits)
    return {"calibration_slope": slope, "calibration_intercept": intercept}


def calibration_curve(labels: NDArray, probabilities: NDArray, groups: NDArray | None = None) -> pd.DataFrame:
    """Observed against predicted, in 3 to 10 bins of about equal size. Equal probabilities share a bin."""
    edges = np.quantile(probabilities, np.linspace(0, 1, min(max(len(labels) // 30, 3), 10) + 1)[1:-1])
    bins = np.searchsorted(edges, probabilities)
    rows = [
        (inside.sum(), probabilities[inside].mean(), *proportion(labels[inside], among(groups, inside)))
        for inside in (bins == number for number in np.unique(bins))
    ]
    return pd.DataFrame(rows, columns=["patients", "predicted", "observed", "low", "high"])


def decision_curve(labels: NDArray, probabilities: NDArray) -> pd.DataFrame:
    """Vickers' net benefit of treating by the probability, and of treating everyone."""
    thresholds = np.arange(1, 100) / 100
    gains = labels - (1 - labels) * (thresholds / (1 - thresholds))[:, None]
    treated = probabilities >= thresholds[:, None]
    return pd.DataFrame(
        {"threshold": thresholds, "net_benefit": (gains * treated).mean(axis=1), "treat_all": gains.mean(axis=1)}
    )
