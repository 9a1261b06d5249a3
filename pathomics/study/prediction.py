"""`predict`: new patients to a probability, a class and an explanation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pathomics.analysis.explanations import shap_tables
from pathomics.analysis.tables import Tables
from pathomics.cohort.bags import Bags
from pathomics.cohort.patients import Cohort, left_out_table, patients_of
from pathomics.cohort.settings import CohortSettings
from pathomics.cohort.slide_features import FeatureFolder, SlideFeatures
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import part_of
from pathomics.explain.shapley import explain
from pathomics.learning.model import Model
from pathomics.omics.expression import sample_names
from pathomics.outputs.folder import output_folder
from pathomics.report.document import Report
from pathomics.report.figures.shap import waterfall
from pathomics.report.figures.style import save_figure
from pathomics.report.patient_pages import INDEX, PatientPages
from pathomics.study.doubts import reasons_to_doubt
from pathomics.study.external_validation import VALIDATION_PAGE, Validation, validation_report
from pathomics.study.new_slides import extract_like
from pathomics.study.results import Figures, ModelResult, prediction_table
from pathomics.study.settings import PredictionSettings
from pathomics.study.sources import TableInputs, assemble

log = logging.getLogger(__name__)
#: Beyond this many patients, figures and lines in the log are for those who are asked for.
SHOWN_PATIENTS = 12
FILES = (INDEX, "predictions.csv", "shap.csv", "feature_values.csv", "left_out.csv")


class NobodyScoredError(PathomicsError):
    def __init__(self, cohort: Cohort) -> None:
        self.left_out = left_out_table(cohort.left_out)
        super().__init__(f"No patient could be scored: {listing(dict.fromkeys(self.left_out['reason']), 2)}.")

    def write(self, out: Path, inputs: list[Path | None]) -> None:
        with output_folder(out, "predict", inputs) as folder:
            Tables(left_out=self.left_out).write(folder.staging)
            folder.commit()


@dataclass(repr=False)
class PredictionResult(ModelResult):
    """`validation` is the report against any outcomes that the patients have. `failure` tells of failed slides."""

    pages: PatientPages
    validation: Report | None
    failure: str | None
    trained_on: set[str]

    @property
    def figures(self) -> Figures:
        return Figures(self.report.drawings | (self.validation.drawings if self.validation else {}))

    def _stage(self, folder: Path) -> None:
        for name, draw in self.report.drawings.items():
            save_figure(folder / "figures", name, draw)
        if self.validation:
            self.validation.write(folder, self.workers, VALIDATION_PAGE)
        self.pages.write(folder, self.validation.result if self.validation else [])


def _check_inputs(model: Model, *, has_slides: bool, has_table: bool, has_cohort: bool, has_expression: bool) -> None:
    if model.tables.clinical and not has_cohort:
        raise PathomicsError(f"The model uses the cohort table's {listing(model.tables.clinical, 6)}. Give cohort=.")
    if bool(model.tables.genes) != has_expression:
        raise PathomicsError(
            "The model uses no genes. Leave expression= out."
            if has_expression
            else "The model uses genes. Give expression=."
        )
    if model.provenance and not has_slides:
        raise PathomicsError("The model uses slide features. Give slide=, cohort= or features=.")
    if model.encoding and not has_table:
        raise PathomicsError(f"The model uses a table's columns ({listing(model.encoding, 6)}). Give table=.")
    if has_table and not model.encoding:
        raise PathomicsError("The model was trained without one. Leave table= out.")


def _trained_on(model: Model, features: pd.DataFrame, slides: SlideFeatures | None) -> set[str]:
    known, rows = set(model.study.marks), model.marks_of(features)
    return {name for name, mark in rows.items() if known.intersection([mark, *(slides.marks[name] if slides else [])])}


def _peer_encoder(model: Model) -> str | None:
    return model.provenance.peer["encoder"] if model.provenance and model.provenance.peer else None


def _with_peer_features(model: Model, settings: PredictionSettings) -> PredictionSettings:
    """We cannot make another tool's features, so a lack of them shows before any slide is extracted."""
    if not (model.provenance and (peer := model.provenance.peer)):
        return settings
    is_joined = bool(model.provenance.stages)
    if not (settings.embeddings or (settings.features and not is_joined)):
        raise PathomicsError(
            f"The model uses patch features of {peer['tool']}. Make the new slides' in the same way, and give their "
            f"folder as {'embeddings' if is_joined else 'features'}=."
        )
    if is_joined or settings.features:
        return settings
    return replace(
        settings, features=settings.embeddings, embeddings=None, slide=None, slides=settings.slides or settings.slide
    )


def _patients(
    model: Model, settings: PredictionSettings, table: FeatureTable | None
) -> tuple[Cohort, FeatureFolder | None]:
    """Where no slide has to be extracted."""
    if settings.slide or (settings.features and not model.provenance):
        raise PathomicsError("The model was trained on tables alone. Leave slide= and features= out.")
    folder = (
        FeatureFolder.at(settings.features, settings.embeddings, _peer_encoder(model)) if settings.features else None
    )
    names = list(folder.files if folder else table.rows if table else [])
    if settings.expression and not (names or settings.cohort):
        names = sample_names(settings.expression, model.tables.genes)
    return patients_of(settings.cohort, settings.columns, names), folder


