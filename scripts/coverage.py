"""How often the stated 95% intervals hold the truth, by simulation.

python -m scripts.coverage [DRAWS]
"""

import itertools
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special, stats

from pathomics.stats import multiclass, regression
from pathomics.stats.calibration import brier, calibration_line
from pathomics.stats.classes import class_metrics
from pathomics.stats.intervals import Estimate
from pathomics.stats.roc import auc, compare_aucs, delong, delong_test

PREVALENCE, GROUP_SIZE, LIKENESS = 0.35, 3, 0.6


def _noise(rng: np.random.Generator, groups: NDArray | None, shape: tuple[int, ...]) -> NDArray:
    """Standard normal, with a correlation of `LIKENESS` within a group."""
    own = rng.standard_normal(shape)
    return (
        own if groups is None else np.sqrt(LIKENESS) * rng.standard_normal(shape)[groups] + np.sqrt(1 - LIKENESS) * own
    )


def _cohort(rng: np.random.Generator, patients: int, grouped: bool) -> tuple[NDArray, NDArray | None]:
    """Groups vary in size, and mostly share their label. Each class is in two or more."""
    while True:
        groups = np.cumsum(np.append(0, rng.random(patients - 1) < 1 / GROUP_SIZE)) if grouped else None
        labels = _noise(rng, groups, (patients,)) > stats.norm.isf(PREVALENCE)
        units = np.arange(patients) if groups is None else groups
        if min(len(set(units[side])) for side in (labels, ~labels)) > 1:
            return labels.astype(int), groups


def _summary(found: dict[str, list[tuple[Estimate, float]]]) -> list[dict]:
    """`width` is the mean width, over that of the central 95% of the errors."""
    rows = []
    for name, pairs in found.items():
        value, low, high, truth = np.array(
            [(*estimate, truth) for estimate, truth in pairs if not np.isnan(estimate.low)]
        ).T
        needed = np.diff(np.quantile(value - truth, [0.025, 0.975]))[0]
        rows.append(
            {
                "interval": name,
                "coverage": np.mean((low <= truth) & (truth <= high)),
                "width": np.mean(high - low) / needed,
            }
        )
    return rows


def validation_cohorts(patients: int, true_auc: float, grouped: bool, draws: int) -> list[dict]:
    """A frozen score, and a correlated rival whose AUC is 0.05 lower."""
    rng, found = np.random.default_rng([patients, round(100 * true_auc), grouped]), defaultdict(list)
    shift, other_shift = np.sqrt(2) * stats.norm.ppf([true_auc, true_auc - 0.05])

    def probability(scores: NDArray) -> NDArray:
        return special.expit(shift * (scores - shift / 2) + special.logit(PREVALENCE))

    grid = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    true_brier = PREVALENCE * np.mean((1 - probability(grid + shift)) ** 2) + (1 - PREVALENCE) * np.mean(
        probability(grid) ** 2
    )
    for _ in range(draws):
        labels, groups = _cohort(rng, patients, grouped)
        noise = _noise(rng, groups, (2, patients)[::-1]).T
        scores, others = shift * labels + noise[0], other_shift * labels + 0.7 * noise[0] + np.sqrt(0.51) * noise[1]
        found["AUC"].append((auc(labels, scores, groups), true_auc))
        found["AUC, DeLong"].append((delong(labels, scores), true_auc))
        found["difference"].append((compare_aucs(labels, scores, others, groups)[0], 0.05))
        found["difference, DeLong"].append((delong_test(labels, scores, others)[0], 0.05))
        metrics = class_metrics(labels, scores > shift / 2, groups)
        for name in ("sensitivity", "specificity", "accuracy"):
            found[name].append((metrics[name], stats.norm.cdf(shift / 2)))
        found["Brier score"].append((brier(labels, probability(scores), groups), true_brier))
        line = calibration_line(labels, probability(scores), groups)
        for (name, estimate), truth in zip(line.items(), (1, 0), strict=True):
            found[name.replace("_", " ")].append((estimate, truth))
    return _summary(found)


def _fitted(values: NDArray, labels: NDArray, kept: int) -> NDArray:
    """Weights: the differences of the class means, for the features in which they are largest."""
    differences = values[labels == 1].mean(axis=0) - values[labels == 0].mean(axis=0)
    return differences * (np.abs(differences) >= np.sort(np.abs(differences))[-kept])


