"""`train`: validate, compare, fit, explain and report."""

import logging
from pathlib import Path

import pandas as pd

from pathomics.analysis import methods
from pathomics.analysis.curves import add_curves
from pathomics.analysis.explanations import add_explanations
from pathomics.analysis.patients import add_characteristics, add_flow
from pathomics.analysis.performance import (
    APPARENT,
    Scores,
    add_performance,
    discrimination_in,
    metrics_of,
    record_metrics,
)
from pathomics.analysis.sites import add_pixel_sizes, add_sites, site_from_features
from pathomics.analysis.stability import add_permutations, add_repeats, add_selection
from pathomics.analysis.survival import add_survival
from pathomics.cohort.patients import TRAINING
from pathomics.core.errors import PathomicsError
from pathomics.core.files import protect_inputs
from pathomics.core.threads import default_threads
from pathomics.explain.shapley import choose_background, explain
from pathomics.learning.model import Model
from pathomics.learning.validation import Validated
from pathomics.pipeline.contest import Contest
from pathomics.pipeline.outputs import finish_report, prediction_table, shap_table
from pathomics.pipeline.study_data import INTERNAL, StudyData, gather_study
from pathomics.pipeline.study_methods import describe_study
from pathomics.pipeline.study_settings import StudySettings
from pathomics.report.document import Report
from pathomics.report.words import rounded
from pathomics.stats.roc import Estimate

log = logging.getLogger(__name__)
_TABLES = ("metrics.csv", "predictions.csv", "shap.csv", "folds.csv", "left_out.csv")


def _add_comparisons(report: Report, contest: Contest, validated: Validated) -> Scores:
    data, members = contest.data, contest.settings.learner.members
    log.info("Comparing with other models")
    sources = contest.by_source()
    models = validated.predictions | sources
    if taken := [name for name in (*data.markers, *data.subjects.covariates) if name in models]:
        raise PathomicsError(f"A marker or covariate is called {taken[0]}, like one of the models. Rename the column.")
    scores = Scores(
        data.subjects, models | {name: contest.marker(name) for name in data.markers}, True, list(data.markers)
    )
    add_performance(report, scores)
    others = list(validated.predictions)[1:]
    beside = {
        "its members": [name for name in others if name in members],
        "other predictors": [*data.markers, *(name for name in others if name not in members and " + " not in name)],
        "its sources": list(sources),
    }
    add_curves(report, scores, beside)
    return scores


def _add_stability(report: Report, contest: Contest, validated: Validated, scores: Scores) -> None:
    data = contest.data
    if len(contest.folds) > 1:
        log.info("Repeating the cross-validation")
    add_repeats(
        report, scores, {scores.name: [scores.main["score"].to_numpy(), *contest.repeated()]}, contest.folds, {}
    )
    add_selection(report, validated.selected, validated.model.selected_features_, data.features.shape[1])
    if contest.settings.permutations:
        log.info("Training on %d permutations of the outcome", contest.settings.permutations)
        add_permutations(report, scores, contest.under_permutation())
    left_out, sites = contest.sites_left_out(), data.subjects.sites
    predicted = (
        None if left_out is None else site_from_features(data.features, sites, contest.folds[0], validated.selected)
    )
    add_sites(report, scores, left_out, predicted)
    if data.folder:
        add_pixel_sizes(report, data.subjects, data.folder.pixel_sizes)


def _add_apparent(report: Report, scores: Scores, model: Model, data: StudyData) -> None:
    training = data.subjects.cohorts == TRAINING
    apparent = metrics_of(data.subjects.outcome[training], model.predict(data.features[training]))
    record_metrics(report, APPARENT, scores.name, apparent)
    record_metrics(report, TRAINING, scores.name, {"threshold": Estimate(model.estimator.threshold_)})
    report.section("Performance")
    report.text(
        f"The threshold is a score of {model.estimator.threshold_:.6g}. On the patients it was fitted on, the final "
        f"model has an apparent {scores.measure} of {rounded(discrimination_in(apparent).value)}, "
        "which says nothing of new patients."
    )


def _add_cautions(report: Report, data: StudyData) -> None:
    if data.recipe and "nuclei" in data.recipe.stages and data.recipe.settings["nuclei"]["model"] == "lite":
        report.caution(
            "Nuclei were found by lite, a small network that learned from colon tissue only and counts normal "
            "epithelium as tumour. Extract with nuclei=hovernet before publishing.",
            grave=True,
        )
    if set(data.subjects.by_cohort()) <= {TRAINING, INTERNAL}:
        report.caution(
            "There is no external validation cohort, so nothing here shows that the model carries over to other "
            "centres."
        )
    else:
        report.caution(
            "Training figures are out of fold. The other cohorts were scored once the model and its threshold were "
            "frozen, and stay independent only if no choice was made on their results."
        )


def run_study(settings: StudySettings, out: Path) -> Report:
    """Write the study's files to `out`."""
    inputs, workers = [settings.cohort, settings.table], settings.threads or default_threads()
    protect_inputs(out, _TABLES, inputs)
    data = gather_study(settings)
    subjects, features, contest = data.subjects, data.features, Contest(settings, data, workers)
    log.info("Training on %d patients with %d features", contest.training.sum(), features.shape[1])
    validated = contest.validate()
    background = choose_background(validated.model.prepare(features[contest.training]), settings.seed)
    model = Model(validated.model, background, subjects.label, data.recipe, data.encoding)

    report = Report(f"Predicting {subjects.label}")
    add_flow(report, subjects)
    add_characteristics(report, subjects, data.markers)
    scores = _add_comparisons(report, contest, validated)
    _add_apparent(report, scores, model, data)
    _add_stability(report, contest, validated, scores)
    if subjects.endpoints:
        log.info("Fitting survival models")
        classes = f"predicted {subjects.classes[0]}", f"predicted {subjects.classes[1]}"
        add_survival(report, scores, [scores.name], classes, workers)
    log.info("Explaining the model")
    explanation = explain(model, features, workers)
    add_explanations(report, scores, explanation, model.estimator.threshold_, settings.patients)
    _add_cautions(report, data)
    report.methods += [*describe_study(settings, data, model), methods.statistics(scores)]

    report.data("predictions", prediction_table(subjects.cohort, scores.main))
    report.data("shap", shap_table(explanation))
    folds = {"fold" + f"_{number}" * (number > 1): own for number, own in enumerate(contest.folds, 1)}
    report.data("folds", pd.DataFrame({"patient": features.index, **folds})[contest.training])
    protect_inputs(out, report.files, inputs)
    model.save(out)
    finish_report(report, out, inputs, workers)
    return report
