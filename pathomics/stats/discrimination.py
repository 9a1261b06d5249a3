"""How well a score orders an outcome: labels of 0 and 1, or survival as the two columns time and event."""

import numpy as np
from numpy.typing import NDArray

from pathomics.stats.roc import Estimate, auc, compare_aucs, paired_test
from pathomics.stats.survival import concordance, concordance_with_influence


def classes_of(outcome: NDArray) -> NDArray[np.int64]:
    """The label, or whether there was an event."""
    return (outcome if outcome.ndim == 1 else outcome[:, 1]).astype(np.int64)


def strata_of(outcome: NDArray) -> NDArray[np.int64]:
    """What folds are stratified by: the label, or an event in the earlier half. There may be no censoring to go by."""
    classes = classes_of(outcome)
    if outcome.ndim == 1 or not classes.any():
        return classes
    return classes * (outcome[:, 0] <= np.median(outcome[classes == 1, 0]))


def discrimination(outcome: NDArray, scores: NDArray) -> Estimate:
    """The AUC, or Harrell's C, over the patients who have a score."""
    outcome, scores = outcome[~np.isnan(scores)], scores[~np.isnan(scores)]
    return auc(outcome, scores) if outcome.ndim == 1 else concordance(outcome[:, 0], outcome[:, 1], scores)


def compare_scores(outcome: NDArray, scores: NDArray, others: NDArray) -> tuple[Estimate, float]:
    """The paired difference in `discrimination`, and its p."""
    if outcome.ndim == 1:
        return compare_aucs(outcome, scores, others)
    (one, effects), (other, other_effects) = (
        concordance_with_influence(outcome[:, 0], outcome[:, 1], values) for values in (scores, others)
    )
    return paired_test(one - other, ((effects - other_effects) ** 2).sum())
