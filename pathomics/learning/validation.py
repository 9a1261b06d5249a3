"""Out-of-fold predictions. Nothing about a held-out patient informs their score, probability or class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from pathomics.core.errors import PathomicsError
from pathomics.core.threads import in_processes
from pathomics.learning.folds import NEVER_FITTED, groups_by_class
from pathomics.learning.learner import Learner
from pathomics.stats.discrimination import strata_of

#: By a model's name, the members whose mean it is.
Variants = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Validated:
    """`model` is fitted on all training patients, with its threshold and calibration from their out-of-fold scores.

    `predictions` are those scores, and the final model's for everyone else. `selected` has each fold's features.
    """

    model: Learner
    predictions: dict[str, pd.DataFrame]
    selected: list[list[str]]


def check_trainable(outcome: NDArray, groups: NDArray, folds: int) -> None:
    labels = strata_of(outcome)
    negatives, positives = np.bincount(labels, minlength=2)
    words = ("responders", "non-responders") if outcome.ndim == 1 else ("early events", "other patients")
    found = f"The training cohort has {positives} {words[0]} and {negatives} {words[1]}"
    if not (negatives and positives):
        setting = "label= and positive=" if outcome.ndim == 1 else "endpoints="
        raise PathomicsError(f"{found}: a single class cannot be learned. Check {setting}.")
    if min(negatives, positives) < max(folds, 4):
        raise PathomicsError(
            f"{found}, too few patients for folds={folds}. Each class needs as many as there are folds, and at least 4."
        )
    if len(np.unique(groups)) < folds or min(groups_by_class(labels, groups)) < 3:
        raise PathomicsError(
            f"{found} in {len(np.unique(groups))} groups, too few for folds={folds}. It needs a group for each fold, "
            "and each class in at least 3 groups."
        )


def _fit_without(
    fold: int,
    folds: NDArray,
    model: Learner,
    features: pd.DataFrame,
    outcome: NDArray,
    groups: NDArray,
    variants: Variants,
) -> tuple[Learner, dict[str, pd.DataFrame]]:
    held, fitted = features[folds == fold], (folds != fold) & (folds != NEVER_FITTED)
    needed = list(dict.fromkeys(member for members in variants.values() for member in members))
    model, is_final = clone(model), fold == NEVER_FITTED
    trained = model.train(features[fitted], outcome[fitted], groups[fitted], rivals=needed, calibrated=not is_final)
    values = model.prepare(held) if len(held) else None
    scores = {name: np.empty(0) if values is None else trained.members[name].predict(values) for name in needed}
    predictions = {}
    for name, members in variants.items():
        mean = np.mean([scores[member] for member in members], axis=0)
        if is_final:
            predictions[name] = pd.DataFrame({"score": mean}, held.index)
        else:
            inner = np.mean([trained.held_out[member] for member in members], axis=0)
            predictions[name] = model.calibration_for(inner, outcome[fitted]).predictions(mean, held.index)
    return model, predictions


def validate(
    model: Learner,
    features: pd.DataFrame,
    outcome: NDArray,
    groups: NDArray,
    folds: NDArray,
    variants: Variants,
    workers: int = 1,
) -> Validated:
    """Cross-validate and fit `model`, whose own members must be the first of the `variants`."""
    training = folds != NEVER_FITTED
    parts = [(fold, folds, model, features, outcome, groups, variants) for fold in np.union1d(folds, NEVER_FITTED)]
    (final, new), *results = in_processes(_fit_without, parts, workers)
    predictions = {}
    for place, name in enumerate(variants):
        held_out = pd.concat([own[name] for _, own in results]).loc[features.index[training]]
        if not place:
            final.calibrate(held_out["score"], outcome[training])
        frozen = final.calibration_for(held_out["score"], outcome[training])
        parts_of_all = [held_out, frozen.predictions(new[name]["score"], new[name].index)]
        predictions[name] = pd.concat(part for part in parts_of_all if len(part)).loc[features.index]
    return Validated(final, predictions, [one.selected_features_ for one, _ in results])
