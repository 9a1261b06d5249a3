"""The curves of a binary outcome: ROC, precision and recall, confusion, calibration and decisions."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from pathomics.analysis.scores import Scores
from pathomics.report import performance_figures as figures
from pathomics.report.document import Report
from pathomics.report.figures import LINES
from pathomics.stats.calibration import calibration_curve, decision_curve
from pathomics.stats.classes import confusion

_OF_PROBABILITIES = {
    "calibration": (
        calibration_curve,
        figures.calibration_curves,
        "Observed against predicted probability, in bins of equal size with 95% intervals",
    ),
    "decision_curve": (
        lambda labels, probabilities, _: decision_curve(labels, probabilities),
        figures.decision_curves,
        "Net benefit of treating those whose probability reaches a threshold",
    ),
}


def add_curves(report: Report, scores: Scores, beside: Mapping[str, Sequence[str]]) -> None:
    """`beside` names each ROC figure and the models that it shows with the main one."""
    report.section("Performance")
    labels, known = scores.subjects.labels, scores.known(scores.name)
    cohorts = {name: rows & known for name, rows in scores.subjects.by_cohort().items() if (rows & known).any()}
    if not cohorts:
        return

    def scored(others: Sequence[str]) -> figures.Scored:
        frame = pd.DataFrame({name: scores.models[name]["score"] for name in (scores.name, *others)})
        return {scores.title(name): (labels[rows], frame[rows]) for name, rows in cohorts.items()}

    groups = {name: others for name, others in beside.items() if others} or {"": []}
    for place, (name, others) in enumerate(groups.items()):
        shown = others[: len(LINES) - 1]
        caption = f"ROC curves of {scores.name}" + f" and {name}" * bool(name) + "."
        caption += f" The first {len(shown)} of {len(others)} are drawn." * (len(shown) < len(others))
        report.figure(
            f"roc_{name.split()[-1]}" if place else "roc", partial(figures.roc_curves, scored(shown)), caption
        )
    caption = "Precision-recall curves, with the average precision (AP). The dotted line is chance."
    report.figure("precision_recall", partial(figures.precision_recall_curves, scored(scores.markers[:3])), caption)
    if "predicted" in scores.main:
        counts = {
            scores.title(name): confusion(labels[rows], scores.main["predicted"][rows])
            for name, rows in cohorts.items()
        }
        draw = partial(figures.confusion_matrices, counts, scores.subjects.classes)
        report.figure("confusion", draw, "Confusion matrices, with each cell's share of its row.")
    calibrated = [name for name, predictions in scores.models.items() if "probability" in predictions]
    for model in calibrated[:1]:
        probabilities, usable = scores.models[model]["probability"].to_numpy(), scores.known(model)
        for name, (compute, picture, caption) in _OF_PROBABILITIES.items():
            for cohort, rows in cohorts.items():
                if (rows & usable).any():
                    curve = compute(
                        labels[rows & usable], probabilities[rows & usable], scores.subjects.groups_in(rows & usable)
                    )
                    report.data(name, curve.assign(cohort=cohort, model=model)[["cohort", "model", *curve]])
            curves = report.tables[name].assign(cohort=report.tables[name]["cohort"].map(scores.title))
            report.figure(name, partial(picture, curves), f"{caption}, for {model}.")
