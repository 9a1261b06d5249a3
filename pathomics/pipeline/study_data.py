"""Joins a cohort table with its slide files and feature table, accounting for every patient."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pathomics.cohort.clinical import ClinicalTables
from pathomics.cohort.duplicates import refuse_duplicates, row_marks
from pathomics.cohort.patients import TRAINING, Cohort, read_cohort
from pathomics.cohort.slide_features import FeatureFolder, Quality, Recipe
from pathomics.cohort.subjects import Subjects
from pathomics.cohort.table_features import Encoding, FeatureTable, TablePlan
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import FAMILIES, PAPER_FAMILIES
from pathomics.core.tables import folded
from pathomics.learning.folds import set_aside
from pathomics.omics.gene_sets import GeneSets, measured_in, read_gene_sets
from pathomics.pipeline.outputs import announce_left_out
from pathomics.pipeline.study_settings import StudySettings
from pathomics.pipeline.table_inputs import TableInputs
from pathomics.stats.discrimination import strata_of

log = logging.getLogger(__name__)
INTERNAL = "internal"
_MOST_GENE_SETS = 100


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
    tables: TablePlan
    log_expression: pd.DataFrame | None
    gene_sets: GeneSets

    @property
    def quality(self) -> dict[str, Quality]:
        return self.folder.quality if self.folder else {}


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
    aside = set_aside(strata_of(subjects.outcome[training]), subjects.groups[training], share, seed)
    for row in training.nonzero()[0][aside]:
        subjects.cohort.patients[row].cohort = INTERNAL


def _read_patients(settings: StudySettings) -> Cohort:
    """Those who have the outcome, sorted, so that no result depends on the order of a table's rows."""
    if settings.cohort is None or not (settings.features or settings.table or settings.expression or settings.clinical):
        raise PathomicsError(
            "train needs cohort=TABLE, and features=DIR (from extract), table=TABLE or expression=TABLE."
        )
    label = settings.label_column
    is_optional = bool(settings.target) and not settings.label
    cohort = read_cohort(
        settings.cohort,
        settings.columns,
        label=label,
        positive=settings.positive,
        negative=settings.negative,
        beside=settings.table,
        label_is_optional=is_optional,
    )
    _check_cohorts(cohort)
    if not settings.target:
        cohort.leave_out({patient.name: f"no {label}" for patient in cohort.patients if patient.label is None})
    cohort.patients.sort(key=lambda patient: patient.name)
    return cohort


def _plan_tables(
    settings: StudySettings, inputs: TableInputs, cohort: Cohort, sets: GeneSets
) -> tuple[Encoding, TablePlan]:
    training, outcomes = _training_names(cohort), settings.outcome_columns
    encoding = Encoding()
    plan = TablePlan(timepoints=settings.timepoints, changes=settings.changes * bool(settings.timepoints))
    if inputs.table:
        encoding = inputs.table.learn_encoding(inputs.table.choose(settings.table_columns, outcomes), training)
    if inputs.clinical:
        columns = inputs.clinical.choose(settings.clinical, outcomes, "clinical")
        plan = replace(plan, clinical=inputs.clinical.learn_encoding(columns, training))
    if inputs.expression:
        genes, raw = list(inputs.expression.values.columns), settings.counts == "vst"
        if raw and inputs.expression.scale != "counts":
            raise PathomicsError(
                f"counts=vst needs raw counts, but {settings.expression} holds {inputs.expression.scale} values."
            )
        if sets and not raw:
            genes = sorted({gene for own in sets.values() for gene in own})
        if held := sorted(set(map(folded, outcomes)).intersection(map(folded, inputs.expression.values.columns))):
            raise PathomicsError(
                f"{settings.expression} also holds the outcome ({listing(held)}). Keep only genes in it."
            )
        batches = sorted({one.batch for one in cohort.patients if one.cohort == TRAINING} - {""})
        plan = replace(plan, genes=genes, scale=inputs.expression.scale, raw_counts=raw, batches=batches * raw)
        if plan.scale == "counts" and not raw:
            counts = inputs.expression.values.loc[training]
            shares = counts.div(counts.sum(axis=1), axis=0).mean()
            plan = replace(plan, library={str(gene): float(f"{share:.2g}") for gene, share in shares.items()})
    return encoding, plan


