"""The Cox models of one endpoint, as sentences, tables and forest plots."""

from functools import partial

import numpy as np
import pandas as pd

from pathomics.analysis.scores import Scores
from pathomics.analysis.tables import Tables
from pathomics.report.document import Report
from pathomics.report.figures.survival import forest_plot
from pathomics.report.formatting import interval, number, p_phrase, p_value
from pathomics.stats import hazards

_EVENTS_A_PARAMETER = 10


def _ratio(row: pd.Series) -> str:
    return interval(row[["hr", "low", "high"]], 2, ratio=True) if pd.notna(row["hr"]) else str(row["note"])


def add_models(report: Report, scores: Scores, tables: Tables, endpoint: str, contrast: str) -> None:
    cox, tests = (tables.rows(name, endpoint=endpoint) for name in ("cox", "survival_tests"))
    p_of = tests[tests["model"] == scores.name].set_index(["cohort", "test", "term"])["p"].to_dict()
    main = cox[(cox["model"] == scores.name) & (cox["term"] == scores.name)]
    cells = []
    for cohort, rows in main.groupby("cohort", sort=False):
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
                "p, added to covariates": p_value(
                    p_of.get(
                        (cohort, hazards.WALD, scores.name),
                        p_of.get((cohort, hazards.LIKELIHOOD_RATIO, scores.name), np.nan),
                    )
                ),
                "Events a parameter": number(adjusted["events_per_parameter"], 1),
                "Missing a value": f"{adjusted['left_out']:,}",
            }
        cells.append(
            cell | {"p, proportional hazards": p_value(p_of.get((cohort, hazards.PROPORTIONAL, scores.name), np.nan))}
        )
    caption = f"Cox models of {endpoint}, {contrast}, with 95% intervals."
    if len(main) > len(cells):
        caption += (
            " The gain over the covariates is a likelihood-ratio test or, with groups, a robust Wald test. Patients "
            "who miss a value are left out of the adjusted model."
        )
    report.table(pd.DataFrame(cells), caption, "cox")
    pooled = str(main["cohort"].iloc[-1])
    _state(
        report,
        scores,
        main[main["cohort"] == pooled],
        endpoint,
        contrast,
        p_of.get((pooled, hazards.PROPORTIONAL, scores.name), np.nan),
    )
    _add_terms(report, scores, cox, endpoint, pooled)
    if "subgroups" in tables and len(subgroups := tables.rows("subgroups", endpoint=endpoint, cohort=pooled)):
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
    phrases = [
        _ratio(row) + (" after adjustment" if row["analysis"] == "multivariable" else "")
        for _, row in fitted.iterrows()
    ]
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
                f"{analysis.capitalize()} Cox regression of {endpoint} in {scores.title(pooled)}. A covariate's ratio "
                "is for one unit of it."
            )
            report.figure(f"forest_{endpoint}" + ("_univariable" if analysis == "univariable" else ""), draw, caption)
    cells = {
        "Cohort": cox["cohort"],
        "Analysis": cox["analysis"],
        "Term": cox["name"],
        "Hazard ratio": cox.apply(_ratio, axis=1),
        "p": cox["p"].map(p_value),
    }
    cells |= {"Patients": cox["patients"].astype(str), "Events": cox["events"].astype(str)}
    report.table(pd.DataFrame(cells), f"Every term of the Cox models of {endpoint}.", "cox", folded=True)
