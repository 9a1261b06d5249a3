"""A saved model against the outcomes of new patients, at its frozen threshold."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.scores import Scores
from pathomics.cohort.clinical_data import ClinicalData, clinical_tables
from pathomics.cohort.labels import LabelRules
from pathomics.cohort.patients import TRAINING, Cohort, read_cohort
from pathomics.cohort.settings import CohortSettings
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError
from pathomics.learning.model import Model
from pathomics.report.document import Report
from pathomics.report.sections import methods
from pathomics.report.sections.evaluation import evaluation_report

log = logging.getLogger(__name__)
VALIDATION_PAGE = "validation.html"
_SEEN = "scored, but the model was trained on this patient"


class Validation:
    """Outcomes are read before any slide is, so that a mistake in them shows at once."""

    def __init__(self, model: Model, settings: CohortSettings) -> None:
        """Without `label` and `endpoints`, those of the model's study are used if the tables have their columns."""
        source = settings.cohort or settings.table
        assert source
        self._model, self._has_label = model, model.target.has_label
        self._table = FeatureTable(settings.table, settings.columns) if settings.table else None
        label = settings.label or (
            settings.columns.response if settings.columns.response != "response" or not self._has_label else model.label
        )
        if settings.positive and not model.has_threshold:
            raise PathomicsError(f"positive= is for two classes, not for this {model.target.kind} model. Leave it out.")
        known = model.study.classes if self._has_label else None
        self._cohort = read_cohort(
            source,
            settings.columns,
            label=label,
            rules=LabelRules(model.target.kind, settings.positive, settings.negative, (), known),
            beside=settings.table,
            default_cohort="new",
            label_is_optional=not (settings.label or settings.positive),
        )
        if self._has_label and model.study.classes:
            self._cohort = replace(self._cohort, classes=model.study.classes)
        if self._table:
            self._cohort = self._table.match(self._cohort)
        tables = [table for table, _ in clinical_tables(self._cohort, self._table).tables]
        present = {
            name: pair
            for name, pair in model.study.endpoints.items()
            if all(any(table.find(column) for table in tables) for column in pair)
        }
        self._settings = replace(settings, label=label, endpoints=settings.endpoints or present)
        self._target = model.label if not self._has_label and self._settings.endpoints else None
        if self._target and self._target not in self._settings.endpoints:
            raise PathomicsError(f"The model predicts {model.label}. Give 'endpoints={{{model.label}:[TIME,EVENT]}}'.")
        self._clinical(self._cohort)

    @classmethod
    def if_possible(cls, model: Model, settings: CohortSettings) -> "Validation | None":
        """Outcomes that nobody asked about do not stop a prediction."""
        asked = bool(settings.label or settings.positive or settings.endpoints or settings.covariates)
        if not (settings.cohort or settings.table):
            if asked:
                raise PathomicsError("Outcomes are read from a table of patients. Give cohort=.")
            return None
        if not (asked or model.study.classes):  # it does not know which words were its positive class
            return None
        try:
            validation = cls(model, settings)
        except PathomicsError as error:
            if asked:
                raise
            log.warning("There will be no validation. %s", error)
            return None
        labelled = validation._has_label and any(one.label is not None for one in validation._cohort.patients)
        return validation if labelled or validation._settings.endpoints else None

    def _clinical(self, cohort: Cohort) -> ClinicalData:
        return ClinicalData.of(
            cohort, self._table, self._settings, self._target, getattr(self._model.target, "horizon", None)
        )

    def evaluate(self, scored: Cohort, predictions: pd.DataFrame, trained_on: set[str]) -> Evaluation | None:
        """None if no new patient has both a score and an outcome."""
        model, names = self._model, predictions.index
        cohort = self._cohort.without(
            {entry.patient: entry.reason for entry in scored.left_out if entry.patient not in names},
            {entry.patient: entry.kind for entry in scored.left_out},
        )
        cohort = cohort.without({name: "not scored" for name in cohort.names if name not in names})
        seen = [
            one.name
            for one in cohort.patients
            if one.name in trained_on or (one.cohort == TRAINING and not model.study.marks)
        ]
        cohort = cohort.without(dict.fromkeys(seen, _SEEN))
        if self._target or not self._settings.endpoints:
            lacking = np.array(cohort.names)[~self._clinical(cohort).target.known].tolist()
            cohort = cohort.without(dict.fromkeys(lacking, f"scored, but has no {model.label}"))
        if not (cohort := cohort.by_name()).patients:
            return None
        scores = Scores(self._clinical(cohort), {"the model": predictions.loc[cohort.names]})
        return Evaluation.of(scores, model.target.predicted_names, self._settings.workers)


def validation_report(model: Model, evaluation: Evaluation, predictions: pd.DataFrame) -> Report:
    report, cohort = (
        evaluation_report(f"Validation of the model of {model.label}", evaluation),
        evaluation.scores.clinical.cohort,
    )
    report.result += [f"In its own study: {sentence}" for sentence in model.study.performance[:1]]
    if seen := sum(entry.reason == _SEEN for entry in cohort.left_out):
        report.caution(f"{seen:,} patients were in the model's training data, and are left out.")
    if outside := int(predictions["outside_training"][cohort.names].sum()):
        report.caution(
            f"{outside:,} of the {len(cohort.names):,} patients lie outside the training data. They are counted."
        )
    for text in model.study.cautions:
        report.caution(f"From its own study: {text}")
    frozen = f"The saved model scored {len(cohort.names):,} patients. Its calibration was frozen in training"
    frozen += (
        f", and so was its threshold, a score of {model.estimator.threshold_:.6g}." if model.has_threshold else "."
    )
    report.methods += [frozen, methods.statistics(evaluation.scores)]
    return report
