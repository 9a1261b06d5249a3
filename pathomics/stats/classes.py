"""How well predicted classes agree with the labels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from pathomics.stats.roc import Estimate


def proportion(hits: int, trials: int) -> Estimate:
    """With Wilson's interval."""
    if not trials:
        return Estimate(np.nan)
    return Estimate(hits / trials, *map(float, stats.binomtest(hits, trials).proportion_ci(method="wilson")))


def confusion(labels: ArrayLike, predicted: ArrayLike) -> NDArray[np.int64]:
    """Counts, with a row for each true class."""
    return np.bincount(2 * np.asarray(labels, int) + np.asarray(predicted, int), minlength=4).reshape(2, 2)


def class_metrics(labels: ArrayLike, predicted: ArrayLike) -> dict[str, Estimate]:
    tn, fp, fn, tp = confusion(labels, predicted).ravel().tolist()
    # F1 is 2J / (1 + J) of the proportion J, so J's interval carries over.
    overlap = proportion(tp, tp + fp + fn)
    return {
        "sensitivity": proportion(tp, tp + fn),
        "specificity": proportion(tn, tn + fp),
        "ppv": proportion(tp, tp + fp),
        "npv": proportion(tn, tn + fn),
        "accuracy": proportion(tp + tn, tp + tn + fp + fn),
        "f1": Estimate(*(2 * value / (1 + value) for value in overlap)),
    }
