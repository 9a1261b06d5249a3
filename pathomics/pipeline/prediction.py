"""`predict`: new patients to a probability, a class and an explanation."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pathomics.cohort.duplicates import row_marks
from pathomics.cohort.patients import Cohort, LeftOut
from pathomics.cohort.slide_features import FeatureFolder, Recipe
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.files import file_name_for
from pathomics.core.settings import ComputeSettings, ExtractionSettings
from pathomics.core.tables import write_frame
from pathomics.explain.shapley import Explanation, explain
from pathomics.learning.model import Model
from pathomics.pipeline.doubts import reasons_to_doubt
from pathomics.pipeline.external_validation import VALIDATION_PAGE, Validation
from pathomics.pipeline.jobs import DONE, FAILED, SKIPPED, Outcome, Plan, SlideJob
from pathomics.pipeline.output_folder import OutputFolder
from pathomics.pipeline.outputs import (
    FEATURE_VALUES,
    announce,
    announce_left_out,
    feature_table,
    prediction_table,
    shap_table,
    write_left_out,
)
from pathomics.pipeline.patient_pages import INDEX, PatientPages
from pathomics.pipeline.study_data import without_empty_rows
from pathomics.pipeline.table_inputs import TableInputs
from pathomics.report.figures import save_figure
from pathomics.report.shap_figures import waterfall

log = logging.getLogger(__name__)
#: Beyond this many patients, figures and lines in the log are for those who are asked for.
SHOWN_PATIENTS = 12
TABLES = (INDEX, "predictions.csv", "shap.csv", FEATURE_VALUES, "left_out.csv")


def plan_like(
    recipe: Recipe,
    jobs: list[SlideJob],
    out: Path,
    compute: ComputeSettings,
    weights: dict[str, str | None],
    overwrite: bool,
) -> Plan:
    """The extraction that made the model's features. `weights` may give the files' places on this machine."""
    if recipe.uses_roi != any(job.roi for job in jobs):
        raise PathomicsError(
            "The model was trained on drawn regions, so whole slides are not comparable. Give roi=."
            if recipe.uses_roi
            else "The model was trained on whole slides, so drawn regions are not comparable. Leave the ROIs out."
        )
    settings = ExtractionSettings.from_dict(recipe.settings)
    for group, path in weights.items():
        trained_with = getattr(settings, group).weights
        # Where the training file is not at hand, the published weights may be the same ones; digests decide.
        found = path or (trained_with if trained_with and Path(trained_with).is_file() else None)
        setattr(settings, group, replace(getattr(settings, group), weights=found))
    return Plan(out, settings, compute, overwrite, required=recipe.stages)


def check_inputs(model: Model, *, has_slides: bool, has_table: bool, has_cohort: bool, has_expression: bool) -> None:
    if model.tables.clinical and not has_cohort:
        raise PathomicsError(f"The model uses the cohort table's {listing(model.tables.clinical, 6)}. Give cohort=.")
    if bool(model.tables.genes) != has_expression:
        raise PathomicsError(
            "The model uses no genes. Leave expression= out."
            if has_expression
            else "The model uses genes. Give expression=."
        )
    if model.recipe and not has_slides:
        raise PathomicsError("The model uses slide features. Give slide=, cohort= or features=.")
    if model.encoding and not has_table:
        raise PathomicsError(f"The model uses a table's columns ({listing(model.encoding, 6)}). Give table=.")
    if has_table and not model.encoding:
        raise PathomicsError("The model was trained without one. Leave table= out.")


def extracted(plan: Plan, outcomes: list[Outcome], cohort: Cohort) -> FeatureFolder:
    """The files of this run's slides. A patient with a failed slide is not scored on the rest."""
    failed = {outcome.slide_id: outcome.reason for outcome in outcomes if outcome.status == FAILED}
    cohort.leave_out({one.name: failed[slide] for one in cohort.patients for slide in one.slides if slide in failed})
    finished = [outcome.slide_id for outcome in outcomes if outcome.status in (DONE, SKIPPED)]
    return FeatureFolder(plan.out, [plan.out / f"{slide_id}.h5" for slide_id in finished])


