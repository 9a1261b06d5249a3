"""Who was included and why not, and Table 1."""

import re
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

from pathomics.cohort.patients import LeftOut
from pathomics.cohort.subjects import EVERYONE, Subjects
from pathomics.report.document import Report
from pathomics.report.flow_figure import flow_diagram
from pathomics.report.words import UNDEFINED, counted, p_value
from pathomics.stats.groups import compare_groups

_SECTION, _MOST_REASONS, _MOST_SITES = "Patients", 8, 12


def add_flow(report: Report, subjects: Subjects) -> None:
    cohort = subjects.cohort
    gone = cohort.listed - set(cohort.names)
    last_reasons = {entry.patient: entry.reason for entry in cohort.left_out if entry.patient in gone}
    reasons = Counter(
        re.sub(r"^\d+ (\w+ nuclei), fewer than .*", r"too few \1", reason) for reason in last_reasons.values()
    )
    sizes = {name: int(rows.sum()) for name, rows in subjects.by_cohort().items()}
    steps = [("listed", "", len(cohort.listed))]
    steps += [("left out", *pair) for pair in reasons.most_common()] + [("included", *pair) for pair in sizes.items()]
    report.data("flow", pd.DataFrame(steps, columns=["step", "detail", "patients"]))
    report.data("left_out", pd.DataFrame(cohort.left_out, columns=list(LeftOut._fields)))
    shown = dict(reasons.most_common(_MOST_REASONS))
    if rest := len(gone) - sum(shown.values()):
        shown["other reasons"] = rest
    report.section(_SECTION)
    caption = "Patient flow. left_out.csv names each patient, slide and file that was not used."
    texts = {name: counted(size, "patient") for name, size in sizes.items()}
    report.figure("flow", partial(flow_diagram, len(cohort.listed), shown, texts), caption)
    if 10 * len(gone) > len(cohort.listed):
        report.caution(
            f"{len(gone):,} of the {len(cohort.listed):,} patients were left out, most often for this reason: "
            f"{reasons.most_common(1)[0][0]}."
        )


def _summaries(values: pd.Series, everyone: pd.Series) -> dict[str, str]:
    """By row of the table: the mean or each level's count, and how many are missing."""
    known = values.dropna()
    if isinstance(values.dtype, pd.CategoricalDtype):
        counts = known.value_counts(sort=False)
        rows = {
            str(level): f"{count:,} ({count / len(known):.0%})" if len(known) else UNDEFINED
            for level, count in counts.items()
        }
    else:
        digits = int(np.clip(2 - np.floor(np.log10(everyone.abs().mean() or 1)), 1, 8)) if len(known) else 1
        rows = {"mean (SD)": f"{known.mean():.{digits}f} ({known.std():.{digits}f})".replace("nan", UNDEFINED)}
    return rows | {"(missing)": f"{len(values) - len(known):,}"}


def add_characteristics(report: Report, subjects: Subjects, markers: pd.DataFrame) -> None:
    characteristics = dict(markers.items()) | dict(subjects.covariates.items())
    if 1 < len(set(subjects.sites) - {""}) <= _MOST_SITES:
        characteristics.setdefault(
            "site", pd.Series(subjects.sites, markers.index).replace("", None).astype("category")
        )
    if not characteristics:
        return
    labels, cohorts = pd.Series(subjects.labels, markers.index), subjects.by_cohort()
    names = subjects.cohort.classes.names
    classes = (
        {names[value]: (labels == value).to_numpy() for value in (1, 0)} if labels.notna().any() else {"all": True}
    )
    records, cells = [], []
    for name, values in characteristics.items():
        rows: dict[str, list[str]] = {level: [] for level in _summaries(values, values)}
        for cohort, inside in cohorts.items():
            test, p = compare_groups(values[inside], labels[inside], subjects.groups[inside])
            for group, own in classes.items():
                for level, text in _summaries(values[inside & own], values).items():
                    rows[level].append(text)
                    records.append((name, level, cohort, group, int((inside & own).sum()), text, test, p))
            for place, row in enumerate(rows.values()):
                row += ["" if place else p_value(p)] * (len(classes) > 1)
        if len(cohorts) > 1:
            test, p = compare_groups(values, pd.Series(subjects.cohorts, values.index), subjects.groups)
            records.append((name, "", EVERYONE, "between cohorts", len(values), "", test, p))
            for place, row in enumerate(rows.values()):
                row.append("" if place else p_value(p))
        if values.notna().all():
            del rows["(missing)"]
        cells += [["" if place else str(name), level, *row] for place, (level, row) in enumerate(rows.items())]
    columns = ["characteristic", "level", "cohort", "group", "patients", "summary", "test", "p"]
    report.data("table1", pd.DataFrame(records, columns=columns))
    header = [("", ""), ("", " ")]
    for cohort, inside in cohorts.items():
        header += [(cohort, f"{group}\n(n\u00a0=\u00a0{(inside & own).sum():,})") for group, own in classes.items()] + [
            (cohort, "p")
        ] * (len(classes) > 1)
    header += [("cohorts", "p")] * (len(cohorts) > 1)
    report.section(_SECTION)
    caption = (
        "Characteristics by cohort and outcome. Numbers are compared by Welch's t test or ANOVA, and categories by the "
        "chi-squared test, or Fisher's where an expected count is below 5."
    )
    if len(set(subjects.groups)) < len(labels):
        caption += " Where patients share a group, a score test over the groups takes their place."
    report.table(pd.DataFrame(cells, columns=pd.MultiIndex.from_tuples(header)), caption, "table1")
