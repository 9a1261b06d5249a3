"""The study's model and all that it is compared with, on the same folds."""

import logging
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.patients import TRAINING
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import FAMILIES
from pathomics.learning.ensemble import Ensemble
from pathomics.learning.folds import NEVER_FITTED, assign_folds
from pathomics.learning.learner import Learner
from pathomics.learning.resampling import LearnerScorer, Round, Scorer, permuted, run_rounds
from pathomics.learning.validation import Validated, check_trainable, validate
from pathomics.pipeline.study_data import StudyData
from pathomics.pipeline.study_settings import StudySettings
from pathomics.stats.discrimination import classes_of, discrimination
from pathomics.stats.roc import choose_threshold, has_both_classes

log = logging.getLogger(__name__)
# Each site that is left out costs a fit, and a small one gives no usable estimate.
_SMALLEST_SITE = 5


class Contest:
    def __init__(self, settings: StudySettings, data: StudyData, workers: int) -> None:
        self.settings, self.data, self.workers = settings, data, workers
        self.outcome, self.groups = data.subjects.outcome, data.subjects.groups
        self.training = data.subjects.cohorts == TRAINING
        check_trainable(self.outcome[self.training], self.groups[self.training], settings.folds)
        #: For each repeat, every patient's fold.
        self.folds = [self._folds(self.outcome, repeat) for repeat in range(settings.repeats)]

    def _folds(self, outcome: NDArray, repeat: int) -> NDArray:
        folds, rows = np.full(len(outcome), NEVER_FITTED), self.training
        seed = self.settings.seed + 1_000_003 * repeat
        folds[rows] = assign_folds(
            classes_of(outcome[rows]), self.groups[rows], self.settings.folds, seed, least_groups=2
        )
        return folds

    def _learner(self) -> Learner:
        settings, own = self.settings, self.settings.learner
        return Ensemble(
            tuple(own.members),
            selector=own.selector,
            n_selected=own.n_selected,
            clip_sd=own.clip_sd,
            tune=own.tune,
            oversample=own.oversample,
            sensitivity=settings.sensitivity,
            folds=settings.folds,
            random_state=settings.seed,
        )

    def _scorer(self, columns: Sequence[str] | None = None) -> Scorer:
        features = self.data.features if columns is None else self.data.features[list(columns)]
        return LearnerScorer(self._learner(), features.to_numpy(), self.groups)

    def validate(self) -> Validated:
        """The model, and the other learners that share its selected features."""
        own, compare = self.settings.learner, self.settings.compare
        variants: dict[str, Sequence[str]] = {own.name: own.members}
        if "members" in compare:
            sizes = range(1, len(own.members))
            variants |= {" + ".join(some): some for size in sizes for some in combinations(own.members, size)}
        variants |= {name: [name] for name in ("logistic", "svm") if name in compare and [name] != own.members}
        return validate(
            self._learner(), self.data.features, self.outcome, self.groups, self.folds[0], variants, self.workers
        )

    def by_source(self) -> dict[str, pd.DataFrame]:
        """The same learner on each family and table alone, and without each table and the slides."""
        sources = self.data.sources
        if "sources" not in self.settings.compare or len(sources) < 2:
            return {}
        slides = [name for name in sources if name in FAMILIES]
        wholes = ({"slides": slides} if slides else {}) | {name: [name] for name in sources if name not in slides}
        choices = {f"{name} alone": [name] for name in sources}
        if len(wholes) > 1 and len(slides) > 1:
            choices["slides alone"] = slides
        if len(wholes) > 2:
            choices |= {f"without {name}": [one for one in sources if one not in own] for name, own in wholes.items()}
        scorers = [self._scorer([column for name in own for column in sources[name]]) for own in choices.values()]
        rounds = [Round(scorer, self.outcome, self.folds[0], everyone=True) for scorer in scorers]
        return dict(zip(choices, map(self._frame, run_rounds(rounds, self.workers)), strict=True))

    def _frame(self, scores: NDArray) -> pd.DataFrame:
        return pd.DataFrame({"score": scores}, self.data.features.index)

    def marker(self, name: str) -> pd.DataFrame:
        """A clinical column as a score, with a threshold that is fitted like the model's."""
        values, folds = self.data.markers[name].to_numpy(), self.folds[0]
        frame, predicted = self._frame(values), np.full(len(values), np.nan)
        for fold in np.unique(folds):
            fitted = self.training & (folds != fold) & ~np.isnan(values)
            if self.outcome.ndim > 1 or not has_both_classes(self.outcome[fitted]):
                return frame
            threshold = choose_threshold(self.outcome[fitted], values[fitted], self.settings.sensitivity)
            predicted[folds == fold] = values[folds == fold] >= threshold
        return frame.assign(predicted=predicted)

    def repeated(self) -> list[NDArray]:
        """The model's scores in the folds of each further repeat."""
        scorer = self._scorer()
        return run_rounds([Round(scorer, self.outcome, folds) for folds in self.folds[1:]], self.workers)

    def sites_left_out(self) -> NDArray | None:
        """Each training patient's score from a fit on the other sites, less any group that reaches into theirs."""
        sites = self.data.subjects.sites
        names, sizes = np.unique(sites[self.training & (sites != "")], return_counts=True)
        if len(names) < 2:
            return None
        scorer, rounds = self._scorer(), []
        for site in names[sizes >= _SMALLEST_SITE]:
            held = self.training & (sites == site)
            others = self.training & (sites != "") & ~np.isin(self.groups, self.groups[held])
            rounds.append(Round(scorer, self.outcome, np.where(held, 0, np.where(others, 1, NEVER_FITTED)), only=0))
        return np.fmax.reduce([np.full(len(sites), np.nan), *run_rounds(rounds, self.workers)])

    def under_permutation(self) -> NDArray:
        """The out-of-fold discrimination when everything is done again on permuted outcomes."""
        rng, scorer, rounds = np.random.default_rng(self.settings.seed), self._scorer(), []
        for _ in range(self.settings.permutations):
            outcome = self.outcome.copy()
            outcome[self.training] = permuted(outcome[self.training], self.groups[self.training], rng)
            try:
                rounds.append(Round(scorer, outcome, self._folds(outcome, 0)))
            except PathomicsError:
                log.warning("A permutation left one class in too few groups, and is not counted.")
        results = run_rounds(rounds, self.workers)
        return np.array(
            [discrimination(one.outcome, scores).value for one, scores in zip(rounds, results, strict=True)]
        )
