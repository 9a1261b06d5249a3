"""Held-out scores without thresholds, for comparisons, repeats, left-out sites and permuted outcomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from pathomics.core.errors import PathomicsError, SetupError
from pathomics.core.threads import in_processes
from pathomics.learning.folds import NEVER_FITTED
from pathomics.learning.learner import Learner
from pathomics.stats.discrimination import strata_of

#: From the outcome, the rows to fit on and the rows to score, to the latter's scores.
Scorer = Callable[[NDArray, NDArray, NDArray], NDArray]


@dataclass(frozen=True)
class LearnerScorer:
    learner: Learner
    values: NDArray
    groups: NDArray

    def __call__(self, outcome: NDArray, fitted: NDArray, scored: NDArray) -> NDArray:
        if len(np.unique(strata_of(outcome[fitted]))) < 2:
            raise PathomicsError("Both classes are needed.")
        learner = clone(self.learner)
        learner.train(self.values[fitted], outcome[fitted], self.groups[fitted], calibrated=False)
        return learner.predict_score(self.values[scored])


@dataclass(frozen=True)
class Round:
    """One cross-validation. With `everyone`, patients outside the folds are scored too, by a fit on all of them.

    With `only`, just that fold is scored.
    """

    scorer: Scorer
    outcome: NDArray
    folds: NDArray
    everyone: bool = False
    only: int | None = None


def _scores_of(one: Round) -> NDArray:
    scores = np.full(len(one.folds), np.nan)
    for fold in np.unique(one.folds):
        held = one.folds == fold
        if (fold == NEVER_FITTED and not one.everyone) or one.only not in (None, fold):
            continue
        try:
            scores[held] = one.scorer(one.outcome, ~held & (one.folds != NEVER_FITTED), held)
        except SetupError:
            raise
        except PathomicsError:  # too few of a class, or no feature that varies: these patients get no score
            continue
    return scores


def run_rounds(rounds: Sequence[Round], workers: int) -> list[NDArray]:
    """For each round, a score a patient; NaN where there is none."""
    return in_processes(_scores_of, [(one,) for one in rounds], workers)


def permuted(outcome: NDArray, groups: NDArray, rng: np.random.Generator) -> NDArray:
    """Groups of one outcome exchange it, so that they stay so; in the others it is shuffled within the group."""
    members = list(pd.Series(groups).groupby(groups).indices.values())
    donors = np.arange(len(outcome))
    uniform = [rows for rows in members if (outcome[rows] == outcome[rows[0]]).all()]
    for rows in members:
        donors[rows] = rng.permutation(rows)
    for rows, other in zip(uniform, rng.permutation(len(uniform)), strict=True):
        donors[rows] = uniform[other][0]
    return outcome[donors]
