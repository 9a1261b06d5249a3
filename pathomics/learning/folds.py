"""Folds that keep groups whole and leave each class in every training part."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, train_test_split

from pathomics.core.errors import PathomicsError
from pathomics.stats.intervals import group_sums

#: The fold of a validation cohort's patients.
NEVER_FITTED = -1
_ATTEMPTS = 20


def groups_by_class(labels: NDArray, groups: NDArray, classes: int) -> list[int]:
    return [len(np.unique(groups[labels == label])) for label in range(classes)]


def assign_folds(
    labels: NDArray, groups: NDArray, count: int, seed: int, *, least_groups: int = 1
) -> NDArray[np.int64]:
    """Each row's fold, such that the other folds always hold `least_groups` groups of each class."""
    for attempt in range(_ATTEMPTS):
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=(seed + 7919 * attempt) % 2**32)
        folds = np.empty(len(labels), np.int64)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a fold may lack a class; see below
            for fold, (_, held_out) in enumerate(splitter.split(labels, labels, groups)):
                folds[held_out] = fold
        parts = (folds != fold for fold in set(folds))
        if all(min(groups_by_class(labels[rows], groups[rows], labels.max() + 1)) >= least_groups for rows in parts):
            return folds
    raise PathomicsError(
        f"The groups cannot be shared among {count} folds with each class left to train on. "
        "Add patients, or use smaller groups."
    )


def set_aside(labels: NDArray, groups: NDArray, share: float, seed: int) -> NDArray[np.bool_]:
    """The rows of a share of the groups, stratified by each group's commonest label."""
    names = np.unique(groups)
    commonest = labels.max() - group_sums(np.eye(labels.max() + 1)[labels], groups)[:, ::-1].argmax(axis=1)
    try:
        aside = train_test_split(names, test_size=share, stratify=commonest, random_state=seed)[1]
    except ValueError:
        raise PathomicsError(
            f"split={share} cannot leave each class on both sides of {len(names)} patients or groups. "
            "Change it, or leave it out."
        ) from None
    return np.isin(groups, aside)