def _gene_sets(settings: StudySettings, inputs: TableInputs) -> GeneSets:
    if not (settings.gene_sets and inputs.expression):
        return {}
    listed = read_gene_sets(settings.gene_sets)
    sets = measured_in(listed, inputs.expression.values.columns)
    if not 0 < len(sets) <= _MOST_GENE_SETS:
        raise PathomicsError(
            f"{len(sets)} sets of {settings.gene_sets} have a measured gene, and train compares 1 to "
            f"{_MOST_GENE_SETS}. Check the symbols, or choose fewer."
        )
    if absent := sorted({gene for own in listed.values() for gene in own}.difference(inputs.expression.values.columns)):
        log.warning("Genes of the sets that were not measured: %s", listing(absent))
    return sets


def _joined(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    features = pd.concat(parts.values(), axis=1)
    if features.columns.has_duplicates or features.columns.empty:
        clash = listing(features.columns[features.columns.duplicated()], 3) or "none at all"
        raise PathomicsError(
            f"The features need names of their own, but there are: {clash}. Choose with table_columns=."
        )
    return features


def gather_study(settings: StudySettings) -> StudyData:
    cohort = _read_patients(settings)
    table = FeatureTable(settings.table, settings.columns) if settings.table else None
    if table:
        table.match(cohort)
    # Beside slide features, a table of patients that gave the label is not asked for more.
    gave_label = (
        table and cohort.table and table.table.find(settings.label_column) and not table.table.is_same(cohort.table)
    )
    inputs = TableInputs.matched(
        cohort,
        settings.columns,
        None if gave_label and settings.features and not settings.table_columns else table,
        clinical=bool(settings.clinical),
        expression=settings.expression,
        scale=settings.expression_scale,
    )

    def subjects() -> Subjects:
        _training_names(cohort)
        return Subjects.of(cohort, clinical_tables(cohort, table), settings, settings.target)

    if target := subjects().target:
        cohort.leave_out(dict.fromkeys(target.values.index[np.isnan(target.times)], f"no {target.name} time or status"))
    parts, folder, recipe = dict[str, pd.DataFrame](), None, None
    if settings.features:
        cohort.look_for_slides(settings.slides)
        folder = FeatureFolder.at(settings.features)
        folder.match(cohort)
        _training_names(cohort)
        recipe = folder.learn_recipe(
            cohort, settings.families, settings.min_tumour_nuclei, settings.encoder, default=PAPER_FAMILIES
        )
        pooled = folder.read(cohort, recipe, str(folder.files[cohort.patients[0].slides[0]]))
        parts |= {family: pooled.filter(regex=f"^{family}-") for family in recipe.families}
    if settings.split:
        _split(subjects(), settings.split, settings.seed)
    sets = _gene_sets(settings, inputs)
    encoding, plan = _plan_tables(settings, inputs, cohort, sets)
    inputs.leave_out_unknown(cohort, encoding, plan)
    parts = {name: part.loc[cohort.names] for name, part in parts.items()} | inputs.features(cohort, encoding, plan)
    features = _joined(parts) if recipe else without_empty_rows(cohort, _joined(parts))
    if folder:
        refuse_duplicates({name: folder.marks[name] for name in cohort.names}, "slide", {})
    groups = dict(zip(cohort.names, subjects().groups, strict=True))
    for source, part in parts.items():
        if source not in FAMILIES or source == "pMENV":  # the others can be alike for want of nuclei
            marks = {name: [mark] for name, mark in row_marks(part.loc[cohort.names]).items()}
            refuse_duplicates(marks, f"{source} values", groups)
    tables = clinical_tables(cohort, table)
    markers = pd.DataFrame({name: tables.numbers(name, "markers") for name in settings.markers}, features.index)
    if strangers := [name for name in settings.patients if name not in features.index]:
        raise PathomicsError(f"patients= names {listing(strangers)}, who are not in the study. Check the ids.")
    announce_left_out(cohort)
    sources = {name: list(part.columns) for name, part in parts.items()}
    logs = inputs.expression.logs.loc[cohort.names] if inputs.expression else None
    return StudyData(subjects(), features, sources, markers, folder, recipe, encoding, plan, logs, sets)
