"""The area under the ROC curve, and thresholds. A higher score means the positive class."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pathomics.stats.intervals import (
    Estimate,
    group_sums,
    paired_test,
    quantile_for,
    score_interval,
    share_with_interval,
)

# How many misplaced patients' worth of trust the model's variance gets, beside the observed one.
_PRIOR_PATIENTS = 12
#: In cross-validation each pair of patients meets twice, once with each on the training side.
OUT_OF_FOLD_VARIANCE = 2.0


def _ranks(values: ArrayLike) -> NDArray:
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") + 1) / 2


def _placements(labels: ArrayLike, scores: ArrayLike) -> tuple[NDArray, NDArray]:
    """For each positive, the share of negatives below it; for each negative, of positives above it. Ties count half."""
    positive, values = np.asarray(labels, bool), np.asarray(scores, float)
    ranks = _ranks(values)
    below = (ranks[positive] - _ranks(values[positive])) / (~positive).sum()
    above = 1 - (ranks[~positive] - _ranks(values[~positive])) / positive.sum()
    return below, above


def _variance(*placements: NDArray) -> float:
    return float(sum(side.var(ddof=1) / len(side) if len(side) > 1 else np.nan for side in placements))


def has_both_classes(labels: ArrayLike) -> bool:
    return len(np.unique(labels)) == 2


def delong(labels: ArrayLike, scores: ArrayLike) -> Estimate:
    """As R's pROC gives it. The interval is too narrow for few patients, a high AUC or groups."""
    if not has_both_classes(labels):
        return Estimate(np.nan)
    placements = _placements(labels, scores)
    return share_with_interval(placements[0].mean(), _variance(*placements))


def delong_test(labels: ArrayLike, scores: ArrayLike, others: ArrayLike) -> tuple[Estimate, float]:
    """For two scores of the same patients."""
    if not has_both_classes(labels):
        return Estimate(np.nan), np.nan
    changes = [one - other for one, other in zip(_placements(labels, scores), _placements(labels, others), strict=True)]
    return paired_test(changes[0].mean(), _variance(*changes))


def _effects(positive: NDArray, sides: tuple[NDArray, ...], groups: NDArray | None) -> NDArray:
    """Each patient's effect on the mean placement. By group, their squares sum to Obuchowski's (1997) variance."""
    effects = np.zeros(len(positive))
    for rows, side in zip((positive, ~positive), sides, strict=True):
        count = len(side) if groups is None else len(np.unique(groups[rows]))
        effects[rows] = (side - side.mean()) / len(side) * np.sqrt(count / max(count - 1, 1))
    return effects


def auc_effects(labels: NDArray, scores: NDArray, groups: NDArray | None) -> NDArray:
    """Each patient's or group's effect on the AUC."""
    return group_sums(_effects(np.asarray(labels, bool), _placements(labels, scores), groups), groups)


def _squared(effects: NDArray, groups: NDArray | None) -> float:
    return float((group_sums(effects, groups) ** 2).sum())


def _design_effect(positive: NDArray, scores: NDArray, groups: NDArray | None) -> float:
    """By how much groups multiply the variance, from ranks within each class, which vary even at an AUC of 1."""
    if groups is None:
        return 1.0
    ranks = [_ranks(scores[rows]) / rows.sum() for rows in (positive, ~positive)]
    effects = _effects(positive, (ranks[0], -ranks[1]), groups)
    apart = _squared(_effects(positive, (ranks[0], -ranks[1]), None), None)
    fewest = min(len(np.unique(groups[rows])) for rows in (positive, ~positive))
    most = max(_squared(rows * 1.0, groups) / rows.sum() for rows in (positive, ~positive))
    # A few groups say little of how alike their members are, so they are taken as partly the same patient.
    return ((_squared(effects, groups) / apart if apart else most) * (fewest - 1) + most) / fewest


def shared_training(beyond_chance: float, variance: float) -> float:
    """By how much cross-validation multiplies a variance: fully near chance, and less as the signal grows."""
    signal = max(beyond_chance, 0) ** 2 / variance if variance > 0 else np.inf
    return 1 + (OUT_OF_FOLD_VARIANCE - 1) / (1 + signal / 50)


