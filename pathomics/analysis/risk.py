"""How well a risk score tells who has the event by each time."""

from functools import partial

import numpy as np
import pandas as pd

from pathomics.analysis.performance import record_metrics
from pathomics.analysis.scores import Scores
from pathomics.report.document import Report
from pathomics.report.survival_figures import auc_over_time
from pathomics.report.words import rounded
from pathomics.stats.intervals import Estimate
from pathomics.stats.survival import auc_at, status_at

_TITLES = {"auc_at_horizon": "AUC", "sensitivity": "Sensitivity", "specificity": "Specificity", "brier": "Brier score"}


def add_risk(report: Report, scores: Scores, horizon: float) -> None:
    endpoint = scores.subjects.target
    assert endpoint
    unit, cells, curves = endpoint.unit or endpoint.time_column, [], []
    for cohort, rows in scores.subjects.by_cohort().items():
        times, events = endpoint.times[rows], endpoint.events[rows]
        score, probability, predicted = scores.main[rows][["score", "probability", "predicted"]].to_numpy().T
        if events.any():
            moments = np.unique(np.quantile(times[events == 1], np.linspace(0.05, 0.9, 30)))
            curves += [(cohort, time, auc_at(times, events, score, time)) for time in moments]
        values = dict.fromkeys(_TITLES, np.nan) | {"auc_at_horizon": auc_at(times, events, score, horizon)}
        if not np.isnan(values["auc_at_horizon"]):
            cases, weights = status_at(times, events, horizon)
            values["sensitivity"] = np.average(predicted, weights=weights * cases)
            values["specificity"] = np.average(1 - predicted, weights=weights * (1 - cases))
            values["brier"] = np.average((probability - cases) ** 2, weights=weights)
        record_metrics(report, cohort, scores.name, {name: Estimate(value) for name, value in values.items()})
        cells.append(
            {"Cohort": scores.title(cohort), "High risk": f"{predicted.mean():.0%}"}
            | {_TITLES[name]: rounded(value) for name, value in values.items()}
        )
    report.section("Performance")
    report.table(
        pd.DataFrame(cells), f"Predicting an event by {horizon:g} ({unit}), weighted for censoring.", "metrics"
    )
    report.data("time_auc", table := pd.DataFrame(curves, columns=["cohort", "time", "auc"]))
    draw = partial(auc_over_time, table.assign(cohort=table["cohort"].map(scores.title)), unit)
    report.figure("time_auc", draw, "The AUC for an event by each time, against those who are followed for longer.")
