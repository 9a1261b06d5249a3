"""The tables that `train` and `predict` both write."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pathomics.cohort.patients import Cohort, LeftOut
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.tables import write_table

if TYPE_CHECKING:
    from pathomics.explain.shapley import Explanation

log = logging.getLogger(__name__)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    write_table(path, list(frame.columns), frame.astype(object).to_numpy().tolist())


def protect_inputs(out: Path, outputs: Iterable[str], inputs: Iterable[Path | None]) -> None:
    written = {(out / name).resolve() for name in outputs}
    for path in inputs:
        if path and path.resolve() in written:
            raise PathomicsError(f"{path} is an input, and writing to out={out} would replace it. Use another out=.")


def announce_left_out(cohort: Cohort) -> None:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for entry in cohort.left_out:
        by_reason[entry.reason].append(entry.patient or entry.slide)
    for reason, names in by_reason.items():
        log.warning("Left out (%s): %s", reason, listing(names))


def write_left_out(out: Path, cohort: Cohort) -> None:
    write_table(out / "left_out.csv", LeftOut._fields, cohort.left_out)


def write_predictions(out: Path, cohort: Cohort, predictions: pd.DataFrame, explanation: "Explanation") -> pd.DataFrame:
    """Write `predictions.csv` and `shap.csv`, and return the first."""
    names = [patient.name for patient in cohort.patients]
    people = pd.DataFrame({"patient": names, "cohort": [patient.cohort for patient in cohort.patients]}, names)
    table = people.join(predictions)
    if any(patient.label is not None for patient in cohort.patients):
        table["response"] = [patient.label for patient in cohort.patients]
    write_frame(out / "predictions.csv", table)
    write_frame(
        out / "shap.csv", people[["patient"]].assign(base_value=explanation.base_value).join(explanation.values)
    )
    return table
