"""A saved model against the outcomes of new patients, at its frozen threshold."""

import logging
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd

from pathomics.analysis import methods
from pathomics.analysis.scores import Scores
from pathomics.cohort.patients import TRAINING, Cohort, read_cohort
from pathomics.cohort.settings import CohortSettings
from pathomics.cohort.subjects import Subjects
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError
from pathomics.core.threads import default_threads
from pathomics.learning.model import Model
from pathomics.learning.risk import RiskModel
from pathomics.pipeline.evaluation import add_evaluation
from pathomics.pipeline.study_data import clinical_tables
from pathomics.report.document import Report

log = logging.getLogger(__name__)
VALIDATION_PAGE = "validation.html"


class Validation:
    """Outcomes are read before any slide is, so that a mistake in them shows at once."""

    def __init__(self, model: Model, settings: CohortSettings) -> None:
        """Without `label` and `endpoints`, those of the model's study are used if the tables have their columns."""
        source = settings.cohort or settings.table
        assert source
        self._model, self._horizon = model, model.estimator.horizon if isinstance(model.estimator, RiskModel) else None
        self.workers = settings.threads or default_threads()
        self._table = FeatureTable(settings.table, settings.columns) if settings.table else None
        label = settings.label or (
            settings.columns.response if settings.columns.response != "response" or self._horizon else model.label
        )
        self._cohort = read_cohort(
            source,
            settings.columns,
            label=label,
            positive=settings.positive,
            negative=settings.negative,
            known=None if self._horizon else model.study.classes,
            beside=settings.table,
            default_cohort="new",
            label_is_optional=not (settings.label or settings.positive),
        )
        if not self._horizon and model.study.classes:
            self._cohort.classes = model.study.classes
        if self._table:
            self._table.match(self._cohort)
        tables = [table for table, _ in clinical_tables(self._cohort, self._table).tables]
        present = {
            name: pair
            for name, pair in model.study.endpoints.items()
            if all(any(table.find(column) for table in tables) for column in pair)
        }
        self._settings = replace(settings, label=label, endpoints=settings.endpoints or present)
        self._target = model.label if self._horizon and self._settings.endpoints else None
        if self._target and self._target not in self._settings.endpoints:
            raise PathomicsError(f"The model predicts {model.label}. Give 'endpoints={{{model.label}:[TIME,EVENT]}}'.")
        self._subjects(self._cohort)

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
        labelled = not validation._horizon and any(one.label is not None for one in validation._cohort.patients)
        return validation if labelled or validation._settings.endpoints else None

    def _subjects(self, cohort: Cohort) -> Subjects:
        return Subjects.of(cohort, clinical_tables(cohort, self._table), self._settings, self._target)

    def report(self, scored: Cohort, predictions: pd.DataFrame, trained_on: set[str]) -> Report | None:
        """None if no new patient has both a score and an outcome."""
        cohort, model, settings = deepcopy(self._cohort), self._model, self._settings
        cohort.leave_out(
            {entry.patient: entry.reason for entry in scored.left_out if entry.patient not in predictions.index}
        )
        cohort.leave_out({name: "not scored" for name in cohort.names if name not in predictions.index})
        seen = [
            one.name
            for one in cohort.patients
            if one.name in trained_on or (one.cohort == TRAINING and not model.study.marks)
        ]
        cohort.leave_out(dict.fromkeys(seen, "scored, but the model was trained on this patient"))
        if self._target or not settings.endpoints:
            lacking = np.isnan(np.column_stack([self._subjects(cohort).outcome]).sum(axis=1))
            cohort.leave_out(
                dict.fromkeys(np.array(cohort.names)[lacking].tolist(), f"scored, but has no {model.label}")
            )
        if not cohort.patients:
            return None
        cohort.patients.sort(key=lambda patient: patient.name)
        own = predictions.loc[cohort.names]
        scores = Scores(self._subjects(cohort), {"the model": own[["score", "probability", "predicted"]]})
        report = Report(f"Validation of the model of {model.label}")
        add_evaluation(
            report, scores, model.predicted_classes, settings.threads, self._horizon if self._target else None
        )
        report.result += [f"In its own study: {sentence}" for sentence in model.study.performance[:1]]
        if seen:
            report.caution(f"{len(seen):,} patients were in the model's training data, and are left out.")
        if outside := int(own["outside_training"].sum()):
            report.caution(f"{outside:,} of the {len(own):,} patients lie outside the training data. They are counted.")
        for text in model.study.cautions:
            report.caution(f"From its own study: {text}")
        frozen = (
            f"The saved model scored {len(own):,} patients. Its threshold, a score of "
            f"{model.estimator.threshold_:.6g}, and its calibration were frozen in training."
        )
        report.methods += [frozen, methods.statistics(scores)]
        return report
