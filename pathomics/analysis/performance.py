"""Discrimination of every model in every cohort, the tests between them, and the study's main result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from pathomics.cohort.patients import TRAINING
from pathomics.cohort.subjects import ALL_VALIDATION, EVERYONE, Subjects
from pathomics.report.document import Report
from pathomics.report.words import UNDEFINED, counted, interval, joined, p_phrase, p_value
from pathomics.stats.calibration import brier
from pathomics.stats.classes import class_metrics, confusion
from pathomics.stats.discrimination import classes_of, compare_scores, discrimination
from pathomics.stats.roc import Estimate, has_both_classes

APPARENT = f"{TRAINING} (apparent)"
METRIC_COLUMNS = ["cohort", "model", "metric", "value", "low", "high"]
# Below this many patients in a class, an AUC of 0.75 has an interval of more than 0.15 either way.
_FEW = 20
_COHORTS_IN_RESULT = 4


@dataclass(frozen=True)
class Scores:
    """By model, the main one first: a `score`, and perhaps a `probability` and a `predicted` class, for each patient.

    `out_of_fold` says that the training cohort's are. `markers` names the models that are a clinical column.
    """

    subjects: Subjects
    models: Mapping[str, pd.DataFrame]
    out_of_fold: bool = False
    markers: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return next(iter(self.models))

    @property
    def main(self) -> pd.DataFrame:
        return self.models[self.name]

    @property
    def measure(self) -> str:
        return "C-index" if self.subjects.target else "AUC"

    def title(self, cohort: str) -> str:
        if self.out_of_fold and cohort == TRAINING:
            return f"{cohort} (out of fold)"
        return {EVERYONE: "all patients", ALL_VALIDATION: "all validation cohorts"}.get(cohort, cohort)

    def known(self, *models: str) -> NDArray[np.bool_]:
        """The patients who have an outcome and these models' scores."""
        columns = [self.subjects.outcome, *(self.models[name]["score"] for name in models)]
        return ~np.isnan(np.column_stack(columns).sum(axis=1))


def metrics_of(outcome: NDArray, predictions: pd.DataFrame) -> dict[str, Estimate]:
    scores, classes = predictions["score"].to_numpy(), classes_of(outcome)
    counts = {
        "patients": Estimate(len(classes)),
        "responders" if outcome.ndim == 1 else "events": Estimate(classes.sum()),
    }
    if outcome.ndim == 2:
        return counts | {"c_index": discrimination(outcome, scores)}
    metrics = counts | {"auc": discrimination(outcome, scores)}
    if has_both_classes(classes):
        metrics["average_precision"] = Estimate(float(average_precision_score(classes, scores)))
    if "predicted" in predictions and len(classes):
        cells = confusion(classes, predictions["predicted"]).ravel().tolist()
        metrics |= class_metrics(classes, predictions["predicted"])
        metrics |= dict(zip(("tn", "fp", "fn", "tp"), map(Estimate, cells), strict=True))
    if "probability" in predictions and len(classes):
        metrics["brier"] = brier(classes, predictions["probability"])
    return metrics


def record_metrics(report: Report, cohort: str, model: str, metrics: Mapping[str, Estimate]) -> None:
    rows = [(cohort, model, name, *map(float, estimate)) for name, estimate in metrics.items()]
    report.data("metrics", pd.DataFrame(rows, columns=METRIC_COLUMNS))


def _compare(scores: Scores) -> pd.DataFrame:
    rows, outcome = [], scores.subjects.outcome
    for cohort, inside in scores.subjects.by_cohort().items():
        for other in list(scores.models)[1:]:
            shared = inside & scores.known(scores.name, other)
            pair = (scores.models[name]["score"].to_numpy()[shared] for name in (scores.name, other))
            difference, p = compare_scores(outcome[shared], *pair)
            rows.append((cohort, scores.name, other, int(shared.sum()), *difference, p))
    return pd.DataFrame(rows, columns=["cohort", "model", "other", "patients", "difference", "low", "high", "p"])


