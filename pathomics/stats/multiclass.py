"""Agreement and discrimination among several classes. Labels count from 0, and scores have a column a class."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from pathomics.stats.calibration import LEAST_SLOPE
from pathomics.stats.classes import proportion
from pathomics.stats.intervals import (
    Z_95,
    Estimate,
    among,
    group_sums,
    jackknife,
    jackknife_interval,
    mean_of,
    paired_test,
)
from pathomics.stats.roc import auc, auc_effects, compare_aucs, stratified_auc


def _against_the_rest(labels: NDArray, scores: NDArray) -> list[tuple[NDArray, NDArray]]:
    """For each class that the patients have, if they have several."""
    present = np.unique(labels).astype(int)
    return [(labels == label, scores[:, label]) for label in present if len(present) > 1]


def _macro(estimates: list[Estimate], effects: list[NDArray]) -> Estimate:
    defined = [place for place, estimate in enumerate(estimates) if not np.isnan(estimate.value)]
    if not defined:
        return Estimate(np.nan)
    return mean_of([estimates[place] for place in defined], np.column_stack(effects)[:, defined])


def macro_auc(labels: NDArray, scores: NDArray, groups: NDArray | None, *, out_of_fold: bool = False) -> Estimate:
    """The mean of each class's AUC against the rest."""
    pairs = _against_the_rest(labels, scores)
    each = [auc(*pair, groups, out_of_fold=out_of_fold) for pair in pairs]
    return _macro(each, [auc_effects(*pair, groups) for pair in pairs])


def stratified_macro_auc(labels: NDArray, scores: NDArray, strata: NDArray, groups: NDArray | None) -> Estimate:
    pairs = _against_the_rest(labels, scores)
    each = [stratified_auc(*pair, strata, groups) for pair in pairs]
    return _macro(each, [auc_effects(*pair, groups) for pair in pairs])


def compare_macro_aucs(
    labels: NDArray, scores: NDArray, others: NDArray, groups: NDArray | None, *, out_of_fold: bool = False
) -> tuple[Estimate, float]:
    pairs = list(zip(_against_the_rest(labels, scores), _against_the_rest(labels, others), strict=True))
    difference = _macro(
        [compare_aucs(*one, other[1], groups, out_of_fold=out_of_fold)[0] for one, other in pairs],
        [auc_effects(*one, groups) - auc_effects(*other, groups) for one, other in pairs],
    )
    return paired_test(difference.value, ((difference.high - difference.value) / Z_95) ** 2)


def _macro_f1(means: NDArray) -> NDArray:
    true, called, right = np.split(means, 3)
    return np.nansum(2 * right / (true + called), axis=0) / (true + called > 0).sum(axis=0)


def _kappa(means: NDArray) -> NDArray:
    true, called, right = np.split(means, 3)
    expected = (true * called).sum(axis=0)
    return (right.sum(axis=0) - expected) / (1 - expected)


def agreement(labels: NDArray, predicted: NDArray, groups: NDArray | None) -> dict[str, Estimate]:
    right, classes = labels == predicted, np.union1d(labels, predicted)
    members = [labels == label for label in np.unique(labels)]
    recalls = [proportion(right[rows], among(groups, rows)) for rows in members]
    effects = group_sums(np.column_stack([rows * (right - right[rows].mean()) for rows in members]), groups)
    columns = [side[:, None] == classes for side in (labels, predicted, np.where(right, labels, -1))]
    return {
        "accuracy": proportion(right, groups),
        "balanced_accuracy": mean_of(recalls, effects),
        "macro_f1": jackknife_interval(jackknife(columns, _macro_f1, groups), lambda values: values.clip(0, 1)),
        "kappa": jackknife_interval(jackknife(columns, _kappa, groups), lambda values: values.clip(-1, 1)),
    }


def probability_errors(labels: NDArray, probabilities: NDArray, groups: NDArray | None) -> dict[str, Estimate]:
    """The Brier score is summed over the classes, so it runs from 0 to 2."""
    true = labels[:, None] == np.arange(probabilities.shape[1])
    errors = {
        "brier": ((probabilities - true) ** 2).sum(axis=1),
        "log_loss": -np.log(np.maximum(probabilities[true], np.finfo(float).eps)),
    }
    return {
        name: jackknife_interval(jackknife([each], lambda means: np.log(means[0]), groups), np.exp)
        for name, each in errors.items()
    }


def fit_softmax(labels: NDArray, scores: NDArray) -> tuple[float, NDArray]:
    """One rising slope, and an intercept a class. Soft targets, like Platt's, keep them finite."""
    true = labels[:, None] == np.arange(count := scores.shape[1])
    targets = (true * (sizes := true @ true.sum(axis=0))[:, None] + 2 / count) / (sizes[:, None] + 2)

    def loss(line: NDArray) -> tuple[float, NDArray]:
        logs = special.log_softmax(line[0] * scores + line[1:], axis=1)
        errors = np.exp(logs) - targets
        return -(targets * logs).sum(), np.append((errors * scores).sum(), errors.sum(axis=0))

    bounds = [(LEAST_SLOPE, None), *[(None, None)] * count]
    line = optimize.minimize(loss, np.eye(count + 1)[0], jac=True, bounds=bounds, tol=1e-12).x
    return float(line[0]), line[1:]
