"""Out-of-fold predictions. Nothing about a held-out patient informs their score, probability or class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from pathomics.core.errors import PathomicsError, SetupError
from pathomics.core.threads import in_processes
from pathomics.learning.folds import NEVER_FITTED, groups_by_class
from pathomics.learning.learner import Learner, Trained
from pathomics.targets.target import Target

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


def check_trainable(target: Target, groups: NDArray, folds: int) -> None:
    labels, words = target.strata, target.stratum_names
    sizes = np.bincount(labels, minlength=len(words))
    found = "The training cohort has " + ", ".join(f"{size} {word}" for size, word in zip(sizes, words, strict=True))
    if (sizes > 0).sum() < 2:
        raise PathomicsError(f"{found}: a single class cannot be learned. Check {target.settings}.")
    if sizes.min() < max(folds, 4):
        raise PathomicsError(
            f"{found}, too few patients for folds={folds}. Each class needs as many as there are folds, and at least "
            f"4. Check {target.settings}."
        )
    if len(np.unique(groups)) < folds or min(groups_by_class(labels, groups, len(words))) < 3:
        raise PathomicsError(
            f"{found} in {len(np.unique(groups))} groups, too few for folds={folds}. It needs a group for each fold, "
            "and each class in at least 3 groups."
        )


@dataclass(frozen=True)
class CrossValidation:
    """`folds` has each patient's. Those of `NEVER_FITTED` are scored by a fit on all the others."""

    learner: Learner
    features: pd.DataFrame | NDArray
    target: Target
    groups: NDArray
    folds: NDArray

    def fitted_rows(self, fold: int) -> NDArray[np.bool_]:
        return (self.folds != fold) & (self.folds != NEVER_FITTED)

    def _fit_without(self, fold: int, **options: Any) -> tuple[Learner, Trained]:
        rows, learner = self.fitted_rows(fold), clone(self.learner)
        if len(np.unique(self.target[rows].strata)) < len(self.target.stratum_names):
            raise PathomicsError("Every class is needed.")
        return learner, learner.train(self.features[rows], self.target[rows], self.groups[rows], **options)

    def scores(self, folds: Iterable[int]) -> NDArray:
        """Of the patients in these folds, without thresholds. NaN for the others."""
        scores = self.target.unscored()
        for fold in folds:
            try:
                learner, _ = self._fit_without(fold, calibrated=False)
            except SetupError:
                raise
            except PathomicsError:  # too few of a class, or no feature that varies: these patients get no score
                continue
            scores[self.folds == fold] = learner.predict_score(self.features[self.folds == fold])
        return scores

    def _predictions(self, fold: int, variants: Variants) -> tuple[Learner, dict[str, pd.DataFrame]]:
        held, is_final = pd.DataFrame(self.features)[self.folds == fold], fold == NEVER_FITTED
        needed = list(dict.fromkeys(member for members in variants.values() for member in members))
        learner, trained = self._fit_without(fold, rivals=needed, calibrated=not is_final)
        values = learner.prepare(held) if len(held) else None
        nobody = self.target[:0].unscored()
        scores = {name: nobody if values is None else trained.members[name].predict(values) for name in needed}
        predictions = {}
        for name, members in variants.items():
            mean = np.mean([scores[member] for member in members], axis=0)
            if is_final:
                predictions[name] = self.target.framed(mean, held.index)
            else:
                inner = np.mean([trained.held_out[member] for member in members], axis=0)
                calibration = learner.calibrate(self.target[self.fitted_rows(fold)], inner)
                predictions[name] = calibration.predictions(mean, held.index)
        return learner, predictions

    def validate(self, variants: Variants, workers: int = 1) -> Validated:
        """With thresholds and probabilities. The learner's members must be the first of the `variants`."""
        training, patients = self.folds != NEVER_FITTED, pd.DataFrame(self.features).index
        calls = [(self, fold, variants) for fold in np.union1d(self.folds, NEVER_FITTED)]
        (final, new), *results = in_processes(CrossValidation._predictions, calls, workers)
        predictions: dict[str, pd.DataFrame] = {}
        for name in variants:
            held_out = pd.concat([frames[name] for _, frames in results]).loc[patients[training]]
            frozen = final.calibrate(self.target[training], self.target.scores_in(held_out))
            if not predictions:
                final.calibration_ = frozen
            parts = [held_out, frozen.predictions(self.target.scores_in(new[name]), new[name].index)]
            predictions[name] = pd.concat(part for part in parts if len(part)).loc[patients]
        return Validated(final, predictions, [one.selected_features_ for one, _ in results])


def held_out_scores(validations: Sequence[CrossValidation], workers: int, *, everyone: bool = False) -> list[NDArray]:
    """For the training patients of each, or for `everyone`."""
    calls = [(one, np.unique(one.folds[(one.folds != NEVER_FITTED) | everyone])) for one in validations]
    return in_processes(CrossValidation.scores, calls, workers)


def permuted(target: Target, groups: NDArray, rng: np.random.Generator) -> Target:
    """Groups of one outcome exchange it, so that they stay so; in the others it is shuffled within the group."""
    members = list(pd.Series(groups).groupby(groups).indices.values())
    donors = np.arange(len(target))
    uniform = [rows for rows in members if (target.values[rows] == target.values[rows[0]]).all()]
    for rows in members:
        donors[rows] = rng.permutation(rows)
    for rows, other in zip(uniform, rng.permutation(len(uniform)), strict=True):
        donors[rows] = uniform[other][0]
    return target[donors]
