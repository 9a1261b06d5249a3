"""What `train`, `predict`, `evaluate` and `genomics` return."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pathomics.analysis.tables import METRIC_COLUMNS, Tables
from pathomics.cohort.patients import Cohort
from pathomics.core.extras import optional
from pathomics.explain.shapley import Explanations
from pathomics.learning.model import Model
from pathomics.outputs.folder import OutputFolder, output_folder
from pathomics.report.document import Report
from pathomics.report.figures.style import styled
from pathomics.targets.target import Target

if TYPE_CHECKING:
    from shap import Explanation as ShapExplanation

log = logging.getLogger(__name__)


class Figures(Mapping[str, Figure]):
    """By name. Each is drawn anew when it is asked for."""

    def __init__(self, drawings: Mapping[str, Callable[[], Figure]]) -> None:
        self._drawings = drawings

    def __getitem__(self, name: str) -> Figure:
        return styled(self._drawings[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._drawings)

    def __len__(self) -> int:
        return len(self._drawings)

    def __repr__(self) -> str:
        return f"Figures({list(self)})"


@dataclass(repr=False)
class Result:
    """`tables` holds, by name, the DataFrames that `write` saves as CSV. `report` has the words and the drawings."""

    command: str
    inputs: list[Path | None]
    workers: int
    tables: Tables
    report: Report

    @property
    def figures(self) -> Figures:
        return Figures(self.report.drawings)

    @property
    def metrics(self) -> pd.DataFrame:
        return self.tables.get("metrics", pd.DataFrame(columns=METRIC_COLUMNS))

    def _stage(self, folder: Path) -> None:
        self.report.write(folder, self.workers)

    def commit(self, folder: OutputFolder) -> None:
        self._stage(folder.staging)
        self.tables.write(folder.staging)
        folder.inputs += [path for path in self.inputs if isinstance(path, Path)]
        folder.commit()

    def write(self, out: str | Path) -> None:
        """Write what the command writes."""
        with output_folder(Path(out).expanduser(), self.command, self.inputs) as folder:
            self.commit(folder)

    def __repr__(self) -> str:
        return "\n".join(
            [self.report.title, *self.report.result, *(f"Caution: {text}" for text in self.report.cautions)]
        )

    def _repr_html_(self) -> str:
        return self.report.summary(tables=self.tables)


@dataclass(repr=False)
class ModelResult(Result):
    """Patients who were scored and explained by a model."""

    model: Model
    explanation: Explanations

    @property
    def predictions(self) -> pd.DataFrame:
        return self.tables["predictions"]

    @property
    def shap(self) -> pd.DataFrame:
        return self.tables["shap"]

    def to_shap(self) -> "ShapExplanation":
        """For the shap library's own plots."""
        parts, features = self.explanation.parts, self.explanation.features
        values = np.stack([part.values for part in parts], axis=-1)
        bases, scores = np.tile([part.base_value for part in parts], (len(values), 1)), np.s_[:] if parts[1:] else 0
        return optional("shap", "shap").Explanation(
            values[..., scores],
            bases[:, scores],
            features.to_numpy(),
            feature_names=list(features.columns),
            instance_names=list(features.index),
            output_names=[part.name for part in parts] if parts[1:] else None,
        )


def prediction_table(cohort: Cohort, target: Target, predictions: pd.DataFrame) -> pd.DataFrame:
    people = {"patient": cohort.names, "cohort": [patient.cohort for patient in cohort.patients]}
    table = pd.DataFrame(people, cohort.names).join(predictions)
    if (labels := pd.Series([patient.label for patient in cohort.patients], table.index, float)).notna().any():
        table[target.label_heading] = target.label_column(labels)
    return table


def delivered[R: Result](
    compute: Callable[[], R], out: str | Path | None, command: str, inputs: list[Path | None], names: Iterable[str]
) -> R:
    """Also written to any `out`, which is claimed first, so that a mistake in it shows before the work."""
    if out is None:
        return compute()
    with output_folder(Path(out).expanduser(), command, inputs, names) as folder:
        (result := compute()).commit(folder)
    return result
