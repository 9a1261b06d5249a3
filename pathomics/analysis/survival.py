"""Survival by prediction, for each endpoint: in each cohort, in the validation cohorts together, and in everyone."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis import hazards
from pathomics.analysis.hazards import Hazards
from pathomics.analysis.performance import Scores
from pathomics.cohort.clinical import Endpoint
from pathomics.cohort.subjects import class_names
from pathomics.core.threads import in_processes
from pathomics.report.document import Report
from pathomics.report.survival_figures import Curves, forest_plot, kaplan_meier_panels
from pathomics.report.words import interval, number, p_phrase, p_value
from pathomics.stats.survival import kaplan_meier, log_rank, median_survival

_LOG_RANK, _EVENTS_A_PARAMETER = "log-rank", 10


def _ratio(row: pd.Series) -> str:
    return interval(row[["hr", "low", "high"]], 2, ratio=True) if pd.notna(row["hr"]) else str(row["note"])


def _keyed(frame: pd.DataFrame, cohort: str, endpoint: str) -> pd.DataFrame:
    return frame.assign(cohort=cohort, endpoint=endpoint)[["cohort", "endpoint", *frame]]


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
            endpoint.times[rows], endpoint.events[rows], subjects.cohorts[rows], frame[rows]
        )
        for endpoint in subjects.endpoints
        for cohort, rows in cohorts.items()
    }
    calls = [(part, predictors, covariates) for part in parts.values()]
    classified = [name for name in predictors if "predicted" in scores.models[name]]
    for key, part in zip(parts, in_processes(Hazards.fitted, calls, workers), strict=True):
        cox = pd.DataFrame(part.cox, columns=hazards.COX_COLUMNS)
        cox.loc[cox["term"].isin(classified), "reference"] = classes[0]
        report.data("cox", _keyed(cox, *key))
        report.data("survival_tests", _keyed(pd.DataFrame(part.tests, columns=hazards.TEST_COLUMNS), *key))
        if covariates:
            report.data("subgroups", _keyed(pd.DataFrame(part.subgroups, columns=hazards.SUBGROUP_COLUMNS), *key))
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
        _add_all_curves(report, scores, endpoint, frame[predictors], classified, classes)
        _add_medians(report, scores, endpoint)
        _add_models(report, scores, endpoint.name, contrast)


def _add_all_curves(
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
        groups = {class_names(scores.subjects.label)[value]: labels == value for value in (1, 0)}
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
        statistic, p = log_rank(times[rows], events[rows], member_of[rows], scores.subjects.cohorts[rows])
        if len(groups) > 1:
            test = pd.DataFrame([(model, _LOG_RANK, model, statistic, 1, p)], columns=hazards.TEST_COLUMNS)
            report.data("survival_tests", _keyed(test, cohort, endpoint.name))
        samples = {group: (times[rows & own], events[rows & own]) for group, own in groups.items()}
        for group, sample in samples.items():
            if len(sample[0]):
                curve = kaplan_meier(*sample)
                report.data(
                    "kaplan_meier",
                    _keyed(curve.assign(model=model, group=group)[["model", "group", *curve]], cohort, endpoint.name),
                )
                median = [(model, group, len(sample[0]), int(sample[1].sum()), *median_survival(curve))]
                columns = ["model", "group", "patients", "events", "median", "low", "high"]
                report.data("survival_medians", _keyed(pd.DataFrame(median, columns=columns), cohort, endpoint.name))
        panels[scores.title(cohort)] = Curves(samples, f"log-rank {p_phrase(p)}" * (len(groups) > 1))
    if panels:
        report.figure(name, partial(kaplan_meier_panels, panels, endpoint.unit or endpoint.time_column), caption)


def _add_medians(report: Report, scores: Scores, endpoint: Endpoint) -> None:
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


def _add_models(report: Report, scores: Scores, endpoint: str, contrast: str) -> None:
    cox, tests = (report.rows(name, endpoint=endpoint) for name in ("cox", "survival_tests"))
    p_of = tests[tests["model"] == scores.name].set_index(["cohort", "test", "term"])["p"].to_dict()
    own = cox[(cox["model"] == scores.name) & (cox["term"] == scores.name)]
    cells = []
    for cohort, rows in own.groupby("cohort", sort=False):
        first = rows.iloc[0]
        cell = {
            "Cohort": scores.title(str(cohort)),
            "Events / patients": f"{first['events']:,} / {first['patients']:,}",
            "Hazard ratio": _ratio(first),
            "p": p_value(first["p"]),
        }
        for _, adjusted in rows[1:].iterrows():
            cell |= {
                "Adjusted ratio": _ratio(adjusted),
                "p, added to covariates": p_value(p_of.get((cohort, hazards.LIKELIHOOD_RATIO, scores.name), np.nan)),
                "Events a parameter": number(adjusted["events_per_parameter"], 1),
                "Missing a value": f"{adjusted['left_out']:,}",
            }
        cells.append(
            cell | {"p, proportional hazards": p_value(p_of.get((cohort, hazards.PROPORTIONAL, scores.name), np.nan))}
        )
    caption = f"Cox models of {endpoint}, {contrast}, with 95% intervals."
    if len(own) > len(cells):
        caption += (
            " The gain over the covariates is a likelihood-ratio test. Patients who miss a value are left out of the "
            "adjusted model."
        )
    report.table(pd.DataFrame(cells), caption, "cox")
    pooled = str(own["cohort"].iloc[-1])
    _state(
        report,
        scores,
        own[own["cohort"] == pooled],
        endpoint,
        contrast,
        p_of.get((pooled, hazards.PROPORTIONAL, scores.name), np.nan),
    )
    _add_terms(report, scores, cox, endpoint, pooled)
    if "subgroups" in report.tables and len(subgroups := report.rows("subgroups", endpoint=endpoint, cohort=pooled)):
        rows = []
        for covariate, levels in subgroups.groupby("covariate", sort=False):
            rows.append((covariate, *[np.nan] * 3, levels["interaction_p"].iloc[0], ""))
            rows += [
                (f"{row.level} (n = {row.patients:,})", row.hr, row.low, row.high, np.nan, "not fitted")
                for row in levels.itertuples()
            ]
        draw = partial(
            forest_plot,
            pd.DataFrame(rows, columns=["name", "ratio", "low", "high", "p", "note"]),
            "hazard ratio",
            "interaction p",
        )
        caption = (
            f"{endpoint} in subgroups of {scores.title(pooled)}, {contrast}. Numbers are split at their median. "
            "subgroups.csv has each cohort."
        )
        report.figure(f"subgroups_{endpoint}", draw, caption)


def _state(
    report: Report, scores: Scores, rows: pd.DataFrame, endpoint: str, contrast: str, proportional_p: float
) -> None:
    fitted = rows.dropna(subset="hr")
    phrases = [_ratio(row) + " after adjustment" * (row["analysis"] == "multivariable") for _, row in fitted.iterrows()]
    if phrases:
        report.result.append(
            f"The hazard ratio for {endpoint} in {scores.title(rows['cohort'].iloc[0])}, {contrast}, was "
            f"{', and '.join(phrases)}."
        )
    for row in rows[rows["hr"].isna()].itertuples():
        report.caution(f"The {row.analysis} Cox model of {endpoint} gives no ratio for {scores.name} ({row.note}).")
    if proportional_p < 0.05:
        report.caution(
            f"Hazards for {endpoint} are not proportional ({p_phrase(proportional_p)}), so its ratio is an average "
            "over time."
        )
    if (fitted["events_per_parameter"] < _EVENTS_A_PARAMETER).any():
        report.caution(
            f"The Cox model of {endpoint} has only {fitted['events_per_parameter'].min():.1f} events for each "
            "parameter."
        )


def _add_terms(report: Report, scores: Scores, cox: pd.DataFrame, endpoint: str, pooled: str) -> None:
    """Every term, in a table for all cohorts and a forest plot for the widest."""
    against = cox["reference"].map(lambda level: f" (against {level})" if level else "")
    cox = cox.assign(name=cox["term"] + against)
    for analysis in ("univariable", "multivariable"):
        rows = cox[(cox["cohort"] == pooled) & (cox["analysis"] == analysis)]
        rows = rows if analysis == "univariable" else rows[rows["model"] == scores.name]
        if rows["hr"].notna().any():
            draw = partial(
                forest_plot, rows.rename(columns={"hr": "ratio"}).assign(note="not estimable"), "hazard ratio"
            )
            caption = (
                f"{analysis.capitalize()} Cox regression of {endpoint} in {scores.title(pooled)}. A number's ratio is "
                "for one unit of it."
            )
            report.figure(f"forest_{endpoint}" + "_univariable" * (analysis == "univariable"), draw, caption)
    cells = {
        "Cohort": cox["cohort"],
        "Analysis": cox["analysis"],
        "Term": cox["name"],
        "Hazard ratio": cox.apply(_ratio, axis=1),
        "p": cox["p"].map(p_value),
    }
    cells |= {"Patients": cox["patients"].astype(str), "Events": cox["events"].astype(str)}
    report.table(pd.DataFrame(cells), f"Every term of the Cox models of {endpoint}.", "cox", folded=True)
