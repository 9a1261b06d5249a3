"""The study's model and all that it is compared with, on the same folds."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.fold_table import read_folds
from pathomics.cohort.patients import TRAINING
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import FAMILIES
from pathomics.learning.ensemble import Ensemble
from pathomics.learning.folds import NEVER_FITTED, assign_folds
from pathomics.learning.learner import Learner
from pathomics.learning.members import MEMBERS
from pathomics.learning.resampling import LearnerScorer, Round, Scorer, permuted, run_rounds
from pathomics.learning.risk import RiskModel
from pathomics.learning.validation import Validated, check_trainable, validate
from pathomics.omics.counts import CountNormaliser
from pathomics.pipeline.study_data import StudyData
from pathomics.pipeline.study_settings import StudySettings
from pathomics.pipeline.table_inputs import EXPRESSION
from pathomics.stats.discrimination import discrimination, strata_of
from pathomics.stats.roc import choose_threshold, has_both_classes

log = logging.getLogger(__name__)
# Each site that is left out costs a fit, and a small one gives no usable estimate.
_SMALLEST_SITE = 5
_MOST_INNER_FOLDS = 5


class Contest:
    def __init__(self, settings: StudySettings, data: StudyData, workers: int) -> None:
        self.settings, self.data, self.workers = settings, data, workers
        self.outcome, self.groups = data.subjects.outcome, data.subjects.groups
        self.training = data.subjects.cohorts == TRAINING
        names = [*{settings.learner.name, *MEMBERS}, *data.gene_sets, *{*data.markers, *data.subjects.covariates}]
        if taken := sorted(name for name in names if names.count(name) > 1):
            raise PathomicsError(f"A marker, gene set or covariate is called {taken[0]}, like a model. Rename it.")
        if settings.attention and "pMENV" not in data.sources:
            raise PathomicsError("attention=true learns from patch embeddings. Add pMENV to families=.")
        check_trainable(self.outcome[self.training], self.groups[self.training], settings.folds)
        #: For each repeat, every patient's fold.
        self.folds = (
            self._given_folds(settings.fold_table)
            if settings.fold_table
            else [self._folds(self.outcome, repeat) for repeat in range(settings.repeats)]
        )

    def _folds(self, outcome: NDArray, repeat: int) -> NDArray:
        folds, rows = np.full(len(outcome), NEVER_FITTED), self.training
        seed = self.settings.seed + 1_000_003 * repeat
        folds[rows] = assign_folds(
            strata_of(outcome[rows]), self.groups[rows], self.settings.folds, seed, least_groups=2
        )
        return folds

    def _given_folds(self, path: Path) -> list[NDArray]:
        rows, repeats = self.training, []
        for own in read_folds(path, self.settings.columns, list(self.data.features.index[rows]), self.groups[rows]):
            repeats.append(np.full(len(rows), NEVER_FITTED))
            repeats[-1][rows] = own
        return repeats

    @property
    def horizon(self) -> float:
        target = self.data.subjects.target
        assert target
        if horizon := self.settings.horizon or target.one_year:
            return horizon
        raise PathomicsError(
            f"The name of {target.time_column} does not give its unit. Say what one year is in it, such as "
            "horizon=365 or horizon=12."
        )

    def _learner(self, columns: Sequence[str]) -> Learner:
        settings, own = self.settings, self.settings.learner
        shared: dict[str, Any] = {
            "selector": own.selector,
            "n_selected": own.n_selected,
            "clip_sd": own.clip_sd,
            "tune": own.tune,
        }
        shared |= {
            "sensitivity": settings.sensitivity,
            "folds": min(settings.folds, _MOST_INNER_FOLDS),
            "random_state": settings.seed,
        }
        if self.data.tables.raw_counts and (first := self.data.sources[EXPRESSION][0]) in columns:
            shared["normaliser"] = CountNormaliser(list(columns).index(first), settings.top_genes)
        if own.predicts_survival:
            return RiskModel(tuple(own.members), horizon=self.horizon, **shared)
        return Ensemble(tuple(own.members), oversample=own.oversample, **shared)

    def _scorer(self, columns: Sequence[str] | None = None) -> Scorer:
        features = self.data.features if columns is None else self.data.features[list(columns)]
        return LearnerScorer(self._learner(list(features.columns)), features.to_numpy(), self.groups)

    def validate(self) -> Validated:
        """The model, and the other learners that share its selected features."""
        own, compare = self.settings.learner, self.settings.compare
        variants: dict[str, Sequence[str]] = {own.name: own.members}
        if "members" in compare:
            sizes = range(1, len(own.members))
            variants |= {" + ".join(some): some for size in sizes for some in combinations(own.members, size)}
        if not own.predicts_survival:
            variants |= {name: [name] for name in ("logistic", "svm") if name in compare and [name] != own.members}
        return validate(
            self._learner(list(self.data.features.columns)),
            self.data.features,
            self.outcome,
            self.groups,
            self.folds[0],
            variants,
            self.workers,
        )

    def by_ridge(self) -> dict[str, pd.DataFrame]:
        """On all features, since the other rivals see only what the model selected."""
        own, features = self.settings.learner, self.data.features
        if "ridge" not in self.settings.compare or own.predicts_survival or own.name == "ridge":
            return {}
        ridge = self._learner(list(features.columns)).set_params(members=("ridge",), n_selected=None, oversample=False)
        scorer, folds = LearnerScorer(ridge, features.to_numpy(), self.groups), self.folds[0]
        rounds = [Round(scorer, self.outcome, folds, everyone=True, only=fold) for fold in np.unique(folds)]
        return {"ridge": self.frame(np.fmax.reduce(run_rounds(rounds, self.workers)))}

    def by_source(self) -> dict[str, pd.DataFrame]:
        """The same learner on each family and table alone, and with each left out."""
        sources = self.data.sources
        if "sources" not in self.settings.compare or len(sources) < 2:
            return {}
        slides = [name for name in sources if name in FAMILIES]
        wholes = ({"slides": slides} if slides else {}) | {name: [name] for name in sources if name not in slides}
        choices = {f"{name} alone": [name] for name in sources}
        if len(wholes) > 1 and len(slides) > 1:
            choices["slides alone"] = slides
        for name, own in ({name: [name] for name in slides} | wholes).items():
            if (rest := [one for one in sources if one not in own]) and rest not in choices.values():
                choices[f"without {name}"] = rest
        scorers = [self._scorer([column for name in own for column in sources[name]]) for own in choices.values()]
        rounds = [Round(scorer, self.outcome, self.folds[0], everyone=True) for scorer in scorers]
        return dict(zip(choices, map(self.frame, run_rounds(rounds, self.workers)), strict=True))

    def by_gene_set(self) -> dict[str, list[NDArray]]:
        """Logistic regression on each set, and on the principal components of all genes, in every repeat."""
        logs, compare, scorers = self.data.log_expression, self.settings.compare, {}
        if logs is None or self.outcome.ndim > 1:
            return {}
        plain = partial(Ensemble, n_selected=None, clip_sd=None, tune=False)
        if "gene_sets" in compare:
            scorers = {
                name: LearnerScorer(plain(["logistic"]), logs[genes].to_numpy(), self.groups)
                for name, genes in self.data.gene_sets.items()
            }
        if "pca" in compare:
            scorers["PCA (99%)"] = LearnerScorer(plain(["pca"]), logs.to_numpy(), self.groups)
        rounds = [
            Round(scorer, self.outcome, folds, everyone=not place)
            for scorer in scorers.values()
            for place, folds in enumerate(self.folds)
        ]
        results = iter(run_rounds(rounds, self.workers))
        return {name: [next(results) for _ in self.folds] for name in scorers}

    def by_attention(self) -> dict[str, pd.DataFrame]:
        folder, recipe, patients = self.data.folder, self.data.recipe, self.data.subjects.cohort.patients
        if not (self.settings.attention and folder and recipe):
            return {}
        from pathomics.learning.attention import attention_scores  # imports torch

        def bag_of(row: int) -> NDArray:
            with folder.opened(patients[row], recipe) as slides:
                return np.concatenate([slide.embeddings for slide in slides])

        log.info("Training the attention network")
        return {
            "attention": self.frame(
                attention_scores(bag_of, self.outcome, self.folds[0], self.settings.seed, self.workers)
            )
        }

    def frame(self, scores: NDArray) -> pd.DataFrame:
        return pd.DataFrame({"score": scores}, self.data.features.index)

    def markers(self) -> dict[str, pd.DataFrame]:
        """One that clearly ranks the other way round is also given reversed, or any model would seem to beat it.

        Each fold's direction is chosen without it.
        """
        models, folds = {}, self.folds[0]
        for name, column in self.data.markers.items():
            models[str(name)] = self._marker(values := column.to_numpy())
            turned, is_clear = values.copy(), False
            for fold in np.unique(folds):
                held, fitted = folds == fold, self.training & (folds != fold) & ~np.isnan(values)
                own = discrimination(self.outcome[fitted], values[fitted], self.data.subjects.groups_in(fitted))
                is_clear |= own.high < 0.5
                # A fold that does not reverse it mirrors it about the median, to stay on the others' scale.
                turned[held] = (
                    -values[held]
                    if own.value < 0.5 or not fitted.any()
                    else values[held] - 2 * np.median(values[fitted])
                )
            if is_clear:
                models[f"{name} reversed"] = self._marker(turned)
        return models

    def _marker(self, values: NDArray) -> pd.DataFrame:
        """With a threshold that is fitted like the model's."""
        folds = self.folds[0]
        frame, predicted = self.frame(values), np.full(len(values), np.nan)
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