def out_of_fold(patients: int, best_auc: float, grouped: bool, draws: int) -> list[dict]:
    """12 selected features against all 200. The truth is the mean AUC of the folds' models in new patients."""
    rng, found = np.random.default_rng([patients, round(100 * best_auc), grouped, 1]), defaultdict(list)
    signal = (np.arange(200) < 5) * np.sqrt(2 / 5) * stats.norm.ppf(best_auc)
    while len(found["out-of-fold AUC"]) < draws:
        labels, groups = _cohort(rng, patients, grouped)
        units = np.arange(patients) if groups is None else groups
        if min(len(set(units[labels == side])) for side in (0, 1)) < 5:
            continue
        values = labels[:, None] * signal + _noise(rng, groups, (patients, 200))
        shares = np.bincount(units, labels) / np.bincount(units)
        folds = np.argsort(np.argsort(shares + rng.random(len(shares)) / 1e6))[units] % 5  # dealt out by label
        scores, truths = np.zeros((2, patients)), np.zeros(2)
        for held, (model, kept) in itertools.product(
            (folds == fold for fold in np.unique(folds)), enumerate((12, 200))
        ):
            weights = _fitted(values[~held], labels[~held], kept)
            weights /= np.linalg.norm(weights)
            scores[model, held] = (values[held] - values[~held].mean(axis=0)) @ weights
            truths[model] += held.mean() * stats.norm.cdf(weights @ signal / np.sqrt(2))
        found["out-of-fold AUC"].append((auc(labels, scores[0], groups, out_of_fold=True), truths[0]))
        found["out-of-fold AUC, DeLong"].append((delong(labels, scores[0]), truths[0]))
        found["out-of-fold difference"].append(
            (compare_aucs(labels, *scores, groups, out_of_fold=True)[0], -np.diff(truths)[0])
        )
        found["out-of-fold difference, DeLong"].append((delong_test(labels, *scores)[0], -np.diff(truths)[0]))
    return _summary(found)


def _of_classes(rng: np.random.Generator, groups: NDArray | None, patients: int, signal: float) -> dict[str, Estimate]:
    """Four classes, the smallest with 15% of the patients."""
    labels = np.digitize(_noise(rng, groups, (patients,)), stats.norm.ppf([0.15, 0.35, 0.6]))
    noise, other_noise = (_noise(rng, groups, (patients, 4)) for _ in range(2))
    shifts = np.sqrt(2) * stats.norm.ppf(signal) * np.eye(4)[labels]
    scores, others = shifts + noise, 0.8 * shifts + 0.7 * noise + np.sqrt(0.51) * other_noise
    return {
        "macro AUC": multiclass.macro_auc(labels, scores, groups),
        "difference of macro AUCs": multiclass.compare_macro_aucs(labels, scores, others, groups)[0],
        **multiclass.agreement(labels, scores.argmax(axis=1), groups),
        **multiclass.probability_errors(labels, special.softmax(scores, axis=1), groups),
    }


def _of_numbers(rng: np.random.Generator, groups: NDArray | None, patients: int, signal: float) -> dict[str, Estimate]:
    scores, errors, noise = _noise(rng, groups, (patients, 3)).T
    observed = scores + errors * np.sqrt(1 / (2 * signal - 1) ** 2 - 1)
    return {
        "Pearson": regression.pearson(observed, scores, groups),
        "Spearman": regression.spearman(observed, scores, groups),
        "difference of correlations": regression.compare_correlations(observed, scores, scores + noise / 2, groups)[0],
        **regression.errors(observed, scores, groups),
    }


def other_tasks(patients: int, signal: float, grouped: bool, draws: int) -> list[dict]:
    """Frozen scores for several classes and for numbers. The truth is the value in 200,000 patients."""
    rng, found = np.random.default_rng([patients, round(100 * signal), grouped, 2]), defaultdict(list)
    for simulate in (_of_classes, _of_numbers):
        truths = simulate(rng, None, 200_000, signal)
        for _ in range(draws // 2):
            for name, estimate in simulate(rng, _cohort(rng, patients, grouped)[1], patients, signal).items():
                found[f"other tasks: {name}"].append((estimate, truths[name].value))
    return _summary(found)


def coverage(draws: int) -> pd.DataFrame:
    cases = [(validation_cohorts, *case) for case in itertools.product((20, 50, 300), (0.6, 0.8, 0.95), (False, True))]
    cases += [(out_of_fold, *case) for case in itertools.product((60, 300), (0.5, 0.8, 0.95), (False, True))]
    cases += [(other_tasks, *case) for case in itertools.product((60, 300), (0.6, 0.9), (False, True))]
    return pd.DataFrame(
        {"patients": patients, "auc": true_auc, "grouped": grouped} | row
        for simulate, patients, true_auc, grouped in cases
        for row in simulate(patients, true_auc, grouped, draws)
    )


def summarised(table: pd.DataFrame) -> pd.DataFrame:
    return (
        table.groupby(["interval", "grouped"], sort=False)
        .agg({"coverage": ["min", "median"], "width": ["median", "max"]})
        .sort_index()
    )


if __name__ == "__main__":
    print(summarised(coverage(int(sys.argv[1]) if sys.argv[1:] else 2000)).round(3))
