"""How well a score orders an outcome: labels of 0 and 1, or survival as the two columns time and event."""

import numpy as np
from numpy.typing import NDArray

from pathomics.stats.intervals import Estimate, among, group_sums, paired_test, share_with_interval
from pathomics.stats.roc import OUT_OF_FOLD_VARIANCE, auc, compare_aucs, shared_training
from pathomics.stats.survival import concordance_with_influence


def classes_of(outcome: NDArray) -> NDArray[np.int64]:
    """The label, or whether there was an event."""
    return (outcome if outcome.ndim == 1 else outcome[:, 1]).astype(np.int64)


def strata_of(outcome: NDArray) -> NDArray[np.int64]:
    """What folds are stratified by: the label, or an event in the earlier half. There may be no censoring to go by."""
    classes = classes_of(outcome)
    if outcome.ndim == 1 or not classes.any():
        return classes
    return classes * (outcome[:, 0] <= np.median(outcome[classes == 1, 0]))


def discrimination(
    outcome: NDArray, scores: NDArray, groups: NDArray | None = None, *, out_of_fold: bool = False
) -> Estimate:
    """The AUC, or Harrell's C, over the patients who have a score."""
    known = ~np.isnan(scores)
    outcome, scores, groups = outcome[known], scores[known], among(groups, known)
    if outcome.ndim == 1:
        return auc(outcome, scores, groups, out_of_fold=out_of_fold)
    value, effects = concordance_with_influence(outcome[:, 0], outcome[:, 1], scores)
    variance = (group_sums(effects, groups) ** 2).sum()
    return share_with_interval(value, variance * (shared_training(value, variance) if out_of_fold else 1))


def compare_scores(
    outcome: NDArray, scores: NDArray, others: NDArray, groups: NDArray | None = None, *, out_of_fold: bool = False
) -> tuple[Estimate, float]:
    """The paired difference in `discrimination`, and its p."""
    if outcome.ndim == 1:
        return compare_aucs(outcome, scores, others, groups, out_of_fold=out_of_fold)
    (one, effects), (other, other_effects) = (
        concordance_with_influence(outcome[:, 0], outcome[:, 1], values) for values in (scores, others)
    )
    variance = (group_sums(effects - other_effects, groups) ** 2).sum()
    return paired_test(one - other, variance * (OUT_OF_FOLD_VARIANCE if out_of_fold else 1))
