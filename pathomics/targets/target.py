"""What every kind of outcome must say about itself, for learning, validation and the report."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from pathomics.stats.intervals import Estimate, among


class Calibration(NamedTuple):
    """From scores to predictions. Other kinds of target have their own, with a `threshold` that is NaN."""

    threshold: float
    slope: float
    intercept: float

    def probabilities(self, scores: ArrayLike) -> NDArray:
        return expit(self.slope * np.asarray(scores) + self.intercept)

    def predictions(self, scores: ArrayLike, patients: pd.Index) -> pd.DataFrame:
        values = np.asarray(scores)
        predicted = (values >= self.threshold).astype(int)
        return pd.DataFrame(
            {"score": values, "probability": self.probabilities(values), "predicted": predicted}, patients
        )


def is_known(values: NDArray) -> NDArray[np.bool_]:
    """For each patient's value, or row of values."""
    return ~np.isnan(np.column_stack([values])).any(axis=1)


@dataclass(frozen=True)
class Target(ABC):
    """Some patients' outcomes, NaN where unknown.

    The defaults here are for one score, which is higher for a *case*: a responder, or an event. `class_names` are then
    those of a low and of a high score.
    """

    values: NDArray
    name: str = ""
    class_names: tuple[str, ...] = ("negative", "positive")

    #: Its name in `task=` and in a saved model.
    kind: ClassVar[str]
    #: Discrimination in prose, with its article, and in `metrics.csv`; and there, the number of cases.
    measure: ClassVar[str]
    a_measure: ClassVar[str]
    metric: ClassVar[str]
    count_metric: ClassVar[str] = ""
    chance: ClassVar[float] = 0.5
    #: The strata in a message, and the settings that decide them.
    stratum_names: ClassVar[tuple[str, ...]]
    settings: ClassVar[str]
    #: Whether the values are the cohort table's label, and that label's column in `predictions.csv`.
    has_label: ClassVar[bool] = True
    label_heading: ClassVar[str] = "response"
    #: For a report's methods.
    statistics: ClassVar[str]
    CALIBRATION: ClassVar[Any] = Calibration

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows])

    def __len__(self) -> int:
        return len(self.values)

    @property
    def measure_heading(self) -> str:
        return self.measure[0].upper() + self.measure[1:]

    @property
    def known(self) -> NDArray[np.bool_]:
        return is_known(self.values)

    @property
    @abstractmethod
    def cases(self) -> NDArray[np.int64]:
        """Each patient's place in `outcome_names`."""

    @property
    def strata(self) -> NDArray[np.int64]:
        """What folds are stratified by: places in `stratum_names`."""
        return self.cases

    @property
    def outcomes(self) -> list[NDArray]:
        """For each score, what a member is fitted on."""
        return [self.values]

    @property
    def scaling(self) -> tuple[float, float]:
        """The factor and the offset that lead from `outcomes` to the values."""
        return 1.0, 0.0

    @property
    def score_columns(self) -> list[str]:
        return ["score"]

    def scores_in(self, predictions: pd.DataFrame) -> NDArray:
        """A number for each patient, or a row of them if there are several scores."""
        scores = predictions[self.score_columns].to_numpy(float)
        return scores if scores.shape[1] > 1 else scores[:, 0]

    def framed(self, scores: NDArray, patients: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(scores, patients, self.score_columns)

    def unscored(self) -> NDArray:
        return self.scores_in(pd.DataFrame(np.nan, range(len(self)), self.score_columns)).copy()

    def deciding_score(self, predictions: pd.DataFrame) -> NDArray[np.int64]:
        """For each patient, the score that explains the prediction."""
        return np.zeros(len(predictions), np.int64)

    def predicted_classes(self, predictions: pd.DataFrame) -> pd.Series | None:
        """Places in `class_names`, if there are any."""
        return predictions.get("predicted")

    def label_column(self, labels: pd.Series) -> pd.Series:
        return labels.astype("Int64")

    def label_in_words(self, label: float) -> str:
        return self.class_names[int(label)]

    def verdict(self, prediction: Mapping[str, Any]) -> tuple[str, float | None]:
        """A row of predictions in words, with its probability."""
        return self.class_names[int(prediction["predicted"])], float(prediction["probability"])

    def calibration_in_words(self, sensitivity: float | None) -> str:
        rule = f"was the highest with a sensitivity of {sensitivity:g}" if sensitivity else "maximised Youden's index"
        return (
            f"The threshold {rule}{self.threshold_for}, and probabilities come from Platt's scaling, both on "
            "out-of-fold scores."
        )

    @property
    def predicted_names(self) -> tuple[str, ...]:
        return tuple(f"predicted {name}" for name in self.class_names)

    @property
    def outcome_names(self) -> tuple[str, ...]:
        return self.class_names

    @property
    def cases_heading(self) -> str:
        """With the next two, only for a target that has a `count_metric`."""
        raise NotImplementedError

    @property
    def being_a_case(self) -> str:
        """Ends the sentence "how many patients ..."."""
        raise NotImplementedError

    @property
    def event(self) -> str:
        """What a probability is of."""
        raise NotImplementedError

    @property
    def threshold_for(self) -> str:
        """What a sentence on the threshold must add."""
        return ""

    @abstractmethod
    def effective_size(self) -> tuple[int, str, str]:
        """The count that limits an estimate's precision, its noun, and what follows that."""

    def discrimination(self, scores: NDArray, groups: NDArray | None = None, *, out_of_fold: bool = False) -> Estimate:
        """Over the patients who have a score."""
        scored = is_known(scores)
        return self[scored]._discrimination(scores[scored], among(groups, scored), out_of_fold)

    @abstractmethod
    def _discrimination(self, scores: NDArray, groups: NDArray | None, out_of_fold: bool) -> Estimate: ...

    def within_strata(self, scores: NDArray, strata: NDArray, groups: NDArray | None) -> Estimate | None:
        """Discrimination over pairs of patients from one stratum, if this kind has that."""
        return None

    @abstractmethod
    def compare(
        self, scores: NDArray, others: NDArray, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, float]:
        """The paired difference in discrimination, as cells of `comparisons.csv`."""

    def metrics(
        self, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool = False
    ) -> dict[str, Estimate]:
        """Of the scores, and of any other columns of `calibration`'s predictions."""
        discrimination = self.discrimination(self.scores_in(predictions), groups, out_of_fold=out_of_fold)
        cases = {self.count_metric: Estimate(int(self.cases.sum()))} if self.count_metric else {}
        return {"patients": Estimate(len(self)), **cases, self.metric: discrimination}

    def main_metrics(
        self, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, Estimate]:
        """What is measured for the main model only."""
        return {}

    def curves(self, model: str, predictions: pd.DataFrame, groups: NDArray | None) -> dict[str, pd.DataFrame]:
        """By the name of their table."""
        return {}

    @abstractmethod
    def loss(self, scores: NDArray, *, on_label_scale: bool) -> float:
        """What tuning makes least."""

    @abstractmethod
    def calibration(self, held_out_scores: ArrayLike, sensitivity: float | None) -> Any: ...

    def recalibration(self, held_out_scores: ArrayLike, sensitivity: float | None) -> Any:
        """For a learner that is surer of itself than it should be."""
        return self.calibration(held_out_scores, sensitivity)

    def marker_threshold(self, scores: NDArray, sensitivity: float | None) -> float | None:
        """None if a marker is given no classes."""
        return None
