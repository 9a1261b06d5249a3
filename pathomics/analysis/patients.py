"""Who was included and why not, and Table 1."""

from collections import Counter

import numpy as np
import pandas as pd

from pathomics.cohort.clinical_data import EVERYONE, ClinicalData
from pathomics.stats.groups import compare_groups

_UNDEFINED = "\N{EN DASH}"
_MOST_SITES = 12
BETWEEN_COHORTS, MISSING = "between cohorts", "(missing)"


def patient_flow(clinical: ClinicalData) -> pd.DataFrame:
    cohort = clinical.cohort
    gone = cohort.listed - set(cohort.names)
    last_reasons = {entry.patient: entry.kind or entry.reason for entry in cohort.left_out if entry.patient in gone}
    steps = [
        ("listed", "", len(cohort.listed)),
        *(("left out", *pair) for pair in Counter(last_reasons.values()).most_common()),
    ]
    steps += [("included", name, int(rows.sum())) for name, rows in clinical.by_cohort().items()]
    return pd.DataFrame(steps, columns=["step", "detail", "patients"])


def _summaries(values: pd.Series, everyone: pd.Series) -> dict[str, str]:
    """By row of the table: the mean or each level's count, and how many are missing."""
    known = values.dropna()
    if isinstance(values.dtype, pd.CategoricalDtype):
        counts = known.value_counts(sort=False)
        rows = {
            str(level): f"{count:,} ({count / len(known):.0%})" if len(known) else _UNDEFINED
            for level, count in counts.items()
        }
    else:
        digits = int(np.clip(2 - np.floor(np.log10(everyone.abs().mean() or 1)), 1, 8)) if len(known) else 1
        rows = {"mean (SD)": f"{known.mean():.{digits}f} ({known.std():.{digits}f})".replace("nan", _UNDEFINED)}
    return rows | {MISSING: f"{len(values) - len(known):,}"}


def characteristics(clinical: ClinicalData, markers: pd.DataFrame) -> pd.DataFrame:
    columns, patients = dict(markers.items()) | dict(clinical.covariates.items()), clinical.covariates.index
    if 1 < len(set(clinical.sites) - {""}) <= _MOST_SITES:
        columns.setdefault("site", pd.Series(clinical.sites, patients).replace("", None).astype("category"))
    cohorts, classes = clinical.by_cohort(), clinical.by_class()
    labels = pd.Series(clinical.labels if classes else np.nan, patients)
    records = []
    for name, values in columns.items():
        for cohort, inside in cohorts.items():
            test = compare_groups(values[inside], labels[inside], clinical.groups[inside])
            for group, members in (classes or {"all": np.ones(len(patients), bool)}).items():
                rows = inside & members
                summaries = _summaries(values[rows], values)
                records += [
                    (name, level, cohort, group, int(rows.sum()), text, *test) for level, text in summaries.items()
                ]
        if len(cohorts) > 1:
            test = compare_groups(values, pd.Series(clinical.cohorts, patients), clinical.groups)
            records.append((name, "", EVERYONE, BETWEEN_COHORTS, len(values), "", *test))
    return pd.DataFrame(
        records, columns=["characteristic", "level", "cohort", "group", "patients", "summary", "test", "p"]
    )
