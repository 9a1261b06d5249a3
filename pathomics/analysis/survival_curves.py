"""The Kaplan-Meier curves of one endpoint, their log-rank tests and their medians."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis import hazards
from pathomics.analysis.scores import Scores
from pathomics.cohort.clinical import Endpoint
from pathomics.report.document import Report
from pathomics.report.survival_figures import Curves, kaplan_meier_panels
from pathomics.report.words import interval, p_phrase
from pathomics.stats.cox import robust_log_rank
from pathomics.stats.survival import kaplan_meier, log_rank, median_survival

_LOG_RANK = "log-rank"


def add_all_curves(
    report: Report,
    scores: Scores,
    endpoint: Endpoint,
    predictors: pd.DataFrame,
    classified: list[str],
    classes: tuple[str, str],
) -> None:
    for model, values in predictors.items():
        name = f"km_{endpoint.name}" + f"_{model}" * (model != scores.name)
        if model in classified:
            groups = {classes[value]: (values == value).to_numpy() for value in (1, 0)}
        elif values.nunique() == 2:
            groups = {
                f"{model} = {value:g}": (values == value).to_numpy() for value in sorted(values.dropna().unique())[::-1]
            }
        elif model == scores.name:
            groups = {"everyone": np.ones(len(values), bool)}
        else:
            continue
        by = f" by {model}" if len(groups) > 1 else f" of everyone, since {model} has no threshold"
        caption = f"{endpoint.name}{by}: Kaplan-Meier curves with 95% bands. Ticks mark censoring."
        _add_curves(report, scores, endpoint, str(model), groups, name, caption)
    labels = scores.subjects.labels
    if not np.isnan(labels).all():
        groups = {scores.subjects.cohort.classes.names[value]: labels == value for value in (1, 0)}
        caption = f"{endpoint.name} by observed {scores.subjects.label}, for comparison."
        caption += " Response is known only after some time, which favours responders." * ("responder" in groups)
        _add_curves(
            report,
            scores,
            endpoint,
            f"observed {scores.subjects.label}",
            groups,
            f"km_observed_{endpoint.name}",
            caption,
        )


def _add_curves(
    report: Report, scores: Scores, endpoint: Endpoint, model: str, groups: dict[str, NDArray], name: str, caption: str
) -> None:
    times, events = endpoint.times, endpoint.events
    panels, member_of = {}, np.argmax(list(groups.values()), axis=0)
    for cohort, inside in scores.subjects.by_cohort(pooled=True).items():
        rows = inside & ~np.isnan(times) & np.any(list(groups.values()), axis=0)
        if not rows.any():
            continue
        compared, shared = (
            (times[rows], events[rows], member_of[rows], scores.subjects.cohorts[rows]),
            scores.subjects.groups_in(rows),
        )
        statistic, *_, p = log_rank(*compared) if shared is None else robust_log_rank(*compared, shared)
        if len(groups) > 1:
            test = pd.DataFrame([(model, _LOG_RANK, model, statistic, 1, p)], columns=hazards.TEST_COLUMNS)
            report.data("survival_tests", hazards.keyed(test, cohort, endpoint.name))
        samples = {
            group: (times[rows & own], events[rows & own], scores.subjects.groups_in(rows & own))
            for group, own in groups.items()
        }
        for group, sample in samples.items():
            if len(sample[0]):
                curve = kaplan_meier(*sample)
                report.data(
                    "kaplan_meier",
                    hazards.keyed(
                        curve.assign(model=model, group=group)[["model", "group", *curve]], cohort, endpoint.name
                    ),
                )
                median = [(model, group, len(sample[0]), int(sample[1].sum()), *median_survival(curve))]
                columns = ["model", "group", "patients", "events", "median", "low", "high"]
                report.data(
                    "survival_medians", hazards.keyed(pd.DataFrame(median, columns=columns), cohort, endpoint.name)
                )
        panels[scores.title(cohort, observed=model not in scores.models)] = Curves(
            samples, f"log-rank {p_phrase(p)}" * (len(groups) > 1)
        )
    if panels:
        report.figure(name, partial(kaplan_meier_panels, panels, endpoint.unit or endpoint.time_column), caption)


def add_medians(report: Report, scores: Scores, endpoint: Endpoint) -> None:
    if "survival_medians" not in report.tables:
        return
    cells = [
        {
            "Cohort": scores.title(row.cohort),
            "Group": row.group,
            "Events / patients": f"{row.events:,} / {row.patients:,}",
            "Median": "not reached" if np.isnan(row.median) else interval((row.median, row.low, row.high), 1),
        }
        for row in report.rows("survival_medians", endpoint=endpoint.name, model=scores.name).itertuples()
    ]
    caption = (
        f"Median {endpoint.name} in {endpoint.unit or 'the units of ' + endpoint.time_column}, with 95% intervals."
    )
    report.table(pd.DataFrame(cells), caption, "survival_medians", folded=True)
