"""A number."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pathomics.stats import regression
from pathomics.stats.calibration import LEAST_SLOPE
from pathomics.stats.classes import proportion
from pathomics.stats.intervals import Estimate
from pathomics.targets.target import Target


class Line(NamedTuple):
    """An observed value lies within `margin` of the predicted one 95 times in 100."""

    slope: float
    intercept: float
    margin: float
    threshold: float = np.nan

    def predictions(self, scores: ArrayLike, patients: pd.Index) -> pd.DataFrame:
        predicted = self.slope * np.asarray(scores) + self.intercept
        ends = {"low": predicted - self.margin, "high": predicted + self.margin}
        return pd.DataFrame({"score": scores, "predicted": predicted, **ends}, patients)


class Regression(Target):
    """Scores are in the values' own unit."""

    kind, measure, a_measure, metric, chance = "regression", "correlation", "a correlation", "pearson", 0.0
    stratum_names, settings = ("patients with low values", "patients with high values"), "label="
    outcome_names, label_heading, CALIBRATION = ("lower half", "upper half"), "observed", Line
    statistics = (
        "The correlation is Pearson's unless it is called Spearman's. Intervals and paired tests use the jackknife, on "
        "Fisher's scale for correlations and on the log scale for errors."
    )

    @property
    def cases(self) -> NDArray[np.int64]:
        """Values that tie with the median go to the smaller side."""
        middle = np.median(self.values) if len(self) else 0
        above, below = self.values > middle, self.values < middle
        return (above if above.sum() >= below.sum() else ~below).astype(np.int64)

    @property
    def scaling(self) -> tuple[float, float]:
        """To the spread of a balanced label, for which the members' penalties were chosen."""
        return 2 * float(self.values.std()) or 1.0, float(self.values.mean())

    @property
    def outcomes(self) -> list[NDArray]:
        factor, offset = self.scaling
        return [(self.values - offset) / factor]

    def predicted_classes(self, predictions: pd.DataFrame) -> None:
        return None

    def label_column(self, labels: pd.Series) -> pd.Series:
        return labels

    def label_in_words(self, label: float) -> str:
        return f"{label:,.0f}" if abs(label) >= 100 else f"{label:.3g}"

    def verdict(self, prediction: Mapping[str, Any]) -> tuple[str, None]:
        value, low, high = (self.label_in_words(prediction[name]) for name in ("predicted", "low", "high"))
        return f"{value} ({low} to {high})", None

    def calibration_in_words(self, sensitivity: float | None) -> str:
        return "A prediction's 95% interval reaches as far as the 95th percentile of the out-of-fold errors."

    def effective_size(self) -> tuple[int, str, str]:
        return len(self), "patient", ""

    def _discrimination(self, scores: NDArray, groups: NDArray | None, out_of_fold: bool) -> Estimate:
        return regression.pearson(self.values, scores, groups, out_of_fold=out_of_fold)

    def within_strata(self, scores: NDArray, strata: NDArray, groups: NDArray | None) -> Estimate:
        both = pd.DataFrame({"observed": self.values, "score": scores})
        observed, centred = (both - both.groupby(strata).transform("mean")).to_numpy().T
        return regression.pearson(observed, centred, groups)

    def compare(
        self, scores: NDArray, others: NDArray, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, float]:
        (difference, low, high), p = regression.compare_correlations(
            self.values, scores, others, groups, out_of_fold=out_of_fold
        )
        return {"difference": difference, "low": low, "high": high, "p": p}

    def metrics(
        self, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool = False
    ) -> dict[str, Estimate]:
        metrics, values = super().metrics(predictions, groups, out_of_fold=out_of_fold), self.values
        metrics["spearman"] = regression.spearman(values, self.scores_in(predictions), groups, out_of_fold=out_of_fold)
        if "predicted" in predictions and len(self):
            metrics |= regression.errors(values, predictions["predicted"].to_numpy(), groups)
            metrics["coverage"] = proportion((predictions["low"] <= values) & (values <= predictions["high"]), groups)
        return metrics

    def loss(self, scores: NDArray, *, on_label_scale: bool) -> float:
        return float(((scores - self.values) ** 2).sum())

    def _line(self, scores: NDArray, slope: float, intercept: float) -> Line:
        misses = np.sort(np.abs(self.values - slope * scores - intercept))
        return Line(slope, intercept, float(misses[: int(np.ceil(0.95 * (len(misses) + 1)))][-1]))

    def calibration(self, held_out_scores: ArrayLike, sensitivity: float | None) -> Line:
        return self._line(np.asarray(held_out_scores), 1.0, 0.0)

    def recalibration(self, held_out_scores: ArrayLike, sensitivity: float | None) -> Line:
        scores = np.asarray(held_out_scores)
        slope = max(float(np.cov(scores, self.values, ddof=0)[0, 1] / (scores.var() or 1)), LEAST_SLOPE)
        return self._line(scores, slope, float(self.values.mean() - slope * scores.mean()))