def auc(labels: ArrayLike, scores: ArrayLike, groups: NDArray | None = None, *, out_of_fold: bool = False) -> Estimate:
    """With Newcombe's (2006) score interval, whose model variance is scaled towards the observed one."""
    if not has_both_classes(labels):
        return Estimate(np.nan)
    positive, sides = np.asarray(labels, bool), _placements(labels, scores)
    value, pairs, half = float(sides[0].mean()), len(sides[0]) * len(sides[1]), len(positive) / 2

    def modelled(true: float) -> float:
        return true * (1 - true) * (1 + (half - 1) * ((1 - true) / (2 - true) + true / (1 + true))) / pairs

    design = _design_effect(positive, np.asarray(scores, float), groups)
    trust = 4 * value * (1 - value) * min(map(len, sides)) / max(design, 1)
    observed = _squared(_effects(positive, sides, groups), groups) / modelled(value) if trust else 0
    scale = (trust * observed + _PRIOR_PATIENTS * design) / (trust + _PRIOR_PATIENTS)
    scale *= shared_training(value - 0.5, scale * modelled(value)) if out_of_fold else 1
    return score_interval(value, lambda true: scale * modelled(true), quantile_for(groups))


def stratified_auc(labels: ArrayLike, scores: ArrayLike, strata: ArrayLike, groups: NDArray | None = None) -> Estimate:
    """Over the pairs of a positive and a negative that share a stratum."""
    positive, scores, strata = np.asarray(labels, bool), np.asarray(scores), np.asarray(strata)
    effects, pairs, right, lone = np.zeros(len(positive)), 0, 0.0, 0.0
    for inside in (strata == stratum for stratum in np.unique(strata)):
        if has_both_classes(positive[inside]):
            sides = _placements(positive[inside], scores[inside])
            pair_count, within = len(sides[0]) * len(sides[1]), None if groups is None else groups[inside]
            effects[inside] = pair_count * _effects(positive[inside], sides, within)
            pairs, right = pairs + pair_count, right + pair_count * sides[0].mean()
            # A lone patient's placement has no sample variance; under chance it is uniform.
            lone += pair_count**2 * sum(len(side) == 1 for side in sides) / 12
    if not pairs:
        return Estimate(np.nan)
    value, variance = right / pairs, (_squared(effects, groups) + lone) / pairs**2
    # As a proportion of so many trials, which at 0 or 1 are the patients of the smaller class.
    trials = (
        value * (1 - value) / variance if 0 < value < 1 and variance else min(pairs, positive.sum(), (~positive).sum())
    )
    return score_interval(value, lambda true: true * (1 - true) / trials, quantile_for(groups))


def compare_aucs(
    labels: ArrayLike, scores: ArrayLike, others: ArrayLike, groups: NDArray | None = None, *, out_of_fold: bool = False
) -> tuple[Estimate, float]:
    """The difference of two scores' AUCs in the same patients, and its p."""
    if not has_both_classes(labels):
        return Estimate(np.nan), np.nan
    positive = np.asarray(labels, bool)
    changes = tuple(
        one - other for one, other in zip(_placements(labels, scores), _placements(labels, others), strict=True)
    )
    counts = np.array(
        [rows.sum() if groups is None else len(np.unique(groups[rows])) for rows in (positive, ~positive)]
    )
    # Few patients may hold none whom only one score misplaces, so part of one is added, by how much the ranks differ.
    unlike = np.abs(_ranks(scores) - _ranks(others)).mean() / len(positive)
    variance = (
        _squared(_effects(positive, changes, groups), groups)
        + unlike * (1 / (counts * list(map(len, changes)))).sum() / 2
    )
    units = len(positive) if groups is None else len(np.unique(groups))
    return paired_test(changes[0].mean(), variance * (OUT_OF_FOLD_VARIANCE if out_of_fold else 1), max(units - 2, 1))


def choose_threshold(
    labels: ArrayLike, scores: ArrayLike, sensitivity: float | None = None, weights: ArrayLike | None = None
) -> float:
    """Midway between two scores: Youden's (the middle one of several), or the highest that reaches `sensitivity`."""
    positive = np.asarray(labels, bool)
    mass = np.ones(len(positive)) if weights is None else np.asarray(weights, float)
    values, places = np.unique(np.asarray(scores)[mass > 0], return_inverse=True)
    if len(values) == 1:
        return float(values[0])
    negatives_below, positives_below = (
        np.cumsum(np.bincount(places, (mass * side)[mass > 0])) for side in (~positive, positive)
    )
    if sensitivity is None:
        gain = (negatives_below * positives_below[-1] - positives_below * negatives_below[-1])[:-1]
        best = np.flatnonzero(gain == gain.max())
        return float(values[best[len(best) // 2] :][:2].mean())
    enough = np.flatnonzero(1 - positives_below[:-1] / positives_below[-1] >= sensitivity - 1e-12)
    return float(values[enough[-1] :][:2].mean() if len(enough) else values[0])
