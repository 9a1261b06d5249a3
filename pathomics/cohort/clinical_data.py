"""What is known of a study's patients apart from their features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.clinical import ClinicalTables, Endpoint
from pathomics.cohort.patients import TRAINING, Cohort
from pathomics.cohort.settings import CohortSettings
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError
from pathomics.stats.intervals import among
from pathomics.tables.table import folded
from pathomics.targets.target import Target
from pathomics.targets.tasks import TARGETS

EVERYONE, ALL_VALIDATION = "all", "all validation"


def clinical_tables(cohort: Cohort, table: FeatureTable | None) -> ClinicalTables:
    assert cohort.table
    first = (cohort.table, {patient.name: patient.rows for patient in cohort.patients})
    return ClinicalTables(cohort.names, [first, (table.table, table.rows)] if table else [first])


def rows_by_class(labels: NDArray, names: Sequence[str]) -> dict[str, NDArray[np.bool_]]:
    return {names[label]: labels == label for label in ((1, 0) if len(names) == 2 else range(len(names)))}


@dataclass(frozen=True)
class ClinicalData:
    """Everything has a row for each of the cohort's patients. The `target` to predict need not be the `label`."""

    cohort: Cohort
    label: str
    covariates: pd.DataFrame
    endpoints: list[Endpoint]
    target: Target

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        table: FeatureTable | None,
        settings: CohortSettings,
        endpoint: str | None = None,
        horizon: float | None = None,
    ) -> "ClinicalData":
        """The target is the label, unless an `endpoint` is named. Its `horizon` is by default one year."""
        tables = clinical_tables(cohort, table)
        names = {folded(patient.cohort) for patient in cohort.patients}
        if len(names) > 1 and (taken := names & {EVERYONE, ALL_VALIDATION}):
            raise PathomicsError(
                f"A cohort is called {taken.pop()}, which the tables use for pooled cohorts. Rename it."
            )
        categorical = {folded(name): name for name in settings.categorical}
        wanted = {folded(name): name for name in (*settings.covariates, *settings.categorical)}
        covariates = {name: tables.covariate(name, key in categorical) for key, name in wanted.items()}
        endpoints = {name: tables.endpoint(name, *columns) for name, columns in settings.endpoints.items()}
        frame = pd.DataFrame(covariates, pd.Index(cohort.names))
        labels = np.array([patient.label for patient in cohort.patients], float)
        target = (
            endpoints[endpoint].as_target(horizon)
            if endpoint
            else TARGETS[cohort.classes.task](labels, settings.label_column, cohort.classes.names)
        )
        return cls(cohort, settings.label_column, frame, list(endpoints.values()), target)

    def _each(self, attribute: str, kind: type) -> NDArray:
        return np.array([getattr(patient, attribute) for patient in self.cohort.patients], kind)

    @property
    def labels(self) -> NDArray[np.float64]:
        """NaN where there is none."""
        return self._each("label", float)

    def by_class(self) -> dict[str, NDArray[np.bool_]]:
        """Each observed class's rows, the positive one first. There are none for numbers, or without labels."""
        labels, names = self.labels, self.cohort.classes.names
        return {} if np.isnan(labels).all() else rows_by_class(labels, names)

    @property
    def sites(self) -> NDArray[np.str_]:
        return self._each("site", str)

    @property
    def groups(self) -> NDArray[np.str_]:
        return np.array([f"group {one.group}" if one.group else f"patient {one.name}" for one in self.cohort.patients])

    def groups_in(self, rows: NDArray) -> NDArray | None:
        """As the statistics take them: None if these patients are independent."""
        return among(self.groups, rows)

    @property
    def cohorts(self) -> NDArray[np.str_]:
        return self._each("cohort", str)

    def by_cohort(self, *, pooled: bool = False) -> dict[str, NDArray[np.bool_]]:
        """Each cohort's rows, the training cohort first. `pooled` adds the unions that differ from those."""
        cohorts = self.cohorts
        rows = {
            name: cohorts == name for name in sorted(set(cohorts.tolist()), key=lambda name: (name != TRAINING, name))
        }
        if pooled and len(rows) > 1:
            if TRAINING in rows and len(rows) > 2:
                rows[ALL_VALIDATION] = cohorts != TRAINING
            rows[EVERYONE] = np.ones(len(cohorts), bool)
        return rows
