"""Survival by prediction: Kaplan-Meier curves and their medians, then the Cox models."""

from functools import partial

import numpy as np
import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.scores import Scores
from pathomics.analysis.survival import Split
from pathomics.analysis.tables import Tables
from pathomics.cohort.clinical import Endpoint
from pathomics.report.document import Report
from pathomics.report.figures.survival import kaplan_meier_panels
from pathomics.report.formatting import interval, p_phrase
from pathomics.report.sections.survival_models import add_models


def _add_curves(report: Report, scores: Scores, endpoint: Endpoint, split: Split) -> None:
    model, arms, observed = split.model, next(iter(split.arms.values())), split.model not in scores.models
    if observed:
        name, caption = f"km_observed_{endpoint.name}", f"{endpoint.name} by {model}, for comparison."
        if "responder" in arms:
            caption += " Response is known only after some time, which favours responders."
    else:
        name = f"km_{endpoint.name}" if model == scores.name else f"km_{endpoint.name}_{model}"
        by = f"by {model}" if len(arms) > 1 else f"of everyone, since {model} has no threshold"
        caption = f"{endpoint.name} {by}: Kaplan-Meier curves with 95% bands. Ticks mark censoring."
    notes = {cohort: f"log-rank {p_phrase(p)}" for cohort, p in split.p.items()}
    panels = {
        scores.title(cohort, observed=observed): (arms, notes.get(cohort, "")) for cohort, arms in split.arms.items()
    }
    report.figure(name, partial(kaplan_meier_panels, panels, endpoint.unit or endpoint.time_column), caption)


def _add_medians(report: Report, scores: Scores, tables: Tables, endpoint: Endpoint) -> None:
    if "survival_medians" not in tables:
        return
    cells = [
        {
            "Cohort": scores.title(row.cohort),
            "Group": row.group,
            "Events / patients": f"{row.events:,} / {row.patients:,}",
            "Median": "not reached" if np.isnan(row.median) else interval((row.median, row.low, row.high), 1),
        }
        for row in tables.rows("survival_medians", endpoint=endpoint.name, model=scores.name).itertuples()
    ]
    caption = (
        f"Median {endpoint.name} in {endpoint.unit or 'the units of ' + endpoint.time_column}, with 95% intervals."
    )
    report.table(pd.DataFrame(cells), caption, "survival_medians", folded=True)


def add_survival(report: Report, evaluation: Evaluation) -> None:
    scores, classes = evaluation.scores, evaluation.classes
    report.section("Survival")
    if scores.clinical.endpoints and len(scores.clinical.by_cohort()) > 1:
        training = " Training patients enter with their out-of-fold predictions." if scores.out_of_fold else ""
        report.text(f"Pooled cohorts are stratified by cohort.{training}")
    contrast = (
        " against ".join(classes[::-1])
        if classes and "predicted" in scores.main
        else f"for each {'unit' if classes else 'SD'} of {scores.name}"
    )
    for endpoint in scores.clinical.endpoints:
        report.heading(endpoint.name)
        if missing := int(endpoint.values["time"].isna().sum()):
            report.text(
                f"{missing:,} of {len(scores.main):,} patients have no {endpoint.name} time or status, and are left "
                "out."
            )
        for split in evaluation.splits:
            if split.endpoint == endpoint.name and split.arms:
                _add_curves(report, scores, endpoint, split)
        _add_medians(report, scores, evaluation.tables, endpoint)
        if "cox" in evaluation.tables:
            add_models(report, scores, evaluation.tables, endpoint.name, contrast)
