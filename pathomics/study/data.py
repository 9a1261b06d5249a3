"""Joins a cohort table with its slide files and feature table, accounting for every patient."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.bags import Bags
from pathomics.cohort.clinical_data import ClinicalData, clinical_tables
from pathomics.cohort.duplicates import refuse_duplicates, row_marks
from pathomics.cohort.labels import LabelRules
from pathomics.cohort.patients import TRAINING, Cohort, read_cohort
from pathomics.cohort.slide_features import FeatureFolder, SlideFeatures
from pathomics.cohort.table_features import Encoding, FeatureTable, TablePlan
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import PAPER_FAMILIES
from pathomics.families import FAMILIES
from pathomics.learning.folds import set_aside
from pathomics.omics.gene_sets import GeneSets, measured_in, read_gene_sets
from pathomics.study.settings import StudySettings
from pathomics.study.sources import TableInputs, assemble

log = logging.getLogger(__name__)
INTERNAL = "internal"
_MOST_GENE_SETS = 100


@dataclass(frozen=True)
class StudyData:
    """`features` and `markers` have a row a patient. `sources` gives the columns of each family and table."""

    clinical: ClinicalData
    features: pd.DataFrame
    sources: dict[str, list[str]]
    markers: pd.DataFrame
    slides: SlideFeatures | None
    encoding: Encoding
    tables: TablePlan
    log_expression: pd.DataFrame | None
    gene_sets: GeneSets
    bags: Bags | None = None

    @property
    def training(self) -> NDArray[np.bool_]:
        return self.clinical.cohorts == TRAINING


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


def _require_training(cohort: Cohort) -> None:
    if not any(patient.cohort == TRAINING for patient in cohort.patients):
        cohort.log_left_out()
        raise PathomicsError(
            "No training patient is left. Check that the patients' and slides' ids agree between the inputs."
        )


def _split(clinical: ClinicalData, share: float, seed: int) -> Cohort:
    if any(name.casefold() == INTERNAL for name in clinical.by_cohort()):
        raise PathomicsError(
            f"split= makes a cohort called {INTERNAL}, but the table has one. Rename it, or leave split= out."
        )
    training = clinical.cohorts == TRAINING
    aside = np.zeros_like(training)
    aside[training] = set_aside(clinical.target[training].strata, clinical.groups[training], share, seed)
    patients = [
        replace(one, cohort=INTERNAL) if moved else one
        for one, moved in zip(clinical.cohort.patients, aside, strict=True)
    ]
    return replace(clinical.cohort, patients=patients)


def _read_patients(settings: StudySettings) -> Cohort:
    assert settings.cohort
    label, task = settings.label_column, "binary" if settings.target else str(settings.task)
    is_optional = bool(settings.target) and not settings.label
    cohort = read_cohort(
        settings.cohort,
        settings.columns,
        label=label,
        rules=LabelRules(task, settings.positive, settings.negative, settings.classes),
        beside=settings.table,
        label_is_optional=is_optional,
    )
    _check_cohorts(cohort)
    unlabelled = [] if settings.target else [patient.name for patient in cohort.patients if patient.label is None]
    return cohort.without(dict.fromkeys(unlabelled, f"no {label}")).by_name()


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
    if absent := sorted(
        {gene for genes in listed.values() for gene in genes}.difference(inputs.expression.values.columns)
    ):
        log.warning("Genes of the sets that were not measured: %s", listing(absent))
    return sets


def gather_study(settings: StudySettings) -> StudyData:
    cohort = _read_patients(settings)
    table = FeatureTable(settings.table, settings.columns) if settings.table else None
    if table:
        cohort = table.match(cohort)
    # Beside slide features, a table of patients that gave the label is not asked for more.
    gave_label = (
        table and cohort.table and table.table.find(settings.label_column) and not table.table.is_same(cohort.table)
    )
    cohort, inputs = TableInputs.matched(
        cohort,
        settings.columns,
        None
        if settings.learner.is_attention or (gave_label and settings.features and not settings.table_columns)
        else table,
        clinical=bool(settings.clinical),
        expression=settings.expression,
        scale=settings.expression_scale,
    )

    def clinical_of(cohort: Cohort) -> ClinicalData:
        _require_training(cohort)
        return ClinicalData.of(cohort, table, settings, settings.target, settings.horizon)

    unknown = np.array(cohort.names)[~clinical_of(cohort).target.known].tolist()
    cohort, slides = cohort.without(dict.fromkeys(unknown, f"no {settings.target} time or status")), None
    if settings.features:
        folder = FeatureFolder.at(settings.features, settings.embeddings, settings.encoder)
        _require_training(cohort := folder.match(cohort.with_slides_in(settings.slides)))
        provenance = folder.provenance_of(
            cohort, settings.families, settings.min_tumour_nuclei, settings.encoder, default=PAPER_FAMILIES
        )
        cohort, slides = folder.read(cohort, provenance, str(folder.files[folder.reference(cohort)]))
    if settings.split:
        cohort = _split(clinical_of(cohort), settings.split, settings.seed)
    _require_training(cohort)
    sets = _gene_sets(settings, inputs)
    encoding, plan = inputs.fit(settings, cohort, sets)
    cohort, features, sources = assemble(cohort, slides, inputs, encoding, plan)
    clinical, tables = clinical_of(cohort), clinical_tables(cohort, table)
    markers = pd.DataFrame({name: tables.numbers(name, "markers") for name in settings.markers}, features.index)
    logs = inputs.expression.logs.loc[cohort.names] if inputs.expression else None
    data = StudyData(clinical, features, sources, markers, slides, encoding, plan, logs, sets)
    _refuse_twins(data)
    if strangers := [name for name in settings.patients if name not in features.index]:
        raise PathomicsError(f"patients= names {listing(strangers)}, who are not in the study. Check the ids.")
    cohort.log_left_out()
    return data


def _refuse_twins(data: StudyData) -> None:
    groups = dict(zip(data.features.index, data.clinical.groups, strict=True))
    if data.slides:
        refuse_duplicates({name: data.slides.marks[name] for name in groups}, "slide", {})
    for source, columns in data.sources.items():
        if source not in FAMILIES or FAMILIES[source].identifies:
            marks = {name: [mark] for name, mark in row_marks(data.features[columns]).items()}
            refuse_duplicates(marks, f"{source} values", groups)
