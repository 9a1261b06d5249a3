"""How well predicted classes agree with the labels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from pathomics.stats.intervals import Z_95, Estimate, among, group_sums, score_interval, variance_from


def proportion(hits: ArrayLike, groups: NDArray | None = None) -> Estimate:
    """The share of true values, with Wilson's interval. Groups count for as many patients as their variance allows."""
    values = np.asarray(hits, float)
    if not len(values):
        return Estimate(np.nan)
    share, trials = float(values.mean()), float(len(values))
    if groups is not None:
        sizes, spread = group_sums(np.ones(len(values)), groups), share * (1 - share)
        most = sizes @ sizes / trials
        seen = variance_from((values - share) / trials, groups) * trials / spread if spread and len(sizes) > 1 else most
        # With few groups or few exceptions, members are taken as partly the same patient.
        trust = 4 * spread * (len(sizes) - 1)
        trials /= max((trust * seen + most) / (trust + 1), 1)
    _, low, high = score_interval(share, lambda true: true * (1 - true) / trials, Z_95)
    # Wilson's limit is too near for a few exceptions, so there it is Poisson's (Brown, Cai and DasGupta 2001).
    low, high = (
        min(limit, special.gammaincinv(part * trials, 0.05) / trials) if 0 < part * trials < 3.5 else limit
        for part, limit in ((share, low), (1 - share, 1 - high))
    )
    return Estimate(share, float(low), float(1 - high))


def confusion(labels: ArrayLike, predicted: ArrayLike) -> NDArray[np.int64]:
    """Counts, with a row for each true class."""
    return np.bincount(2 * np.asarray(labels, int) + np.asarray(predicted, int), minlength=4).reshape(2, 2)


def class_metrics(labels: ArrayLike, predicted: ArrayLike, groups: NDArray | None = None) -> dict[str, Estimate]:
    true, called = np.asarray(labels, bool), np.asarray(predicted, bool)
    wholes = {"sensitivity": true, "specificity": ~true, "ppv": called, "npv": ~called, "accuracy": true | ~true}
    metrics = {
        name: proportion((true == called)[rows], among(groups, rows))
        for name, rows in (wholes | {"f1": true | called}).items()
    }
    # F1 is 2J / (1 + J) of the proportion J, so J's interval carries over.
    return metrics | {"f1": Estimate(*(2 * value / (1 + value) for value in metrics["f1"]))}