def _features(model: Model, cohort: Cohort, folder: FeatureFolder | None, tables: TableInputs) -> pd.DataFrame:
    parts, plan = [], model.tables
    tables.leave_out_unknown(cohort, model.encoding, plan, model.estimator.selected_features_)
    if folder and model.recipe:
        folder.match(cohort)
        parts.append(folder.read(cohort, model.recipe, "the model's features"))
    if not cohort.patients:
        return pd.DataFrame()
    if not plan.raw_counts:  # a gene's log depends on no other gene of the model, so only the selected are needed
        plan = replace(plan, genes=sorted(set(plan.genes).intersection(model.estimator.selected_features_)))
    features = pd.concat([*parts, *tables.features(cohort, model.encoding, plan).values()], axis=1)
    features = features if model.recipe else without_empty_rows(cohort, features)
    return features.reindex(columns=features.columns.union(model.tables.genes, sort=False))


def _show(model: Model, explanation: Explanation, row: pd.Series, out: Path) -> None:
    verdict = f"{row['patient']}: probability {row['probability']:.2f}, predicted {model.classes[row['predicted']]}"
    leading = explanation.values.loc[row["patient"]].sort_values(key=np.abs, ascending=False)[:3]
    log.info("%s (%s)", verdict, ", ".join(f"{name} {value:+.3f}" for name, value in leading.items()))
    draw = partial(waterfall, explanation, row["patient"], model.estimator.threshold_, verdict)
    save_figure(out / "figures", file_name_for(f"waterfall_{row['patient']}"), draw)


def _trained_on(model: Model, features: pd.DataFrame, folder: FeatureFolder | None) -> set[str]:
    known, rows = set(model.study.marks), row_marks(features[model.estimator.selected_features_])
    return {
        name
        for name, mark in rows.items()
        if known.intersection([mark, *(folder.marks.get(name, []) if folder else [])])
    }


def predict_patients(
    model: Model,
    cohort: Cohort,
    folder: FeatureFolder | None,
    tables: TableInputs,
    results: OutputFolder,
    shown: Sequence[str] = (),
    validation: Validation | None = None,
) -> pd.DataFrame:
    """Write and return the predictions. `shown` names the patients who get a figure."""
    features, out = _features(model, cohort, folder, tables), results.staging
    announce_left_out(cohort)
    if not cohort.patients:
        write_left_out(out, cohort)
        results.commit()  # an earlier run's results must not pass for this one's
        raise PathomicsError(f"No patient could be scored. {results.out / 'left_out.csv'} gives the reasons.")
    if strangers := [name for name in shown if name not in features.index]:
        raise PathomicsError(f"patients= names {listing(strangers)}, who are not among those scored. Check the ids.")
    explanation = explain(model, features)
    predictions = prediction_table(cohort, model.predict(features))
    reasons = reasons_to_doubt(model, cohort, features, explanation.features, folder.quality if folder else {})
    predictions["outside_training"] = [int(bool(own)) for own in reasons.values()]
    predictions["why_outside"] = ["; ".join(own) for own in reasons.values()]
    write_frame(out / "predictions.csv", predictions)
    write_frame(out / "shap.csv", shap_table(explanation))
    write_frame(out / FEATURE_VALUES, feature_table(explanation))
    write_left_out(out, cohort)
    for name in shown or predictions.index[:SHOWN_PATIENTS]:
        _show(model, explanation, predictions.loc[name], out)
    for name in [name for name, own in reasons.items() if own][:SHOWN_PATIENTS]:
        log.warning(
            "%s lies outside the training data, so do not trust the prediction: %s.", name, "; ".join(reasons[name][:3])
        )
    report = validation.report(cohort, predictions, _trained_on(model, features, folder)) if validation else None
    if validation and report:
        unused = dict.fromkeys([*cohort.left_out, *map(LeftOut._make, report.tables["left_out"].to_numpy())])
        report.tables["left_out"] = pd.DataFrame(list(unused), columns=LeftOut._fields)
        report.write(out, validation.workers, VALIDATION_PAGE)
        announce(report)
    elif validation:
        log.warning("There is no validation: every patient with an outcome is unscored, or was in the training data.")
    PatientPages(model, cohort, folder, explanation, predictions, reasons, out).write(report.result if report else [])
    results.commit()
    more = " Choose whose figures are drawn with patients=[...]." * (len(predictions) > SHOWN_PATIENTS and not shown)
    outside, page = predictions["outside_training"].sum(), results.out / INDEX
    log.info("%d scored, %d outside the training data. Open %s.%s", len(predictions), outside, page, more)
    return predictions
