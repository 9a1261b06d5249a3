"""The scores that a report is about."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.clinical_data import ALL_VALIDATION, EVERYONE, ClinicalData
from pathomics.cohort.patients import TRAINING
from pathomics.targets.target import Target, is_known


@dataclass(frozen=True)
class Scores:
    """By model, the main one first: each patient's scores, and perhaps the rest of a calibration's predictions.

    `out_of_fold` says that the training cohort's are. `markers` names the models that are a clinical column.
    """

    clinical: ClinicalData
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
    def target(self) -> Target:
        return self.clinical.target

    def of(self, model: str) -> NDArray:
        return self.target.scores_in(self.models[model])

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
        return np.all([self.target.known, *(is_known(self.of(name)) for name in models)], axis=0)