def _features(
    model: Model, settings: PredictionSettings, cohort: Cohort, folder: FeatureFolder | None, table: FeatureTable | None
) -> tuple[Cohort, pd.DataFrame, SlideFeatures | None]:
    plan, used, slides = model.tables, model.estimator.selected_features_, None
    cohort, tables = TableInputs.matched(
        cohort.with_slides_in(settings.slides),
        settings.columns,
        table,
        clinical=bool(plan.clinical),
        expression=settings.expression,
        scale=settings.expression_scale,
    )
    if folder and model.provenance:
        least = model.provenance.min_tumour_nuclei if settings.min_tumour_nuclei is None else settings.min_tumour_nuclei
        cohort, slides = folder.read(
            folder.match(cohort), replace(model.provenance, min_tumour_nuclei=least), "the model's features"
        )
    if not plan.raw_counts:  # a gene's log depends on no other gene of the model, so only the selected are needed
        plan = replace(plan, genes=sorted(set(plan.genes).intersection(used)))
    cohort, features, _ = assemble(cohort, slides, tables, model.encoding, plan, used)
    cohort.log_left_out()
    if not cohort.patients:
        raise NobodyScoredError(cohort)
    if strangers := [name for name in settings.patients if name not in features.index]:
        raise PathomicsError(f"patients= names {listing(strangers)}, who are not among those scored. Check the ids.")
    return cohort, features.reindex(columns=features.columns.union(model.tables.genes, sort=False)), slides


def _summary(pages: PatientPages, shown: Sequence[str]) -> Report:
    """With a waterfall and a line in the log for the patients `shown`, or the first few."""
    model, predictions, explanation = pages.model, pages.predictions, pages.explanation
    report = Report(f"Predictions of {model.label}")
    for name in shown or predictions.index[:SHOWN_PATIENTS]:
        part, (words, probability) = explanation.of(name), model.target.verdict(predictions.loc[name])
        verdict = f"{name}: {'' if probability is None else f'probability {probability:.2f}, '}predicted {words}"
        if model.attention:  # it has no features to draw
            log.info("%s", verdict)
            continue
        leading = part.values.loc[name].sort_values(key=np.abs, ascending=False)[:3]
        log.info("%s (%s)", verdict, ", ".join(f"{feature} {value:+.3g}" for feature, value in leading.items()))
        report.figure(f"waterfall_{name}", partial(waterfall, part, name, model.estimator.threshold_, verdict), verdict)
    outside = [name for name, reasons in pages.reasons.items() if reasons]
    for name in outside[:SHOWN_PATIENTS]:
        report.cautions.append(
            f"{name} lies outside the training data, so do not trust the prediction: "
            f"{'; '.join(pages.reasons[name][:3])}."
        )
        log.warning("%s", report.cautions[-1])
    report.result.append(f"{len(predictions)} scored, {len(outside)} outside the training data.")
    return report


def run_prediction(model: Model, settings: PredictionSettings, extracted: Path) -> PredictionResult:
    """Slides are extracted into the folder `extracted`."""
    settings = _with_peer_features(model, settings)
    validation = Validation.if_possible(model, part_of(settings, CohortSettings))
    # A table of patients may be there for its outcomes alone.
    table_path = settings.table if model.encoding or not validation else None
    _check_inputs(
        model,
        has_slides=bool(settings.slide or settings.cohort or settings.features),
        has_table=bool(table_path),
        has_cohort=bool(settings.cohort),
        has_expression=bool(settings.expression),
    )
    table, inputs, failure = FeatureTable(table_path, settings.columns) if table_path else None, settings.inputs, None
    folder: FeatureFolder | None
    if model.provenance and not settings.features:
        cohort, folder, read, failure = extract_like(model.provenance, settings, extracted)
        folder, inputs = folder.joined(settings.embeddings, _peer_encoder(model)), inputs + read
    else:
        cohort, folder = _patients(model, settings, table)
    cohort, features, slides = _features(model, settings, cohort, folder, table)
    model = model.reading(Bags.of(slides, cohort.patients) if slides else None)
    explanation, predictions = explain(model, features), prediction_table(cohort, model.target, model.predict(features))
    reasons = reasons_to_doubt(model, cohort, features, explanation.features, slides)
    predictions["outside_training"] = [int(bool(texts)) for texts in reasons.values()]
    predictions["why_outside"] = ["; ".join(texts) for texts in reasons.values()]
    trained_on = _trained_on(model, features, slides)
    evaluation = validation.evaluate(cohort, predictions, trained_on) if validation else None
    if validation and not evaluation:
        log.warning("There is no validation: every patient with an outcome is unscored, or was in the training data.")
    tables = evaluation.tables if evaluation else Tables()
    unused = [*cohort.left_out, *(evaluation.scores.clinical.cohort.left_out if evaluation else [])]
    tables.update(shap_tables(explanation), predictions=predictions, left_out=left_out_table(unused).drop_duplicates())

    pages = PatientPages(model, cohort, slides, explanation, predictions, reasons)
    summary, report = (
        _summary(pages, settings.patients),
        validation_report(model, evaluation, predictions) if evaluation else None,
    )
    if report:
        summary.result += report.result
        summary.cautions += report.cautions
        summary.key_figures = report.key_figures
    return PredictionResult(
        "predict",
        inputs,
        settings.workers,
        tables,
        summary,
        model.reading(None),
        explanation,
        pages,
        report,
        failure,
        trained_on,
    )
