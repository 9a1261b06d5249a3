"""Puts a finished study into a report, and makes its result."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pathomics.cohort.patients import TRAINING
from pathomics.learning.model_file import MODEL_FILE, save_model
from pathomics.nuclei.models import NETWORKS
from pathomics.report.document import PAGE, Report
from pathomics.report.formatting import rounded
from pathomics.report.sections.clusters import add_clusters, add_normalisation
from pathomics.report.sections.curves import add_curves
from pathomics.report.sections.evaluation import add_patients
from pathomics.report.sections.explanations import add_effects, add_explanations
from pathomics.report.sections.methods import statistics
from pathomics.report.sections.performance import add_performance
from pathomics.report.sections.quality import add_quality
from pathomics.report.sections.sites import add_pixel_sizes, add_sites
from pathomics.report.sections.stability import add_permutations, add_repeats, add_selection
from pathomics.report.sections.survival import add_survival
from pathomics.report.sections.tissue import add_tissue
from pathomics.report.sections.verdict import state_simpler_models
from pathomics.study.data import INTERNAL
from pathomics.study.methods import describe_study, references
from pathomics.study.results import ModelResult
from pathomics.study.training import APPARENT, Study

FILES = (
    PAGE,
    MODEL_FILE,
    *(f"{name}.csv" for name in ("metrics", "predictions", "shap", "folds", "left_out", "feature_values")),
)


@dataclass(repr=False)
class StudyResult(ModelResult):
    def _stage(self, folder: Path) -> None:
        save_model(self.model, folder)
        super()._stage(folder)


def _add_performance(report: Report, study: Study) -> None:
    evaluation, rivals, members = study.evaluation, study.rivals, study.settings.learner.members
    scores, target = evaluation.scores, evaluation.scores.target
    add_performance(report, evaluation)
    state_simpler_models(
        report, evaluation, [name for name in list(scores.models)[1:] if name not in rivals["attention"]]
    )
    others = [name for name in rivals["variants"] if name not in members and " + " not in name]
    beside = {
        "its members": [name for name in rivals["variants"] if name in members],
        "other predictors": [*scores.markers, *rivals["ridge"], *rivals["attention"], *others],
        "its sources": rivals["sources"],
        "the gene sets": rivals["gene sets"],
    }
    add_curves(target, report, evaluation, beside)
    apparent = study.tables.rows("metrics", cohort=APPARENT, metric=target.metric)["value"].item()
    threshold = (
        f"The threshold is a score of {study.model.estimator.threshold_:.6g}. " if study.model.has_threshold else ""
    )
    report.text(
        f"{threshold}On the patients it was fitted on, the final model has an apparent {target.measure} of "
        f"{rounded(apparent)}, which says nothing of new patients."
    )


def _add_cautions(report: Report, study: Study) -> None:
    data = study.data
    if "outside_training" in study.tables:
        report.caution(
            f"Of the {(~data.training).sum():,} validation patients, {len(study.tables['outside_training']):,} would "
            "be "
            "marked as outside the training data (outside_training.csv). They are counted in every result."
        )
    if set(data.tables.changes) - {"baseline"}:
        report.caution(
            "Some features were measured during treatment, so the model is no pre-treatment test. Count survival "
            "from that second sample."
        )
    provenance = data.slides and data.slides.provenance
    if provenance and provenance.peer and not provenance.peer["patch_um"]:
        report.caution(
            "The patches' size in µm is not known, so slides of different magnifications would go unnoticed. Give "
            "slides=, or an mpp column."
        )
    if provenance and provenance.is_adapted:
        report.caution(
            "Nuclei were found by an adapted network. Its labels should come from slides outside the validation "
            "cohorts, and be given without knowing the outcomes."
        )
    elif provenance and (network := NETWORKS.get(provenance.network or "")) and network.caution:
        report.caution(network.caution, grave=True)
    if set(data.clinical.by_cohort()) <= {TRAINING, INTERNAL}:
        report.caution(
            "There is no external validation cohort, so nothing here shows that the model carries over to other "
            "centres."
        )
    else:
        report.caution(
            "Training figures are out of fold. The other cohorts were scored once the model and its threshold were "
            "frozen, and stay independent only if no choice was made on their results."
        )


def _report(study: Study) -> Report:
    settings, data, evaluation, explanation, tables = (
        study.settings,
        study.data,
        study.evaluation,
        study.explanation,
        study.tables,
    )
    report, target = Report(f"Predicting {study.model.label}"), data.clinical.target
    add_patients(report, evaluation)
    _add_performance(report, study)
    add_repeats(report, tables["repeats"], target, settings.published)
    if "selection" in tables:
        add_selection(report, tables["selection"], tables["folds"]["fold"].nunique(), data.features.shape[1])
    if settings.permutations:
        add_permutations(report, evaluation)
    add_sites(report, evaluation)
    if "pixel_sizes" in tables:
        add_pixel_sizes(report, tables["pixel_sizes"], study.pixel_size_p)
    add_survival(report, evaluation)
    if not study.model.attention:
        add_explanations(report, evaluation, explanation, study.model, settings.patients)
    add_effects(report, tables)
    if study.normalisation:
        add_normalisation(report, *study.normalisation, np.array([one.batch for one in data.clinical.cohort.patients]))
    if study.clusters:
        add_clusters(report, target, study.clusters, explanation.parts[0])
    if data.slides:
        if study.slide_quality:
            add_quality(report, study.slide_quality, data.slides)
        add_tissue(report, study.examples, data.clinical.cohort.paths, data.slides, explanation)
    _add_cautions(report, study)
    report.methods += [*describe_study(study), statistics(evaluation.scores), references(study)]
    return report


def result_of(study: Study) -> StudyResult:
    """The model keeps the report's verdict, for the pages of later patients."""
    report, settings = _report(study), study.settings
    model = replace(
        study.model.reading(None), study=replace(study.model.study, performance=report.result, cautions=report.cautions)
    )
    return StudyResult("train", settings.inputs, settings.workers, study.tables, report, model, study.explanation)
