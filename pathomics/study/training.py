"""`train`: validate, compare, fit and explain. Every number is computed here, before any prose."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.explanations import (
    Clusters,
    Components,
    feature_tables,
    odds_ratios,
    shap_tables,
    two_components,
)
from pathomics.analysis.scores import Scores
from pathomics.analysis.sites import compare_pixel_sizes, site_from_features
from pathomics.analysis.slides import Example, attended_examples, example_table, slide_quality, tissue_examples
from pathomics.analysis.stability import permutation_test, repeat_table, selection_table
from pathomics.analysis.tables import Tables
from pathomics.cohort.bags import Bags
from pathomics.cohort.patients import TRAINING
from pathomics.cohort.slide_features import SlideFeatures
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import ATTENTION
from pathomics.explain.shapley import Explanations, choose_background, explain
from pathomics.learning.domain import ApplicabilityDomain
from pathomics.learning.learner import Learner
from pathomics.learning.members import MEMBERS
from pathomics.learning.model import Model, StudyRecord
from pathomics.learning.validation import CrossValidation, held_out_scores
from pathomics.stats.intervals import Estimate
from pathomics.study import comparisons
from pathomics.study.data import StudyData, gather_study
from pathomics.study.design import cross_validation, repeated_folds
from pathomics.study.doubts import reasons_to_doubt
from pathomics.study.results import prediction_table
from pathomics.study.settings import StudySettings
from pathomics.targets.binary import Binary

log = logging.getLogger(__name__)
APPARENT = f"{TRAINING} (apparent)"


@dataclass(frozen=True)
class Study:
    """`rivals` names, by kind, the models that the main one is compared with.

    `pixel_size_p` has the cohorts in which the scanner goes with the outcome. `normalisation` is the expression before
    and after.
    """

    settings: StudySettings
    data: StudyData
    model: Model
    evaluation: Evaluation
    explanation: Explanations
    rivals: dict[str, list[str]]
    pixel_size_p: dict[str, float] = field(default_factory=dict)
    slide_quality: list[dict[str, Any]] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    clusters: Clusters | None = None
    normalisation: tuple[Components, Components] | None = None

    @property
    def tables(self) -> Tables:
        return self.evaluation.tables


def _check_names(settings: StudySettings, data: StudyData) -> None:
    names = [
        *{settings.learner.name, ATTENTION, *MEMBERS},
        *data.gene_sets,
        *{*data.markers, *data.clinical.covariates},
    ]
    if taken := sorted(name for name in names if names.count(name) > 1):
        raise PathomicsError(f"A marker, gene set or covariate is called {taken[0]}, like a model. Rename it.")
    if settings.attention and "pMENV" not in data.sources:
        raise PathomicsError("attention=true learns from patch embeddings. Add pMENV to families=.")


def _final_model(learner: Learner, data: StudyData, settings: StudySettings) -> Model:
    features, slides = data.features[data.training], data.slides
    families = {name: features[data.sources[name]] for name in (slides.provenance.families if slides else ())}
    quality = [slides.quality[name] for name in features.index] if slides else []
    domain = ApplicabilityDomain.of(
        learner.selected_values(features), families, quality, data.clinical.groups[data.training]
    )
    background, provenance = (
        choose_background(learner.prepare(features), settings.seed),
        slides.provenance if slides else None,
    )
    model = Model(learner, background, data.clinical.target[:0], provenance, data.encoding, data.tables, domain)
    marks = set(model.marks_of(features).values())
    marks.update(mark for name in features.index if slides for mark in slides.marks[name])
    return replace(model, study=StudyRecord(data.clinical.cohort.classes, settings.endpoints, marks=sorted(marks)))


def _rivals(
    main: CrossValidation, settings: StudySettings, data: StudyData, workers: int
) -> dict[str, dict[str, NDArray]]:
    """The scores of those that select their own features, by kind."""
    rivals: dict[str, dict[str, NDArray]] = {"ridge": {}, "attention": {}}
    if "ridge" in settings.compare and comparisons.suits("ridge", main.target) and settings.learner.name != "ridge":
        rivals["ridge"]["ridge"] = comparisons.by_ridge(main, workers)
    if settings.attention:
        rivals["attention"][ATTENTION] = comparisons.by_attention(main, data.bags, workers)
    choices = comparisons.source_choices(data.sources) if "sources" in settings.compare else {}
    alone = [cross_validation(settings, data, main.folds, columns) for columns in choices.values()]
    return rivals | {"sources": dict(zip(choices, held_out_scores(alone, workers, everyone=True), strict=True))}


def _validate(
    settings: StudySettings, data: StudyData, workers: int
) -> tuple[Learner, Evaluation, dict[str, list[str]]]:
    clinical, features, repeats = data.clinical, data.features, repeated_folds(settings, data)
    main = cross_validation(settings, data, repeats[0], list(features.columns))
    log.info("Training on %d patients with %d features", data.training.sum(), features.shape[1])
    validated = main.validate(comparisons.variants(settings, main.target), workers)
    log.info("Comparing with other models")
    by_set = comparisons.by_gene_set(main, data, settings.compare, repeats, workers)
    rivals = _rivals(main, settings, data, workers) | {
        "gene sets": {name: rounds[0] for name, rounds in by_set.items()}
    }
    frames = {
        name: main.target.framed(values, features.index) for kind in rivals.values() for name, values in kind.items()
    }
    markers = comparisons.by_marker(main, data.markers)
    scores = Scores(clinical, validated.predictions | frames | markers, True, list(markers))
    if len(repeats) > 1:
        log.info("Repeating the cross-validation")
    repeated = [
        scores.of(scores.name),
        *held_out_scores([replace(main, folds=folds) for folds in repeats[1:]], workers),
    ]
    left_out = comparisons.sites_left_out(main, clinical.sites, workers)
    selected = [list(features) if settings.learner.is_attention else names for names in validated.selected]
    predicted = None if left_out is None else site_from_features(features, clinical.sites, main.folds, selected)
    if clinical.endpoints:
        log.info("Fitting survival models")
    evaluation = Evaluation.of(
        scores,
        main.target.predicted_names,
        workers,
        markers=data.markers,
        site_left_out=left_out,
        site_predicted=predicted,
    )
    tables, learner, rows = evaluation.tables, validated.model, data.training
    in_sample = learner.calibration_.predictions(learner.predict_score(features[rows]), features.index[rows])
    tables.add_metrics(APPARENT, scores.name, main.target[rows].metrics(in_sample, clinical.groups_in(rows)))
    if not math.isnan(learner.threshold_):
        tables.add_metrics(TRAINING, scores.name, {"threshold": Estimate(learner.threshold_)})
    folds = {f"fold_{number}" if number > 1 else "fold": fold_of for number, fold_of in enumerate(repeats, 1)}
    tables.add("folds", pd.DataFrame({"patient": features.index, **folds})[rows])
    tables.add("predictions", prediction_table(clinical.cohort, main.target, scores.main))
    tables.add("repeats", repeat_table(main.target, {scores.name: repeated} | by_set, repeats))
    if not settings.learner.is_attention:
        tables.add("selection", selection_table(validated.selected, learner.selected_features_))
    if settings.permutations:
        log.info("Training on %d permutations of the outcome", settings.permutations)
        null = comparisons.under_permutation(main, settings, data, workers)
        permutation_test(null, evaluation.main[TRAINING][main.target.metric].value, scores.name, tables)
    return (
        learner,
        evaluation,
        {"variants": list(validated.predictions)[1:]} | {kind: list(names) for kind, names in rivals.items()},
    )


def _with_genes(study: Study, logs: pd.DataFrame) -> Study:
    data, learner, rows = study.data, study.model.estimator, study.data.training
    if data.gene_sets and isinstance(target := data.clinical.target, Binary):
        genes = sorted({gene for members in data.gene_sets.values() for gene in members})
        study.tables.add(
            "odds_ratios", odds_ratios(logs.loc[rows, genes], target.values[rows], data.clinical.groups_in(rows))
        )
    if not (normaliser := learner.normaliser_):
        return study
    before, after = (
        logs.iloc[:, normaliser.genes_].to_numpy(),
        learner.normalised(data.features)[:, normaliser.start + normaliser.genes_],
    )
    return replace(study, normalisation=(two_components(before), two_components(after)))


def _with_slides(study: Study, slides: SlideFeatures) -> Study:
    clinical, tables = study.data.clinical, study.tables
    sizes = {name: quality.mpp for name, quality in slides.quality.items()}
    tests = {} if any(map(math.isnan, sizes.values())) else compare_pixel_sizes(clinical, sizes, tables)
    if rows := slide_quality(clinical.cohort, slides) if slides.provenance.stages else []:
        tables.add("slide_quality", pd.DataFrame(rows))
    given = clinical.cohort, slides, study.explanation
    if examples := attended_examples(study.model, *given) if study.model.attention else tissue_examples(*given):
        tables.add("tissue_examples", example_table(examples))
    return replace(study, pixel_size_p=tests, slide_quality=rows, examples=examples)


@contextmanager
def _with_patches(settings: StudySettings, data: StudyData) -> Iterator[StudyData]:
    if not (data.slides and (settings.attention or settings.learner.is_attention)):
        yield data
        return
    log.info("Sampling each training patient's patches")
    bags = Bags.of(data.slides, data.clinical.cohort.patients)
    with bags.sampled(list(data.features.index[data.training]), settings.seed) as sampled:
        yield replace(data, bags=sampled)


def run_study(settings: StudySettings) -> Study:
    _check_names(settings, data := gather_study(settings))
    clinical, workers = data.clinical, settings.workers
    with _with_patches(settings, data) as readable:
        learner, evaluation, rivals = _validate(settings, readable, workers)
    model, tables, new = _final_model(learner, data, settings), evaluation.tables, ~data.training
    log.info("Explaining the model")
    explanation = explain(model, data.features, workers)
    tables.update(shap_tables(explanation) | ({} if model.attention else feature_tables(model, explanation)))
    reasons = reasons_to_doubt(model, clinical.cohort, data.features[new], explanation.features[new], data.slides)
    if outside := [(name, "; ".join(texts)) for name, texts in reasons.items() if texts]:
        tables.add("outside_training", pd.DataFrame(outside, columns=["patient", "reasons"]))
    study = Study(settings, data, model, evaluation, explanation, rivals)
    if settings.clusters:
        study = replace(study, clusters=(clusters := Clusters.of(clinical, explanation.parts[0], settings.seed)))
        tables.add(
            "clusters",
            pd.DataFrame({"patient": data.features.index, "cohort": clinical.cohorts, "cluster": clusters.numbers}),
        )
    if data.log_expression is not None:
        study = _with_genes(study, data.log_expression)
    return _with_slides(study, data.slides) if data.slides else study
