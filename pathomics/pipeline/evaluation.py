"""`evaluate`: the study's statistics for scores that were made elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd

from pathomics.analysis import methods
from pathomics.analysis.curves import add_curves
from pathomics.analysis.patients import add_characteristics, add_flow
from pathomics.analysis.performance import METRIC_COLUMNS, add_performance
from pathomics.analysis.scores import Scores
from pathomics.analysis.sites import add_sites
from pathomics.analysis.survival import add_survival
from pathomics.cohort.patients import read_cohort
from pathomics.cohort.subjects import EVERYONE, Subjects
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError
from pathomics.core.threads import default_threads
from pathomics.pipeline.outputs import announce_left_out, finish_report, protect_study
from pathomics.pipeline.study_data import clinical_tables
from pathomics.pipeline.study_settings import EvaluationSettings
from pathomics.report.document import Report
from pathomics.report.words import joined


def _predictions(scores: pd.Series, threshold: float | None) -> pd.DataFrame:
    frame = pd.DataFrame({"score": scores})
    if scores.dropna().between(0, 1).all() and scores.nunique() > 2:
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
    models = {
        name: _predictions(values.loc[cohort.names, name], settings.thresholds.get(name)) for name in settings.scores
    }
    return Scores(Subjects.of(cohort, clinical_tables(cohort, table), settings), models)


def run_evaluation(settings: EvaluationSettings, out: Path) -> Report:
    protect_study(out)
    scores, workers = _gather(settings), settings.threads or default_threads()
    subjects, report = scores.subjects, Report(f"Evaluation of {joined(scores.models)}")
    report.data("metrics", pd.DataFrame(columns=METRIC_COLUMNS))
    add_flow(report, subjects)
    add_characteristics(report, subjects, pd.DataFrame(index=subjects.covariates.index))
    if not np.isnan(subjects.labels).all():
        add_performance(report, scores)
        add_curves(report, scores, {"the other scores": list(scores.models)[1:]})
        add_sites(report, scores)
    if subjects.endpoints:
        add_survival(report, scores, list(scores.models), ("below the threshold", "at or above the threshold"), workers)
    if lacking := [
        f"{count:,} lack {name}" for name, own in scores.models.items() if (count := own["score"].isna().sum())
    ]:
        report.caution(f"Each score is judged on the patients who have it: {joined(lacking)}.")
    report.methods += [methods.evaluation(scores, settings.thresholds), methods.statistics(scores)]
    finish_report(report, out, [settings.cohort, settings.table], workers)
    return report
