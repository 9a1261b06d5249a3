"""Joins a cohort table with its slide files and feature table, accounting for every patient."""

from dataclasses import dataclass

import pandas as pd

from pathomics.cohort.clinical import ClinicalTables
from pathomics.cohort.patients import TRAINING, Cohort, read_cohort
from pathomics.cohort.slide_features import FeatureFolder, Recipe
from pathomics.cohort.subjects import Subjects
from pathomics.cohort.table_features import Encoding, FeatureTable
from pathomics.core.errors import PathomicsError, listing
from pathomics.learning.folds import set_aside
from pathomics.pipeline.outputs import announce_left_out
from pathomics.pipeline.study_settings import StudySettings
from pathomics.stats.discrimination import classes_of

INTERNAL = "internal"


@dataclass(frozen=True)
class StudyData:
    """`features` and `markers` have a row for each subject. `sources` gives the columns of each family and table."""

    subjects: Subjects
    features: pd.DataFrame
    sources: dict[str, list[str]]
    markers: pd.DataFrame
    folder: FeatureFolder | None
    recipe: Recipe | None
    encoding: Encoding


def clinical_tables(cohort: Cohort, table: FeatureTable | None) -> ClinicalTables:
    assert cohort.table
    own = (cohort.table, {patient.name: patient.rows for patient in cohort.patients})
    return ClinicalTables(cohort.names, [own, (table.table, table.rows)] if table else [own])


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


def _split(subjects: Subjects, share: float, seed: int) -> None:
    if any(name.casefold() == INTERNAL for name in subjects.by_cohort()):
        raise PathomicsError(
            f"split= makes a cohort called {INTERNAL}, but the table has one. Rename it, or leave split= out."
        )
    training = subjects.cohorts == TRAINING
    aside = set_aside(classes_of(subjects.outcome[training]), subjects.groups[training], share, seed)
    for row in training.nonzero()[0][aside]:
        subjects.cohort.patients[row].cohort = INTERNAL


def gather_study(settings: StudySettings) -> StudyData:
    if settings.cohort is None or not (settings.features or settings.table):
        raise PathomicsError("train needs cohort=TABLE, and features=DIR (from extract) or table=TABLE or both.")
    label = settings.label_column
    cohort = read_cohort(settings.cohort, settings.columns, label=label, positive=settings.positive)
    _check_cohorts(cohort)
    cohort.leave_out({patient.name: f"no {label}" for patient in cohort.patients if patient.label is None})
    # Sorted, so that no result depends on the order of a table's rows.
    cohort.patients.sort(key=lambda patient: patient.name)
    parts, folder, recipe, encoding = dict[str, pd.DataFrame](), None, None, Encoding()
    table = FeatureTable(settings.table, settings.columns) if settings.table else None
    if table:
        columns = table.choose(settings.table_columns, settings.outcome_columns)
        table.match(cohort)
    if settings.features:
        folder = FeatureFolder.at(settings.features)
        folder.match(cohort)
        _training_names(cohort)
        recipe = folder.learn_recipe(cohort, settings.families, settings.min_tumour_nuclei)
        pooled = folder.read(cohort, recipe, str(folder.files[cohort.patients[0].slides[0]]))
        parts |= {family: pooled.filter(regex=f"^{family}-") for family in recipe.families}
    _training_names(cohort)
    if settings.split:
        _split(Subjects.of(cohort, clinical_tables(cohort, table), settings), settings.split, settings.seed)
    if table:
        encoding = table.learn_encoding(columns, _training_names(cohort))
        parts["table"] = table.encode(encoding, cohort.names)
    features = pd.concat(parts.values(), axis=1)
    if features.columns.has_duplicates or features.columns.empty:
        clash = listing(features.columns[features.columns.duplicated()], 3) or "none at all"
        raise PathomicsError(
            f"The features need names of their own, but there are: {clash}. Choose with table_columns=."
        )
    features = features if recipe else without_empty_rows(cohort, features)
    _training_names(cohort)
    tables = clinical_tables(cohort, table)
    markers = pd.DataFrame({name: tables.numbers(name, "markers") for name in settings.markers}, features.index)
    subjects = Subjects.of(cohort, tables, settings)
    if strangers := [name for name in settings.patients if name not in features.index]:
        raise PathomicsError(f"patients= names {listing(strangers)}, who are not in the study. Check the ids.")
    announce_left_out(cohort)
    sources = {name: list(part.columns) for name, part in parts.items()}
    return StudyData(subjects, features, sources, markers, folder, recipe, encoding)
