"""Survival by prediction, for each endpoint: in each cohort, in the validation cohorts together, and in everyone."""

import pandas as pd

from pathomics.analysis import hazards
from pathomics.analysis.hazards import Hazards
from pathomics.analysis.scores import Scores
from pathomics.analysis.survival_curves import add_all_curves, add_medians
from pathomics.analysis.survival_models import add_models
from pathomics.core.threads import in_processes
from pathomics.report.document import Report


def add_survival(report: Report, scores: Scores, predictors: list[str], classes: tuple[str, str], workers: int) -> None:
    """A predictor enters as its `predicted` class, called by `classes`, or without one as its score."""
    subjects = scores.subjects
    values = {
        name: scores.models[name].get("predicted", scores.models[name]["score"]).astype(float) for name in predictors
    }
    frame = subjects.covariates.assign(**values)
    cohorts, covariates = subjects.by_cohort(pooled=True), list(subjects.covariates)
    parts = {
        (cohort, endpoint.name): Hazards(
            endpoint.times[rows], endpoint.events[rows], subjects.cohorts[rows], subjects.groups[rows], frame[rows]
        )
        for endpoint in subjects.endpoints
        for cohort, rows in cohorts.items()
    }
    calls = [(part, predictors, covariates) for part in parts.values()]
    classified = [name for name in predictors if "predicted" in scores.models[name]]
    for key, part in zip(parts, in_processes(Hazards.fitted, calls, workers), strict=True):
        cox = pd.DataFrame(part.cox, columns=hazards.COX_COLUMNS)
        cox.loc[cox["term"].isin(classified), "reference"] = classes[0]
        report.data("cox", hazards.keyed(cox, *key))
        report.data("survival_tests", hazards.keyed(pd.DataFrame(part.tests, columns=hazards.TEST_COLUMNS), *key))
        if covariates:
            report.data(
                "subgroups", hazards.keyed(pd.DataFrame(part.subgroups, columns=hazards.SUBGROUP_COLUMNS), *key)
            )
    report.section("Survival")
    if len(cohorts) > 1:
        report.text(
            "Pooled cohorts are stratified by cohort."
            + " Training patients enter with their out-of-fold predictions." * scores.out_of_fold
        )
    contrast = f"{classes[1]} against {classes[0]}" if scores.name in classified else f"for each unit of {scores.name}"
    for endpoint in subjects.endpoints:
        report.heading(endpoint.name)
        if missing := int(endpoint.values["time"].isna().sum()):
            report.text(
                f"{missing:,} of {len(frame):,} patients have no {endpoint.name} time or status, and are left out."
            )
        add_all_curves(report, scores, endpoint, frame[predictors], classified, classes)
        add_medians(report, scores, endpoint)
        add_models(report, scores, endpoint.name, contrast)
