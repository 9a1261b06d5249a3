"""Joins a cohort table with its slide files and feature table, accounting for every patient."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.patients import TRAINING, Cohort, read_cohort
from pathomics.cohort.slide_features import FeatureFolder, Recipe
from pathomics.cohort.table_features import Encoding, FeatureTable
from pathomics.core.errors import PathomicsError, listing
from pathomics.pipeline.outputs import announce_left_out
from pathomics.pipeline.study_settings import StudySettings


@dataclass(frozen=True)
class StudyData:
    """`features` and the arrays have a row for each of the cohort's patients, in its order."""

    cohort: Cohort
    features: pd.DataFrame
    label: str
    recipe: Recipe | None
    encoding: Encoding

    @property
    def labels(self) -> NDArray[np.int64]:
        return np.array([patient.label for patient in self.cohort.patients])

    @property
    def cohorts(self) -> NDArray[np.str_]:
        return np.array([patient.cohort for patient in self.cohort.patients])

    @property
    def groups(self) -> NDArray[np.str_]:
        return np.array([f"group {one.group}" if one.group else f"patient {one.name}" for one in self.cohort.patients])


def _check_cohorts(cohort: Cohort) -> None:
    names = sorted({patient.cohort for patient in cohort.patients})
    if names and TRAINING not in names:
        raise PathomicsError(
            f"No patient's cohort is {TRAINING}; there are {listing(names)}. Call the one to fit on {TRAINING}."
        )
    trained = {patient.group for patient in cohort.patients if patient.cohort == TRAINING and patient.group}
    if split := sorted({one.group for one in cohort.patients if one.cohort != TRAINING and one.group in trained}):
        raise PathomicsError(
            f"Group {listing(split)} is in both the training cohort and a validation cohort, which would then not be "
            "independent. Put each group on one side."
        )


def _training_names(cohort: Cohort) -> list[str]:
    names = [patient.name for patient in cohort.patients if patient.cohort == TRAINING]
    if not names:
        announce_left_out(cohort)
        raise PathomicsError(
            "No training patient is left. Check that the patients' and slides' ids agree between the inputs."
        )
    return names


def without_empty_rows(cohort: Cohort, features: pd.DataFrame) -> pd.DataFrame:
    """Imputation would give a patient without a single value a confident, average score."""
    empty = features.isna().all(axis=1)
    cohort.leave_out(dict.fromkeys(features.index[empty], "every feature is missing"))
    return features[~empty]


def gather_study(settings: StudySettings) -> StudyData:
    if settings.cohort is None or not (settings.features or settings.table):
        raise PathomicsError("train needs cohort=TABLE, and features=DIR (from extract) or table=TABLE or both.")
    label = settings.label or settings.columns.response
    cohort = read_cohort(settings.cohort, settings.columns, label=label, positive=settings.positive)
    _check_cohorts(cohort)
    cohort.leave_out({patient.name: f"no {label}" for patient in cohort.patients if patient.label is None})
    # Sorted, so that no result depends on the order of a table's rows.
    cohort.patients.sort(key=lambda patient: patient.name)
    parts, recipe, encoding = [], None, Encoding()
    table = FeatureTable(settings.table, settings.columns) if settings.table else None
    if table:
        columns = table.choose(settings.table_columns, [label, settings.columns.response])
        table.match(cohort)
    if settings.features:
        folder = FeatureFolder.at(settings.features)
        folder.match(cohort)
        _training_names(cohort)
        recipe = folder.learn_recipe(cohort, settings.families, settings.min_tumour_nuclei)
        parts.append(folder.read(cohort, recipe, str(folder.files[cohort.patients[0].slides[0]])))
    training = _training_names(cohort)
    if table:
        encoding = table.learn_encoding(columns, training)
        parts.append(table.encode(encoding, [patient.name for patient in cohort.patients]))
    features = pd.concat(parts, axis=1)
    if features.columns.has_duplicates or features.columns.empty:
        clash = listing(features.columns[features.columns.duplicated()], 3) or "none at all"
        raise PathomicsError(
            f"The features need names of their own, but there are: {clash}. Choose with table_columns=."
        )
    features = features if recipe else without_empty_rows(cohort, features)
    _training_names(cohort)
    announce_left_out(cohort)
    return StudyData(cohort, features, label, recipe, encoding)
