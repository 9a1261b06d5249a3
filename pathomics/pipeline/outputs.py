"""The tables that `train`, `evaluate` and `predict` share."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pathomics.cohort.patients import Cohort, LeftOut
from pathomics.core.errors import listing
from pathomics.core.tables import write_table
from pathomics.pipeline.output_folder import OutputFolder

if TYPE_CHECKING:
    from pathomics.explain.shapley import Explanation
    from pathomics.report.document import Report

log = logging.getLogger(__name__)
FEATURE_VALUES = "feature_values.csv"


def finish_report(report: "Report", results: OutputFolder, workers: int, *, quiet: bool = False) -> None:
    """`quiet` keeps the results off the screen."""
    report.write(results.staging, workers)
    results.commit()
    if not quiet:
        announce(report)
    log.info("Open %s. Its tables and figures are beside it.", results.out / "report.html")


def announce(report: "Report") -> None:
    for text in report.grave:
        log.warning("%s", text)
    for sentence in report.result:
        log.info("%s", sentence)


def announce_left_out(cohort: Cohort) -> None:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for entry in cohort.left_out:
        by_reason[entry.reason].append(entry.patient or entry.slide)
    for reason, names in by_reason.items():
        log.warning("Left out (%s): %s", reason, listing(names))


def write_left_out(out: Path, cohort: Cohort) -> None:
    write_table(out / "left_out.csv", LeftOut._fields, cohort.left_out)


def prediction_table(cohort: Cohort, predictions: pd.DataFrame) -> pd.DataFrame:
    people = {"patient": cohort.names, "cohort": [patient.cohort for patient in cohort.patients]}
    table = pd.DataFrame(people, cohort.names).join(predictions)
    if any(patient.label is not None for patient in cohort.patients):
        table["response"] = pd.Series([patient.label for patient in cohort.patients], table.index, object)
    return table


def shap_table(explanation: "Explanation") -> pd.DataFrame:
    patients = explanation.values.index
    front = pd.DataFrame({"patient": patients, "base_value": explanation.base_value}, patients)
    return pd.concat([front, explanation.values], axis=1)


def feature_table(explanation: "Explanation") -> pd.DataFrame:
    """The model's features, the most important first."""
    return explanation.features[explanation.importance.index].rename_axis("patient").reset_index()
