"""`evaluate`: the study's statistics for scores that were made elsewhere."""

import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.scores import Scores
from pathomics.cohort.clinical_data import EVERYONE, ClinicalData, clinical_tables
from pathomics.cohort.labels import LabelRules
from pathomics.cohort.patients import read_cohort
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError
from pathomics.report.formatting import joined
from pathomics.report.sections import methods
from pathomics.report.sections.evaluation import evaluation_report
from pathomics.study.results import Result
from pathomics.study.settings import EvaluationSettings
from pathomics.tables.table import folded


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
        rules=LabelRules("binary", settings.positive, settings.negative),
        beside=settings.table,
        default_cohort=EVERYONE,
        else_by=None if settings.table else settings.scores[0],
        label_is_optional=bool(settings.endpoints) and settings.label_column == "response" and not settings.positive,
    )
    table = FeatureTable(settings.table, settings.columns) if settings.table else None
    if table:
        cohort = table.match(cohort)
    if not settings.endpoints:
        cohort = cohort.without(
            {one.name: f"no {settings.label_column}" for one in cohort.patients if one.label is None}
        )
    values = pd.DataFrame({name: clinical_tables(cohort, table).numbers(name, "scores") for name in settings.scores})
    cohort = cohort.without(dict.fromkeys(values.index[values.isna().all(axis=1)], "no score"))
    cohort.log_left_out()
    if not cohort.patients:
        raise PathomicsError("No patient has both a score and an outcome. Check the columns, and the patients' ids.")
    if empty := [name for name in values if values[name].isna().all()]:
        raise PathomicsError(f"No patient has a value of {joined(empty)}. Take it out of scores=.")
    cohort = cohort.by_name()
    tables, models = clinical_tables(cohort, table), {}
    for name in settings.scores:
        # In our own predictions the score is not a probability, even where it lies between 0 and 1.
        calibrated = folded(name) == "score" and any(
            one.find(name) and one.find("probability") for one, _ in tables.tables
        )
        probabilities = tables.numbers("probability", "scores") if calibrated else None
        models[name] = _predictions(values.loc[cohort.names, name], probabilities, settings.thresholds.get(name))
    return Scores(ClinicalData.of(cohort, table, settings), models)


def run_evaluation(settings: EvaluationSettings) -> Result:
    scores = _gather(settings)
    evaluation = Evaluation.of(scores, ("below the threshold", "at or above the threshold"), settings.workers)
    report = evaluation_report(f"Evaluation of {joined(scores.models)}", evaluation)
    gaps = {name: frame["score"].isna().sum() for name, frame in scores.models.items()}
    if lacking := [f"{count:,} lack {name}" for name, count in gaps.items() if count]:
        report.caution(f"Each score is judged on the patients who have it: {joined(lacking)}.")
    report.methods += [methods.evaluation(scores, settings.thresholds), methods.statistics(scores)]
    return Result("evaluate", [settings.cohort, settings.table], settings.workers, evaluation.tables, report)
