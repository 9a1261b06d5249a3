"""A time to an event, which may be censored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pathomics.core.errors import PathomicsError
from pathomics.stats.calibration import fit_platt
from pathomics.stats.intervals import Estimate, group_sums, paired_test, share_with_interval
from pathomics.stats.roc import OUT_OF_FOLD_VARIANCE, choose_threshold, shared_training
from pathomics.stats.survival import auc_at, concordance_with_influence, status_at
from pathomics.targets.target import Calibration, Target


@dataclass(frozen=True)
class Survival(Target):
    """`values` has the columns time and event. Classes and probabilities are for an event by the time `horizon`."""

    class_names: tuple[str, ...] = ("low risk", "high risk")
    horizon: float = np.nan
    unit: str = ""

    kind, measure, a_measure, metric, count_metric = "survival", "C-index", "a C-index", "c_index", "events"
    stratum_names, settings = ("other patients", "early events"), "endpoints="
    outcome_names, cases_heading, being_a_case = ("censored", "event"), "Events", "had an event"
    has_label = False
    statistics = (
        "Discrimination is Harrell's C with infinitesimal jackknife variances. Time-dependent AUCs weight "
        "patients by the inverse of their chance of being uncensored."
    )

    @classmethod
    def checked(cls, y: ArrayLike) -> "Survival":
        """From scikit-survival's records of event and time, or from the two columns time and event."""
        array = np.asarray(y)
        fields = array.dtype.names or ()
        values = np.column_stack([array[name] for name in fields[::-1]]) if fields else array
        if values.shape[1:] != (2,) or not (np.isin(values[:, 1], (0, 1)) & (values[:, 0] >= 0)).all():
            raise PathomicsError(
                "y must hold each patient's event, true or false, and a time of 0 or more. Make it with "
                "sksurv.util.Surv.from_arrays(events, times)."
            )
        return cls(values.astype(float))

    @property
    def times(self) -> NDArray[np.float64]:
        return self.values[:, 0]

    @property
    def cases(self) -> NDArray[np.int64]:
        return self.values[:, 1].astype(np.int64)

    @property
    def strata(self) -> NDArray[np.int64]:
        """An event in the earlier half, since there may be no censoring to go by."""
        events = self.cases
        return events * (self.times <= np.median(self.times[events == 1])) if events.any() else events

    @property
    def event(self) -> str:
        return f"an event of {self.name} by {self.horizon:g}"

    @property
    def threshold_for(self) -> str:
        return f" for an event by {self.horizon:g}"

    def effective_size(self) -> tuple[int, str, str]:
        return int(self.cases.sum()), "event", ""

    def _discrimination(self, scores: NDArray, groups: NDArray | None, out_of_fold: bool) -> Estimate:
        value, effects = concordance_with_influence(self.times, self.values[:, 1], scores)
        variance = (group_sums(effects, groups) ** 2).sum()
        return share_with_interval(value, variance * (shared_training(value - 0.5, variance) if out_of_fold else 1))

    def compare(
        self, scores: NDArray, others: NDArray, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, float]:
        (one, effects), (other, other_effects) = (
            concordance_with_influence(self.times, self.values[:, 1], each) for each in (scores, others)
        )
        variance = (group_sums(effects - other_effects, groups) ** 2).sum()
        (difference, low, high), p = paired_test(one - other, variance * (OUT_OF_FOLD_VARIANCE if out_of_fold else 1))
        return {"difference": difference, "low": low, "high": high, "p": p}

    def main_metrics(
        self, predictions: pd.DataFrame, groups: NDArray | None, *, out_of_fold: bool
    ) -> dict[str, Estimate]:
        score, probability, predicted = predictions[["score", "probability", "predicted"]].to_numpy().T
        values = {"auc_at_horizon": auc_at(self.times, self.values[:, 1], score, self.horizon)}
        values |= dict.fromkeys(("sensitivity", "specificity", "brier"), np.nan)
        if not np.isnan(values["auc_at_horizon"]):
            cases, weights = status_at(self.times, self.values[:, 1], self.horizon)
            values["sensitivity"] = np.average(predicted, weights=weights * cases)
            values["specificity"] = np.average(1 - predicted, weights=weights * (1 - cases))
            values["brier"] = np.average((probability - cases) ** 2, weights=weights)
        return {name: Estimate(value) for name, value in values.items()}

    def curves(self, model: str, predictions: pd.DataFrame, groups: NDArray | None) -> dict[str, pd.DataFrame]:
        events, scores = self.times[self.cases == 1], predictions["score"].to_numpy()
        moments = np.unique(np.quantile(events, np.linspace(0.05, 0.9, 30))) if len(events) else events
        return {
            "time_auc": pd.DataFrame(
                {"time": moments, "auc": [auc_at(self.times, self.values[:, 1], scores, time) for time in moments]}
            )
        }

    def loss(self, scores: NDArray, *, on_label_scale: bool) -> float:
        return -self.discrimination(scores).value

    def calibration(self, held_out_scores: ArrayLike, sensitivity: float | None) -> Calibration:
        cases, weights = status_at(self.times, self.values[:, 1], self.horizon)
        if not cases.any() or not (self.times > self.horizon).any():
            raise PathomicsError(
                f"horizon={self.horizon:g} needs training patients with an event by then and others followed for "
                f"longer, but their times run from {self.times.min():g} to {self.times.max():g}. Give it in their unit."
            )
        threshold = choose_threshold(cases, held_out_scores, sensitivity, weights)
        return Calibration(threshold, *fit_platt(cases, held_out_scores, weights))
