"""Discrimination of every model in every cohort, and the tests between them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from pathomics.analysis.scores import Scores, discrimination_in
from pathomics.analysis.verdict import state_result
from pathomics.cohort.patients import TRAINING
from pathomics.report.document import Report
from pathomics.report.words import interval, joined, p_phrase, p_value
from pathomics.stats.calibration import brier, calibration_line
from pathomics.stats.classes import class_metrics, confusion
from pathomics.stats.discrimination import classes_of, compare_scores, discrimination
from pathomics.stats.intervals import Estimate
from pathomics.stats.roc import delong, delong_test, has_both_classes

_CLASS_METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "f1": "F1",
}
_CALIBRATION = {"calibration_slope": "Slope", "calibration_intercept": "Intercept", "brier": "Brier score"}
APPARENT = f"{TRAINING} (apparent)"
METRIC_COLUMNS = ["cohort", "model", "metric", "value", "low", "high"]


def metrics_of(
    outcome: NDArray, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool = False
) -> dict[str, Estimate]:
    scores, classes = predictions["score"].to_numpy(), classes_of(outcome)
    counts = {
        "patients": Estimate(len(classes)),
        "responders" if outcome.ndim == 1 else "events": Estimate(classes.sum()),
    }
    if outcome.ndim == 2:
        return counts | {"c_index": discrimination(outcome, scores, groups, out_of_fold=out_of_fold)}
    metrics = counts | {"auc": discrimination(outcome, scores, groups, out_of_fold=out_of_fold)}
    if has_both_classes(classes):
        metrics["auc_delong"] = delong(classes, scores)
        metrics["average_precision"] = Estimate(float(average_precision_score(classes, scores)))
    if "predicted" in predictions and len(classes):
        cells = confusion(classes, predictions["predicted"]).ravel().tolist()
        metrics |= class_metrics(classes, predictions["predicted"], groups)
        metrics |= dict(zip(("tn", "fp", "fn", "tp"), map(Estimate, cells), strict=True))
    if "probability" in predictions and len(classes):
        metrics["brier"] = brier(classes, predictions["probability"], groups)
        metrics |= calibration_line(classes, predictions["probability"].to_numpy(), groups)
    return metrics


def record_metrics(report: Report, cohort: str, model: str, metrics: Mapping[str, Estimate]) -> None:
    rows = [(cohort, model, name, *map(float, estimate)) for name, estimate in metrics.items()]
    report.data("metrics", pd.DataFrame(rows, columns=METRIC_COLUMNS))


def _compare(scores: Scores) -> pd.DataFrame:
    rows, outcome = [], scores.subjects.outcome
    for cohort, inside in scores.subjects.by_cohort().items():
        for other in list(scores.models)[1:]:
            shared = inside & scores.known(scores.name, other)
            one, two = (scores.models[name]["score"].to_numpy()[shared] for name in (scores.name, other))
            groups = scores.subjects.groups_in(shared)
            difference, p = compare_scores(outcome[shared], one, two, groups, out_of_fold=scores.is_out_of_fold(cohort))
            plain, plain_p = delong_test(outcome[shared], one, two) if outcome.ndim == 1 else (Estimate(np.nan), np.nan)
            rows.append((cohort, scores.name, other, int(shared.sum()), *difference, p, plain.low, plain.high, plain_p))
    columns = ["cohort", "model", "other", "patients", "difference", "low", "high", "p"]
    return pd.DataFrame(rows, columns=[*columns, "delong_low", "delong_high", "delong_p"])


def add_performance(report: Report, scores: Scores) -> None:
    """Fill `metrics.csv`, the first screen and the tables of performance."""
    outcome = scores.subjects.outcome
    results: dict[str, dict[str, dict[str, Estimate]]] = {}
    for cohort, inside in scores.subjects.by_cohort().items():
        for model, predictions in scores.models.items():
            rows = inside & scores.known(model)
            groups, fitted = scores.subjects.groups_in(rows), scores.is_fitted(cohort, model)
            metrics = metrics_of(outcome[rows], predictions[rows], groups, out_of_fold=fitted)
            results.setdefault(cohort, {})[model] = metrics
            record_metrics(report, cohort, model, metrics)
    state_result(report, scores, {cohort: own[scores.name] for cohort, own in results.items()})
    report.section("Performance")
    classified = [
        {
            "Cohort": scores.title(cohort),
            "Model": model,
            **{title: interval(metrics[name], 2) for name, title in _CLASS_METRICS.items()},
        }
        for cohort, own in results.items()
        for model, metrics in own.items()
        if "sensitivity" in metrics
    ]
    if classified:
        cells = pd.DataFrame(classified)
        own = cells["Model"] == scores.name
        caption = f"Classification by {scores.name} at the frozen threshold, with 95% intervals."
        report.table(cells[own].drop(columns="Model"), caption, "metrics")
        if not own.all():
            report.table(
                cells[~own], "The same for the other models, each at its own threshold.", "metrics", folded=True
            )
    if calibrated := {cohort: own[scores.name] for cohort, own in results.items() if "brier" in own[scores.name]}:
        cells = pd.DataFrame(
            {"Cohort": scores.title(cohort)} | {title: interval(own[name], 2) for name, title in _CALIBRATION.items()}
            for cohort, own in calibrated.items()
        )
        caption = (
            "Calibration, with 95% intervals. A slope under 1 means that the probabilities are too extreme, and an "
            "intercept over 0 that they are too low."
        )
        report.table(cells, caption, "metrics")
    if len(scores.models) > 1:
        _add_comparisons(report, scores, results)


def _add_comparisons(
    report: Report, scores: Scores, results: Mapping[str, Mapping[str, Mapping[str, Estimate]]]
) -> None:
    report.data("comparisons", tests := _compare(scores))
    p_of = tests.set_index(["cohort", "other"])["p"]
    rows = []
    for model in scores.models:
        rows.append([model])
        for cohort, own in results.items():
            fewer = own[model]["patients"].value != own[scores.name]["patients"].value
            count = f", n = {own[model]['patients'].value:,.0f}" * fewer
            p = "" if model == scores.name else p_value(p_of[cohort, model])
            rows[-1] += [interval(discrimination_in(own[model])) + count, p]
    header = [("", "Model"), *((scores.title(cohort), title) for cohort in results for title in (scores.measure, "p"))]
    caption = (
        f"{scores.measure} (95% CI) of each model, and a paired test against {scores.name} on the patients who "
        "have both scores. The p values are not adjusted for their number."
    )
    report.table(pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(header)), caption, "comparisons")
    for model in [] if scores.out_of_fold else list(scores.models)[1:]:
        if any(discrimination_in(own[model]).high < 0.5 for own in results.values()):
            report.caution(
                f"Low values of {model} go with the outcome, so the comparison is unfair to it. Reverse its sign."
            )
    for marker in scores.markers:
        own = tests[tests["other"] == marker].dropna(subset="p")
        if unproven := [f"{row.cohort} ({p_phrase(row.p)})" for row in own.itertuples() if not row.low > 0]:
            report.caution(f"It is not shown to be better than {marker} in {joined(unproven)}.")
