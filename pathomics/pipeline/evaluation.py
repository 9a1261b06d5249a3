"""`evaluate`: the study's statistics for scores that were made elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd

from pathomics.analysis import methods
from pathomics.analysis.curves import add_curves
from pathomics.analysis.patients import add_characteristics, add_flow
from pathomics.analysis.performance import METRIC_COLUMNS, add_performance
from pathomics.analysis.risk import add_risk
from pathomics.analysis.scores import Scores
from pathomics.analysis.sites import add_sites
from pathomics.analysis.survival import add_survival
from pathomics.cohort.patients import read_cohort
from pathomics.cohort.subjects import EVERYONE, Subjects
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError
from pathomics.core.tables import folded
from pathomics.core.threads import default_threads
from pathomics.pipeline.output_folder import output_folder
from pathomics.pipeline.outputs import announce_left_out, finish_report
from pathomics.pipeline.study_data import clinical_tables
from pathomics.pipeline.study_settings import EvaluationSettings
from pathomics.report.document import PAGE, Report
from pathomics.report.words import joined


def _predictions(scores: pd.Series, probabilities: pd.Series | None, threshold: float | None) -> pd.DataFrame:
    frame = pd.DataFrame({"score": scores})
    if probabilities is not None:
        frame["probability"] = probabilities
    elif scores.dropna().between(0, 1).all() and scores.nunique() > 2:
        frame["probability"] = scores
    if threshold is not None:
        frame["predicted"] = (scores >= threshold).astype(float).where(scores.notna())
    return frame


def _gather(settings: EvaluationSettings) -> Scores:
    assert settings.cohort
    cohort = read_cohort(
        settings.cohort,
        settings.columns,
        label=settings.label_column,
        positive=settings.positive,
        negative=settings.negative,
        beside=settings.table,
        default_cohort=EVERYONE,
        else_by=None if settings.table else settings.scores[0],
        label_is_optional=bool(settings.endpoints) and settings.label_column == "response" and not settings.positive,
    )
    table = FeatureTable(settings.table, settings.columns) if settings.table else None
    if table:
        table.match(cohort)
    if not settings.endpoints:
        cohort.leave_out({one.name: f"no {settings.label_column}" for one in cohort.patients if one.label is None})
    values = pd.DataFrame({name: clinical_tables(cohort, table).numbers(name, "scores") for name in settings.scores})
    cohort.leave_out(dict.fromkeys(values.index[values.isna().all(axis=1)], "no score"))
    announce_left_out(cohort)
    if not cohort.patients:
        raise PathomicsError("No patient has both a score and an outcome. Check the columns, and the patients' ids.")
    if empty := [name for name in values if values[name].isna().all()]:
        raise PathomicsError(f"No patient has a value of {joined(empty)}. Take it out of scores=.")
    cohort.patients.sort(key=lambda patient: patient.name)
    tables, models = clinical_tables(cohort, table), {}
    for name in settings.scores:
        # In our own predictions the score is not a probability, even where it lies between 0 and 1.
        calibrated = folded(name) == "score" and any(
            own.find(name) and own.find("probability") for own, _ in tables.tables
        )
        probabilities = tables.numbers("probability", "scores") if calibrated else None
        models[name] = _predictions(values.loc[cohort.names, name], probabilities, settings.thresholds.get(name))
    return Scores(Subjects.of(cohort, tables, settings), models)


def add_evaluation(
    report: Report, scores: Scores, classes: tuple[str, str], threads: int | None, horizon: float | None = None
) -> None:
    """All that is said of scores that were not fitted here. `horizon` is that of a survival model."""
    subjects = scores.subjects
    report.data("metrics", pd.DataFrame(columns=METRIC_COLUMNS))
    add_flow(report, subjects)
    add_characteristics(report, subjects, pd.DataFrame(index=subjects.covariates.index))
    if not np.isnan(subjects.outcome).all():
        add_performance(report, scores)
        if horizon:
            add_risk(report, scores, horizon)
        else:
            add_curves(report, scores, {"the other scores": list(scores.models)[1:]})
        add_sites(report, scores)
    if subjects.endpoints:
        add_survival(report, scores, list(scores.models), classes, threads or default_threads())


def run_evaluation(settings: EvaluationSettings, out: Path) -> Report:
    with output_folder(
        out, "evaluate", [settings.cohort, settings.table], (PAGE, "metrics.csv", "left_out.csv")
    ) as results:
        finish_report(report := _evaluate(settings), results, settings.threads or default_threads())
    return report


def _evaluate(settings: EvaluationSettings) -> Report:
    scores = _gather(settings)
    report = Report(f"Evaluation of {joined(scores.models)}")
    add_evaluation(report, scores, ("below the threshold", "at or above the threshold"), settings.threads)
    if lacking := [
        f"{count:,} lack {name}" for name, own in scores.models.items() if (count := own["score"].isna().sum())
    ]:
        report.caution(f"Each score is judged on the patients who have it: {joined(lacking)}.")
    report.methods += [methods.evaluation(scores, settings.thresholds), methods.statistics(scores)]
    return report
