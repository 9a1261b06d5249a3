"""From scores to probabilities."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

# A score that ranks no better than chance gets an almost flat curve, never a falling one.
_LEAST_SLOPE = 1e-3


def fit_platt(labels: ArrayLike, scores: ArrayLike) -> tuple[float, float]:
    """Slope and intercept of a rising logistic curve. Platt's soft targets keep them finite when classes separate."""
    positive, values = np.asarray(labels, bool), np.asarray(scores, float)
    targets = np.where(positive, (positive.sum() + 1) / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    design = np.column_stack([values, np.ones(len(values))])

    def loss(line: NDArray) -> tuple[float, NDArray]:
        logits = design @ line
        return (np.logaddexp(0, logits) - targets * logits).sum(), design.T @ (special.expit(logits) - targets)

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    slope, intercept = optimize.minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return float(slope), float(intercept)
