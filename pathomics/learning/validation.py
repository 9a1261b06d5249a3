"""Out-of-fold predictions. Nothing about a held-out patient informs their score, probability or class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import clone

from pathomics.core.errors import PathomicsError
from pathomics.learning.ensemble import Ensemble
from pathomics.learning.folds import assign_folds, groups_by_class


@dataclass(frozen=True)
class Validated:
    """`model` is fitted on everyone, with its threshold and calibration taken from `predictions`."""

    model: Ensemble
    folds: NDArray[np.int64]
    predictions: pd.DataFrame


def predictions_of(model: Ensemble, features: pd.DataFrame) -> pd.DataFrame:
    scores = model.predict_score(features)
    columns = {
        "score": scores,
        "probability": model.probability_of(scores),
        "predicted": (scores >= model.threshold_).astype(int),
    }
    return pd.DataFrame(columns, features.index)


def check_trainable(labels: NDArray, groups: NDArray, folds: int) -> None:
    negatives, positives = np.bincount(labels, minlength=2)
    found = f"The training cohort has {positives} responders and {negatives} non-responders"
    if not (negatives and positives):
        raise PathomicsError(f"{found}: a single class cannot be learned. Check label= and positive=.")
    if min(negatives, positives) < max(folds, 4):
        raise PathomicsError(
            f"{found}, too few patients for folds={folds}. Each class needs as many as there are folds, and at least 4."
        )
    if len(np.unique(groups)) < folds or min(groups_by_class(labels, groups)) < 3:
        raise PathomicsError(
            f"{found} in {len(np.unique(groups))} groups, too few for folds={folds}. It needs a group for each fold, "
            "and each class in at least 3 groups."
        )


def _fit(model: Ensemble, features: pd.DataFrame, labels: NDArray, groups: NDArray, rows: NDArray) -> Ensemble:
    return clone(model).fit(features[rows], labels[rows], groups[rows])


def validate(
    model: Ensemble, features: pd.DataFrame, labels: NDArray, groups: NDArray, *, seed: int, workers: int
) -> Validated:
    """Cross-validate `model` in `model.folds` folds, and fit it."""
    check_trainable(labels, groups, model.folds)
    folds = assign_folds(labels, groups, model.folds, seed, least_groups=2)
    parts = [folds != fold for fold in np.unique(folds)]
    everyone = np.ones(len(labels), bool)
    final, *fitted = Parallel(min(workers, len(parts) + 1), max_nbytes=None)(
        delayed(_fit)(model, features, labels, groups, rows) for rows in (everyone, *parts)
    )
    held_out = [predictions_of(one, features[~rows]) for one, rows in zip(fitted, parts, strict=True)]
    predictions = pd.concat(held_out).loc[features.index]
    return Validated(final.calibrate(predictions["score"], labels), folds, predictions)
