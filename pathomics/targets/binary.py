"""A label of 0 or 1."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import average_precision_score

from pathomics.stats.calibration import brier, calibration_curve, calibration_line, decision_curve, fit_platt
from pathomics.stats.classes import class_metrics, confusion
from pathomics.stats.intervals import Estimate
from pathomics.stats.roc import (
    auc,
    choose_threshold,
    compare_aucs,
    delong,
    delong_test,
    has_both_classes,
    stratified_auc,
)
from pathomics.targets.target import Calibration, Target


class Binary(Target):
    kind, measure, a_measure, metric, count_metric = "binary", "AUC", "an AUC", "auc", "responders"
    stratum_names, settings = ("non-responders", "responders"), "label= and positive="
    statistics = (
        "Intervals for AUCs are Newcombe's score intervals, with the variance scaled towards DeLong's, and paired "
        "tests use DeLong's variance with a small-sample allowance. Intervals for proportions, and through the "
        "Jaccard index for F1, are Wilson's. Calibration slope and intercept come from logistic regression on the "
        "log-odds."
    )

    @property
    def cases(self) -> NDArray[np.int64]:
        return self.values.astype(np.int64)

    @property
    def cases_heading(self) -> str:
        return "Responders" if self.class_names[1] == "responder" else self.class_names[1]

    @property
    def being_a_case(self) -> str:
        return f"are of the class {self.class_names[1]}"

    @property
    def event(self) -> str:
        return "response" if self.class_names[1] == "responder" else self.class_names[1]

    def effective_size(self) -> tuple[int, str, str]:
        return int(np.bincount(self.cases, minlength=2).min()), "patient", " in its smaller class"

    def _discrimination(self, scores: NDArray, groups: NDArray | None, out_of_fold: bool) -> Estimate:
        return auc(self.values, scores, groups, out_of_fold=out_of_fold)

    def within_strata(self, scores: NDArray, strata: NDArray, groups: NDArray | None) -> Estimate:
        return stratified_auc(self.values, scores, strata, groups)

    def compare(
        self, scores: NDArray, others: NDArray, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, float]:
        (difference, low, high), p = compare_aucs(self.values, scores, others, groups, out_of_fold=out_of_fold)
        plain, plain_p = delong_test(self.values, scores, others)
        delongs = {"delong_low": plain.low, "delong_high": plain.high, "delong_p": plain_p}
        return {"difference": difference, "low": low, "high": high, "p": p} | delongs

    def metrics(
        self, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool = False
    ) -> dict[str, Estimate]:
        metrics, labels = super().metrics(predictions, groups, out_of_fold=out_of_fold), self.cases
        if has_both_classes(labels):
            metrics["auc_delong"] = delong(labels, predictions["score"].to_numpy())
            metrics["average_precision"] = Estimate(float(average_precision_score(labels, predictions["score"])))
        if "predicted" in predictions and len(labels):
            cells = confusion(labels, predictions["predicted"]).ravel().tolist()
            metrics |= class_metrics(labels, predictions["predicted"], groups)
            metrics |= dict(zip(("tn", "fp", "fn", "tp"), map(Estimate, cells), strict=True))
        if "probability" in predictions and len(labels):
            metrics["brier"] = brier(labels, predictions["probability"], groups)
            metrics |= calibration_line(labels, predictions["probability"].to_numpy(), groups)
        return metrics

    def curves(self, model: str, predictions: pd.DataFrame, groups: NDArray | None) -> dict[str, pd.DataFrame]:
        probabilities = predictions["probability"].to_numpy()
        curves = {
            "calibration": calibration_curve(self.values, probabilities, groups),
            "decision_curve": decision_curve(self.values, probabilities),
        }
        return {name: curve.assign(model=model)[["model", *curve]] for name, curve in curves.items()}

    def loss(self, scores: NDArray, *, on_label_scale: bool) -> float:
        if not on_label_scale:  # but on one that the member's settings change
            scores = Calibration(0, *fit_platt(self.values, scores)).probabilities(scores)
        return float(((scores - self.values) ** 2).sum())

    def calibration(self, held_out_scores: ArrayLike, sensitivity: float | None) -> Calibration:
        threshold = choose_threshold(self.values, held_out_scores, sensitivity)
        return Calibration(threshold, *fit_platt(self.values, held_out_scores))

    def marker_threshold(self, scores: NDArray, sensitivity: float | None) -> float | None:
        return choose_threshold(self.values, scores, sensitivity) if has_both_classes(self.values) else None
