"""All that is computed from a set of scores, wherever they came from."""

from dataclasses import dataclass

import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis.patients import characteristics, patient_flow
from pathomics.analysis.performance import Metrics, measure_performance
from pathomics.analysis.scores import Scores
from pathomics.analysis.sites import Confounding, compare_sites
from pathomics.analysis.survival import Split, analyse_survival
from pathomics.analysis.tables import METRIC_COLUMNS, Tables
from pathomics.cohort.patients import left_out_table
from pathomics.stats.intervals import Estimate


@dataclass(frozen=True)
class Evaluation:
    """`classes` name the predicted ones. There are no `metrics` if nobody has the outcome."""

    scores: Scores
    classes: tuple[str, ...]
    tables: Tables
    metrics: Metrics
    confounding: list[Confounding]
    splits: list[Split]

    @classmethod
    def of(
        cls,
        scores: Scores,
        classes: tuple[str, ...],
        workers: int,
        *,
        markers: pd.DataFrame | None = None,
        site_left_out: NDArray | None = None,
        site_predicted: pd.DataFrame | None = None,
    ) -> "Evaluation":
        """Survival is analysed for every model, or for the main one alone in a study of its rivals."""
        clinical, metrics, splits = scores.clinical, Metrics(), []
        tables = Tables(
            metrics=pd.DataFrame(columns=METRIC_COLUMNS),
            flow=patient_flow(clinical),
            left_out=left_out_table(clinical.cohort.left_out),
        )
        if len(table := characteristics(clinical, pd.DataFrame() if markers is None else markers)):
            tables.add("table1", table)
        if scores.target.known.any():
            metrics = measure_performance(scores, tables)
        confounding = compare_sites(scores, tables, site_left_out, site_predicted)
        if clinical.endpoints:
            splits = analyse_survival(
                scores, [scores.name] if scores.out_of_fold else list(scores.models), classes, tables, workers
            )
        return cls(scores, classes, tables, metrics, confounding, splits)

    @property
    def main(self) -> dict[str, dict[str, Estimate]]:
        """The main model's metrics, by cohort."""
        return {cohort: models[self.scores.name] for cohort, models in self.metrics.items()}
