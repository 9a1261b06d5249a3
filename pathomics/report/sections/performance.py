"""Discrimination of every model in every cohort, and the tests between them."""

import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.performance import Metrics
from pathomics.analysis.scores import Scores
from pathomics.report.document import Report
from pathomics.report.formatting import interval, joined, p_phrase, p_value
from pathomics.report.sections.verdict import state_result

_CLASS_METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "f1": "F1",
}
_CALIBRATION = {"calibration_slope": "Slope", "calibration_intercept": "Intercept", "brier": "Brier score"}


def add_performance(report: Report, evaluation: Evaluation) -> None:
    scores, results = evaluation.scores, evaluation.metrics
    state_result(report, evaluation)
    report.section("Performance")
    classified = [
        {
            "Cohort": scores.title(cohort),
            "Model": model,
            **{title: interval(metrics[name], 2) for name, title in _CLASS_METRICS.items()},
        }
        for cohort, models in results.items()
        for model, metrics in models.items()
        if "sensitivity" in metrics
    ]
    if classified:
        cells = pd.DataFrame(classified)
        main = cells["Model"] == scores.name
        caption = f"Classification by {scores.name} at the frozen threshold, with 95% intervals."
        report.table(cells[main].drop(columns="Model"), caption, "metrics")
        if not main.all():
            report.table(
                cells[~main], "The same for the other models, each at its own threshold.", "metrics", folded=True
            )
    if calibrated := {
        cohort: metrics for cohort, metrics in evaluation.main.items() if _CALIBRATION.keys() <= metrics.keys()
    }:
        cells = pd.DataFrame(
            {"Cohort": scores.title(cohort)}
            | {title: interval(metrics[name], 2) for name, title in _CALIBRATION.items()}
            for cohort, metrics in calibrated.items()
        )
        caption = (
            "Calibration, with 95% intervals. A slope under 1 means that the probabilities are too extreme, and an "
            "intercept over 0 that they are too low."
        )
        report.table(cells, caption, "metrics")
    if len(scores.models) > 1:
        _add_comparisons(report, scores, results, evaluation.tables["comparisons"])


def _add_comparisons(report: Report, scores: Scores, results: Metrics, tests: pd.DataFrame) -> None:
    p_of = tests.set_index(["cohort", "other"])["p"]
    rows = []
    for model in scores.models:
        rows.append([model])
        for cohort, models in results.items():
            fewer = models[model]["patients"].value != models[scores.name]["patients"].value
            count = f", n = {models[model]['patients'].value:,.0f}" if fewer else ""
            p = "" if model == scores.name else p_value(p_of[cohort, model])
            rows[-1] += [interval(models[model][scores.target.metric]) + count, p]
    header = [
        ("", "Model"),
        *((scores.title(cohort), title) for cohort in results for title in (scores.target.measure_heading, "p")),
    ]
    caption = (
        f"{scores.target.measure_heading} (95% CI) of each model, and a paired test against {scores.name} on the "
        "patients who have both scores. The p values are not adjusted for their number."
    )
    report.table(pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(header)), caption, "comparisons")
    for model in [] if scores.out_of_fold else list(scores.models)[1:]:
        if any(models[model][scores.target.metric].high < scores.target.chance for models in results.values()):
            report.caution(
                f"Low values of {model} go with the outcome, so the comparison is unfair to it. Reverse its sign."
            )
    for marker in scores.markers:
        against = tests[tests["other"] == marker].dropna(subset="p")
        if unproven := [f"{row.cohort} ({p_phrase(row.p)})" for row in against.itertuples() if not row.low > 0]:
            report.caution(f"It is not shown to be better than {marker} in {joined(unproven)}.")