def add_performance(report: Report, scores: Scores) -> None:
    """Fill `metrics.csv`, the first screen and the tables of performance."""
    outcome = scores.subjects.outcome
    results: dict[str, dict[str, dict[str, Estimate]]] = {}
    for cohort, inside in scores.subjects.by_cohort().items():
        for model, predictions in scores.models.items():
            rows = inside & scores.known(model)
            results.setdefault(cohort, {})[model] = metrics = metrics_of(outcome[rows], predictions[rows])
            record_metrics(report, cohort, model, metrics)
    _state_result(report, scores, {cohort: own[scores.name] for cohort, own in results.items()})
    report.section("Performance")
    classified = [
        {"Cohort": scores.title(cohort), "Model": model, **_cells(metrics, _CLASS_METRICS, 2)}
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
    if len(scores.models) > 1:
        _add_comparisons(report, scores, results)


_CLASS_METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "f1": "F1",
}


def _cells(metrics: Mapping[str, Estimate], titles: Mapping[str, str], digits: int) -> dict[str, str]:
    return {title: interval(metrics[name], digits) for name, title in titles.items() if name in metrics}


def discrimination_in(metrics: Mapping[str, Estimate]) -> Estimate:
    return metrics["auc"] if "auc" in metrics else metrics["c_index"]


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
    test = "a paired test" if scores.subjects.target else "DeLong's test"
    caption = (
        f"{scores.measure} (95% CI) of each model, and {test} against {scores.name} on the patients who have both "
        "scores. The p values are not adjusted for their number."
    )
    report.table(pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(header)), caption, "comparisons")
    for marker in scores.markers:
        own = tests[tests["other"] == marker].dropna(subset="p")
        if unproven := [f"{row.cohort} ({p_phrase(row.p)})" for row in own.itertuples() if not row.low > 0]:
            report.caution(f"It is not shown to be better than {marker} in {joined(unproven)}.")


def _state_result(report: Report, scores: Scores, results: Mapping[str, Mapping[str, Estimate]]) -> None:
    subjects, measure = scores.subjects, scores.measure
    counted_class = "events" if subjects.target else "responders"
    class_title = "Events" if subjects.target else f"{subjects.classes[1].capitalize()}s"
    shown = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
    report.key_figures = pd.DataFrame(
        {
            "Cohort": scores.title(cohort),
            "Patients": f"{own['patients'].value:,.0f}",
            class_title: f"{own[counted_class].value:,.0f}",
            f"{measure} (95% CI)": interval(discrimination_in(own)),
            **_cells(own, shown, 2),
            **_cells(own, {"brier": "Brier score"}, 3),
        }
        for cohort, own in results.items()
    ).fillna(UNDEFINED)
    values = {cohort: discrimination_in(own) for cohort, own in results.items()}
    defined = {cohort: value for cohort, value in values.items() if not np.isnan(value.value)}
    if len(defined) > _COHORTS_IN_RESULT:
        low, high = (extreme(value.value for value in defined.values()) for extreme in (min, max))
        phrases = [f"{low:.3f} to {high:.3f} in {len(defined)} cohorts"]
    else:
        phrases = [
            interval(value).replace("(", "(95% CI " if not place else "(")
            + (
                " in cross-validation"
                if scores.out_of_fold and cohort == TRAINING
                else f" in {cohort}" * (len(values) > 1)
            )
            for place, (cohort, value) in enumerate(defined.items())
        ]
    if phrases:
        target = subjects.target.name if subjects.target else subjects.label
        subject = f"The {scores.name}" + " model" * (scores.name != "ensemble") if scores.out_of_fold else scores.name
        report.result.append(
            f"{subject} predicted {target} with {'a' if subjects.target else 'an'} {measure} of {joined(phrases)}."
        )
    if undefined := [cohort for cohort in values if cohort not in defined]:
        report.caution(f"There is no {measure} for {joined(undefined)}, which lacks patients of one kind or the other.")
    if chance := [cohort for cohort, value in defined.items() if not value.low > 0.5]:
        report.caution(
            f"The result is no better than chance in {joined(chance)}: the 95% interval does not lie above 0.5."
        )
    smaller = {
        cohort: own["events"].value
        if subjects.target
        else min(own["responders"].value, own["patients"].value - own["responders"].value)
        for cohort, own in results.items()
    }
    noun = "event" if subjects.target else "patient"
    if small := [f"{cohort} has {counted(count, noun)}" for cohort, count in smaller.items() if 0 < count < _FEW]:
        report.caution(f"Estimates are imprecise: {joined(small)}{'' if subjects.target else ' in the smaller class'}.")
