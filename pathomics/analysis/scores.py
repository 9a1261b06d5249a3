"""The scores that a report is about."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.patients import TRAINING
from pathomics.cohort.subjects import ALL_VALIDATION, EVERYONE, Subjects
from pathomics.stats.intervals import Estimate


@dataclass(frozen=True)
class Scores:
    """By model, the main one first: a `score`, and perhaps a `probability` and a `predicted` class, for each patient.

    `out_of_fold` says that the training cohort's are. `markers` names the models that are a clinical column.
    """

    subjects: Subjects
    models: Mapping[str, pd.DataFrame]
    out_of_fold: bool = False
    markers: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return next(iter(self.models))

    @property
    def main(self) -> pd.DataFrame:
        return self.models[self.name]

    @property
    def measure(self) -> str:
        return "C-index" if self.subjects.target else "AUC"

    @property
    def cases(self) -> str:
        """A heading for those who have the outcome."""
        name = self.subjects.classes[1]
        return "Events" if self.subjects.target else "Responders" if name == "responder" else name

    def is_out_of_fold(self, cohort: str) -> bool:
        return self.out_of_fold and cohort == TRAINING

    def is_fitted(self, cohort: str, *models: str) -> bool:
        """Whether any of these models' scores there come from cross-validation."""
        return self.is_out_of_fold(cohort) and not set(models) <= set(self.markers)

    def title(self, cohort: str, *, observed: bool = False) -> str:
        """What was `observed` is not out of fold."""
        if self.is_out_of_fold(cohort) and not observed:
            return f"{cohort} (out of fold)"
        return {EVERYONE: "all patients", ALL_VALIDATION: "all validation cohorts"}.get(cohort, cohort)

    def known(self, *models: str) -> NDArray[np.bool_]:
        """The patients who have an outcome and these models' scores."""
        columns = [self.subjects.outcome, *(self.models[name]["score"] for name in models)]
        return ~np.isnan(np.column_stack(columns).sum(axis=1))


def discrimination_in(metrics: Mapping[str, Estimate]) -> Estimate:
    return metrics["auc"] if "auc" in metrics else metrics["c_index"]
