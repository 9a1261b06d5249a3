"""One of three or more classes. Each has a score of its own, against the rest."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from pathomics.stats import multiclass
from pathomics.stats.calibration import calibration_curve
from pathomics.stats.classes import class_metrics
from pathomics.stats.intervals import Estimate
from pathomics.stats.roc import auc
from pathomics.targets.target import Target


def _columns(kind: str, names: Sequence[str]) -> list[str]:
    return [f"{kind}_{name}" for name in names]


class Softmax(NamedTuple):
    names: Sequence[str]
    slope: float
    intercepts: NDArray
    threshold: float = np.nan

    def probabilities(self, scores: ArrayLike) -> NDArray:
        return softmax(self.slope * np.asarray(scores) + self.intercepts, axis=1)

    def predictions(self, scores: ArrayLike, patients: pd.Index) -> pd.DataFrame:
        probabilities = self.probabilities(scores)
        columns = _columns("score", self.names) + _columns("probability", self.names)
        frame = pd.DataFrame(np.hstack([np.asarray(scores), probabilities]), patients, columns)
        return frame.assign(predicted=np.array(self.names)[probabilities.argmax(axis=1)])


class Multiclass(Target):
    """`values` are places in `class_names`. The predicted class is the most probable."""

    kind, measure, a_measure, metric = "multiclass", "macro AUC", "a macro AUC", "auc"
    settings, label_heading, CALIBRATION = "label= and classes=", "observed", Softmax
    statistics = (
        "The macro AUC is the mean of each class's AUC against the rest. Those have Newcombe's score intervals and "
        "proportions have Wilson's; both were combined over classes by Zou and Donner's method. Intervals for macro "
        "F1, kappa, the Brier score and the log loss are from the jackknife."
    )

    @property
    def cases(self) -> NDArray[np.int64]:
        return self.values.astype(np.int64)

    @property
    def stratum_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"of class {name}" for name in self.class_names)

    @property
    def outcomes(self) -> list[NDArray]:
        return [(self.values == label).astype(np.int64) for label in range(len(self.class_names))]

    @property
    def score_columns(self) -> list[str]:
        return _columns("score", self.class_names)

    def probabilities_in(self, predictions: pd.DataFrame) -> NDArray:
        return predictions[_columns("probability", self.class_names)].to_numpy(float)

    def deciding_score(self, predictions: pd.DataFrame) -> NDArray[np.int64]:
        return pd.Index(self.class_names).get_indexer(predictions["predicted"])

    def predicted_classes(self, predictions: pd.DataFrame) -> pd.Series:
        return pd.Series(self.deciding_score(predictions), predictions.index)

    def label_column(self, labels: pd.Series) -> pd.Series:
        return labels.map(dict(enumerate(self.class_names)))

    def verdict(self, prediction: Mapping[str, Any]) -> tuple[str, float]:
        return prediction["predicted"], float(prediction[f"probability_{prediction['predicted']}"])

    def calibration_in_words(self, sensitivity: float | None) -> str:
        return (
            f"Each of the classes {', '.join(self.class_names)} had its own score, against the rest. Probabilities "
            "are a softmax of these, with one slope and an intercept a class fitted on out-of-fold scores, and the "
            "most probable class was predicted."
        )

    def effective_size(self) -> tuple[int, str, str]:
        sizes = np.bincount(self.cases, minlength=1)
        return int(sizes.min(where=sizes > 0, initial=len(self))), "patient", " in its smallest class"

    def _discrimination(self, scores: NDArray, groups: NDArray | None, out_of_fold: bool) -> Estimate:
        return multiclass.macro_auc(self.values, scores, groups, out_of_fold=out_of_fold)

    def within_strata(self, scores: NDArray, strata: NDArray, groups: NDArray | None) -> Estimate:
        return multiclass.stratified_macro_auc(self.values, scores, strata, groups)

    def compare(
        self, scores: NDArray, others: NDArray, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, float]:
        (difference, low, high), p = multiclass.compare_macro_aucs(
            self.values, scores, others, groups, out_of_fold=out_of_fold
        )
        return {"difference": difference, "low": low, "high": high, "p": p}

    def metrics(
        self, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool = False
    ) -> dict[str, Estimate]:
        metrics = super().metrics(predictions, groups, out_of_fold=out_of_fold)
        if "predicted" in predictions and len(self):
            metrics |= multiclass.agreement(self.cases, self.deciding_score(predictions), groups)
            metrics |= multiclass.probability_errors(self.cases, self.probabilities_in(predictions), groups)
        return metrics

    def main_metrics(
        self, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, Estimate]:
        """Each class against the rest, as `metric:class`."""
        metrics: dict[str, Estimate] = {}
        for name, members, scores in zip(self.class_names, self.outcomes, self.scores_in(predictions).T, strict=True):
            found = {"patients": Estimate(members.sum()), "auc": auc(members, scores, groups, out_of_fold=out_of_fold)}
            found |= class_metrics(members, predictions["predicted"] == name, groups)
            metrics |= {f"{metric}:{name}": value for metric, value in found.items() if metric != "accuracy"}
        return metrics

    def curves(self, model: str, predictions: pd.DataFrame, groups: NDArray | None) -> dict[str, pd.DataFrame]:
        names, count = self.class_names, len(self.class_names)
        cells = pd.MultiIndex.from_product([names, names], names=["observed", "predicted"]).to_frame(index=False)
        counts = np.bincount(count * self.cases + self.deciding_score(predictions), minlength=count**2)
        each = zip(names, self.outcomes, self.probabilities_in(predictions).T, strict=True)
        curves = pd.concat(
            {name: calibration_curve(one, chances, groups) for name, one, chances in each}, names=["class"]
        )
        return {"confusion": cells.assign(patients=counts), "calibration": curves.reset_index("class")}

    def loss(self, scores: NDArray, *, on_label_scale: bool) -> float:
        chances = scores if on_label_scale else self.calibration(scores, None).probabilities(scores)
        return float(((chances - np.transpose(self.outcomes)) ** 2).sum())

    def calibration(self, held_out_scores: ArrayLike, sensitivity: float | None) -> Softmax:
        return Softmax(self.class_names, *multiclass.fit_softmax(self.values, np.asarray(held_out_scores)))
