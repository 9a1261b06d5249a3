"""The curves of each kind of target, and what goes with them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, singledispatch

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis.curves import Curve, Curves, curves_by_class, curves_of, precision_recall, roc
from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.scores import Scores
from pathomics.report.document import Report
from pathomics.report.figures import performance as figures
from pathomics.report.figures.style import LINES
from pathomics.report.figures.survival import auc_over_time
from pathomics.report.formatting import interval, joined, rounded
from pathomics.targets.binary import Binary
from pathomics.targets.multiclass import Multiclass
from pathomics.targets.regression import Regression
from pathomics.targets.survival import Survival
from pathomics.targets.target import Target

_OF_PROBABILITIES = {
    "calibration": (
        figures.calibration_curves,
        "Observed against predicted probability, in bins of equal size with 95% intervals",
    ),
    "decision_curve": (figures.decision_curves, "Net benefit of treating those whose probability reaches a threshold"),
}
_AT_HORIZON = {
    "auc_at_horizon": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "brier": "Brier score",
}
_OF_ALL_CLASSES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "kappa": "Cohen's kappa",
    "log_loss": "Log loss",
}
_OF_EACH_CLASS = {"auc": "AUC", "sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV"}
_OF_NUMBERS = {"spearman": "Spearman", "r2": "R²", "mae": "Mean absolute error", "rmse": "Root mean square error"}
_IN_UNITS = ("mae", "rmse", "bias")
_OF_THE_LINE = {"calibration_slope": "Slope", "bias": "Bias", "coverage": "Share within the interval"}
#: Names each ROC figure, and the models that it shows with the main one.
Beside = Mapping[str, Sequence[str]]


def _titled(evaluation: Evaluation, name: str) -> pd.DataFrame:
    table = evaluation.tables[name]
    return table.assign(cohort=table["cohort"].map(evaluation.scores.title))


def _scored(scores: Scores) -> dict[str, NDArray[np.bool_]]:
    known = scores.known(scores.name)
    return {name: rows & known for name, rows in scores.clinical.by_cohort().items() if (rows & known).any()}


def _cells(evaluation: Evaluation, cohort: str, titles: Mapping[str, str], suffix: str = "", digits: int = 2) -> dict:
    rows = evaluation.tables.rows("metrics", cohort=cohort, model=evaluation.scores.name).set_index("metric")
    return {
        title: interval(rows.loc[name + suffix, "value":], digits, ratio=name in _IN_UNITS)
        for name, title in titles.items()
    }


def _add_metrics(report: Report, evaluation: Evaluation, titles: Mapping[str, str], caption: str, digits: int) -> None:
    scores = evaluation.scores
    cells = [{"Cohort": scores.title(name)} | _cells(evaluation, name, titles, "", digits) for name in _scored(scores)]
    report.table(pd.DataFrame(cells), caption, "metrics")


@singledispatch
def add_curves(target: Target, report: Report, evaluation: Evaluation, beside: Beside) -> None:
    raise NotImplementedError


@add_curves.register
def _of_classes(target: Binary, report: Report, evaluation: Evaluation, beside: Beside) -> None:
    scores = evaluation.scores
    if not (cohorts := _scored(scores)):
        return

    def scored(others: Sequence[str], kind: Callable[..., Curve]) -> dict[str, Curves]:
        frame = pd.DataFrame({name: scores.models[name]["score"] for name in (scores.name, *others)})
        return {scores.title(name): curves_of(target.values[rows], frame[rows], kind) for name, rows in cohorts.items()}

    groups = {name: others for name, others in beside.items() if others} or {"": []}
    for place, (name, others) in enumerate(groups.items()):
        shown = others[: len(LINES) - 1]
        caption = f"ROC curves of {scores.name} and {name}." if name else f"ROC curves of {scores.name}."
        if len(shown) < len(others):
            caption += f" The first {len(shown)} of {len(others)} are drawn."
        report.figure(
            f"roc_{name.split()[-1]}" if place else "roc", partial(figures.roc_curves, scored(shown, roc)), caption
        )
    caption = "Precision-recall curves, with the average precision (AP). The dotted line is chance."
    draw = partial(figures.precision_recall_curves, scored(scores.markers[:3], precision_recall))
    report.figure("precision_recall", draw, caption)
    if "predicted" in scores.main:
        cells = {name: [evaluation.main[name][cell].value for cell in ("tn", "fp", "fn", "tp")] for name in cohorts}
        counts = {scores.title(name): np.reshape(values, (2, 2)) for name, values in cells.items()}
        draw = partial(figures.confusion_matrices, counts, target.class_names)
        report.figure("confusion", draw, "Confusion matrices, with each cell's share of its row.")
    for name, (picture, caption) in _OF_PROBABILITIES.items():
        if name in evaluation.tables:
            curves = _titled(evaluation, name)
            report.figure(name, partial(picture, curves), f"{caption}, for {curves['model'].iloc[0]}.")


@add_curves.register
def _of_risk(target: Survival, report: Report, evaluation: Evaluation, beside: Beside) -> None:
    scores, cells = evaluation.scores, []
    for cohort, rows in scores.clinical.by_cohort().items():
        values = evaluation.tables.rows("metrics", cohort=cohort, model=scores.name).set_index("metric")["value"]
        first = {"Cohort": scores.title(cohort), "High risk": f"{scores.main['predicted'][rows].mean():.0%}"}
        cells.append(first | {title: rounded(values[name]) for name, title in _AT_HORIZON.items()})
    caption = f"Predicting an event by {target.horizon:g} ({target.unit}), weighted for censoring."
    report.table(pd.DataFrame(cells), caption, "metrics")
    draw = partial(auc_over_time, _titled(evaluation, "time_auc"), target.unit)
    report.figure("time_auc", draw, "The AUC for an event by each time, against those who are followed for longer.")


@add_curves.register
def _of_several(target: Multiclass, report: Report, evaluation: Evaluation, beside: Beside) -> None:
    scores, names, cohorts = evaluation.scores, target.class_names, _scored(evaluation.scores)
    _add_metrics(report, evaluation, _OF_ALL_CLASSES, f"Classification by {scores.name}, with 95% intervals.", 2)
    counts = {
        cohort: evaluation.tables.rows("confusion", cohort=cohort)["patients"].to_numpy().reshape(len(names), -1)
        for cohort in cohorts
    }
    cells = [
        {"Cohort": scores.title(cohort), "Class": name, "Patients": f"{size:,}"}
        | _cells(evaluation, cohort, _OF_EACH_CLASS, f":{name}")
        for cohort in cohorts
        for name, size in zip(names, counts[cohort].sum(axis=1), strict=True)
    ]
    report.table(pd.DataFrame(cells), "Each class against the rest, with 95% intervals.", "metrics")
    everyone = np.sum(list(counts.values()), axis=0)
    if never := [name for place, name in enumerate(names) if everyone[place].any() and not everyone[:, place].any()]:
        report.caution(f"No patient is predicted {joined(never)}, since another class is always more probable.")
    if lacking := [scores.title(cohort) for cohort in cohorts if not counts[cohort].sum(axis=1).all()]:
        report.caution(f"Some classes have no patient in {joined(lacking)}, and means are over the others there.")
    values = scores.of(scores.name)
    curves = {
        scores.title(one): curves_by_class(target.values[rows], values[rows], names) for one, rows in cohorts.items()
    }
    report.figure("roc", partial(figures.roc_curves, curves), "ROC curves of each class against the rest.")
    draw = partial(figures.confusion_matrices, {scores.title(name): table for name, table in counts.items()}, names)
    report.figure("confusion", draw, "Confusion matrices, with each cell's share of its row.")
    draw = partial(figures.class_calibration, _titled(evaluation, "calibration"))
    report.figure("calibration", draw, f"{_OF_PROBABILITIES['calibration'][1]}, for each class.")


@add_curves.register
def _of_numbers(target: Regression, report: Report, evaluation: Evaluation, beside: Beside) -> None:
    scores, predicted = evaluation.scores, evaluation.scores.main["predicted"].to_numpy()
    caption = f"Predictions of {scores.name}, with 95% intervals. An R² below 0 is worse than the cohort's own mean."
    _add_metrics(report, evaluation, _OF_NUMBERS, caption, 3)
    caption = (
        "Calibration. A slope of observed on predicted under 1 means that the predictions are too extreme, and a bias "
        "over 0 that they are too high. A prediction's interval should hold 95% of the observed values."
    )
    _add_metrics(report, evaluation, _OF_THE_LINE, caption, 3)
    pictures = {
        "observed": (target.values, f"observed {target.name}", 1, "Observed against predicted values"),
        "residuals": (target.values - predicted, "observed less predicted", 0, "Errors against predicted values"),
    }
    for name, (values, label, slope, caption) in pictures.items():
        points = {scores.title(cohort): (predicted[rows], values[rows]) for cohort, rows in _scored(scores).items()}
        draw = partial(figures.scatters, points, f"predicted {target.name}", label, slope)
        report.figure(name, draw, f"{caption}, a dot a patient. The dotted line is a perfect prediction.")
