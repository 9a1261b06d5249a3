"""A study's learner and folds."""

import numpy as np
from numpy.typing import NDArray

from pathomics.cohort.fold_table import read_folds
from pathomics.learning.folds import NEVER_FITTED, assign_folds
from pathomics.learning.model import learner_for
from pathomics.learning.validation import CrossValidation, check_trainable
from pathomics.omics.counts import CountNormaliser
from pathomics.study.data import StudyData
from pathomics.study.settings import StudySettings
from pathomics.study.sources import EXPRESSION
from pathomics.targets.target import Target

_MOST_INNER_FOLDS = 5


def make_folds(target: Target, data: StudyData, count: int, seed: int) -> NDArray:
    folds, rows = np.full(len(target), NEVER_FITTED), data.training
    folds[rows] = assign_folds(target[rows].strata, data.clinical.groups[rows], count, seed, least_groups=2)
    return folds


def repeated_folds(settings: StudySettings, data: StudyData) -> list[NDArray]:
    """For each repeat, every patient's fold."""
    rows, target, groups = data.training, data.clinical.target, data.clinical.groups
    check_trainable(target[rows], groups[rows], settings.folds)
    if not settings.fold_table:
        return [
            make_folds(target, data, settings.folds, settings.seed + 1_000_003 * repeat)
            for repeat in range(settings.repeats)
        ]
    given = read_folds(settings.fold_table, settings.columns, list(data.features.index[rows]), groups[rows])
    folds = np.full((len(given), len(rows)), NEVER_FITTED)
    folds[:, rows] = given
    return list(folds)


def cross_validation(settings: StudySettings, data: StudyData, folds: NDArray, columns: list[str]) -> CrossValidation:
    """Of the study's learner, on these features."""
    normaliser = None
    if data.tables.raw_counts and (first := data.sources[EXPRESSION][0]) in columns:
        normaliser = CountNormaliser(columns.index(first), settings.top_genes)
    learner = learner_for(
        data.clinical.target,
        **vars(settings.learner),
        bags=data.bags,
        sensitivity=settings.sensitivity,
        normaliser=normaliser,
        folds=min(settings.folds, _MOST_INNER_FOLDS),
        random_state=settings.seed,
    )
    return CrossValidation(learner, data.features[columns], data.clinical.target, data.clinical.groups, folds)
