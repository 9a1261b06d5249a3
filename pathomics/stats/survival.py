"""Kaplan-Meier curves, the log-rank test, and how well a risk score orders survival times."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pathomics.stats.intervals import Z_95, Estimate, share_with_interval

_PAIRS_AT_ONCE = 4_000_000


def _robust_errors(fit: Any, times: NDArray, events: NDArray, groups: NDArray) -> NDArray:
    """Of the curve's logarithm, by the infinitesimal jackknife over groups."""
    places = np.unique(groups, return_inverse=True)[1]
    effects, errors = np.zeros(places.max() + 1), []
    for time, at_risk, failing in zip(fit.surv_times, fit.n_risk, fit.n_events, strict=True):
        surprise = (times == time) * events - (times >= time) * failing / at_risk
        effects += np.bincount(places, surprise) / (at_risk - failing or np.nan)
        errors.append(np.linalg.norm(effects))
    return np.array(errors)


def kaplan_meier(times: ArrayLike, events: ArrayLike, groups: NDArray | None = None) -> pd.DataFrame:
    """A row for each event time. The interval is on the log scale, as R's is by default."""
    from statsmodels.duration.survfunc import SurvfuncRight

    with np.errstate(all="ignore"):  # a curve that reaches zero has no interval there
        fit = SurvfuncRight(np.asarray(times, float), np.asarray(events, float))
        survival = np.where(fit.n_events == fit.n_risk, 0.0, fit.surv_prob)
        errors = fit.surv_prob_se / np.where(survival > 0, survival, np.nan)
        if groups is not None:
            errors = _robust_errors(fit, np.asarray(times, float), np.asarray(events, float), groups)
        factor = np.exp(Z_95 * errors)
    columns = {"time": fit.surv_times, "at_risk": fit.n_risk.astype(int), "events": fit.n_events.astype(int)}
    return pd.DataFrame(columns).assign(survival=survival, low=survival / factor, high=np.minimum(survival * factor, 1))


def survival_at(curve: pd.DataFrame, times: ArrayLike, *, just_before: bool = False) -> NDArray:
    steps = np.searchsorted(curve["time"], times, "left" if just_before else "right")
    return np.append(1.0, curve["survival"])[steps]


def median_survival(curve: pd.DataFrame) -> Estimate:
    """Where the curve and its limits cross one half; the middle of a stretch that lies exactly there."""

    def crossing(column: str) -> float:
        reached, passed = (curve["time"][curve[column] < 0.5 + margin] for margin in (1e-9, -1e-9))
        return float(np.mean([*reached[:1], *passed[:1]])) if len(reached) else np.nan

    return Estimate(*map(crossing, ("survival", "low", "high")))


def log_rank(times: NDArray, events: NDArray, arms: NDArray, strata: NDArray | None = None) -> tuple[float, float]:
    """The chi-squared statistic and its p; NaN when the arms cannot be compared."""
    from scipy import stats
    from statsmodels.duration.survfunc import survdiff

    count = len(np.unique(arms))
    if count < 2 or not events.any():
        return np.nan, np.nan
    try:
        statistic = float(survdiff(times, events, arms, strata=strata)[0])
    except np.linalg.LinAlgError:
        return np.nan, np.nan
    # statsmodels' own p is 1 - cdf, which rounds small values to zero.
    return statistic, float(stats.chi2.sf(statistic, count - 1))


def concordance_with_influence(times: NDArray, events: NDArray, risks: NDArray) -> tuple[float, NDArray]:
    """Harrell's C, and each patient's effect on it. The squares of these sum to its jackknife variance."""
    pairs, agreeing = np.zeros((2, len(times)))
    failing = np.flatnonzero(events)
    for rows in np.array_split(failing, len(failing) * len(times) // _PAIRS_AT_ONCE + 1):
        outlived = (times > times[rows, None]) | ((times == times[rows, None]) & (events == 0))
        ordered = outlived * (np.sign(risks[rows, None] - risks) + 1) / 2
        for total, table in ((pairs, outlived), (agreeing, ordered)):
            total += table.sum(axis=0)
            total[rows] += table.sum(axis=1)
    if not pairs.any():
        return np.nan, np.full(len(times), np.nan)
    value = agreeing.sum() / pairs.sum()
    return float(value), 2 * (agreeing - value * pairs) / pairs.sum()


def concordance(times: NDArray, events: NDArray, risks: NDArray) -> Estimate:
    value, influence = concordance_with_influence(times, events, risks)
    return share_with_interval(value, influence @ influence)


def status_at(times: NDArray, events: NDArray, horizon: float) -> tuple[NDArray, NDArray]:
    """Who had the event by `horizon`, and weights that make up for those censored before it, who get none."""
    cases = (times <= horizon) & (events == 1)
    # Ranks put an event before a censoring at the same time.
    order = 2 * np.searchsorted(np.unique(times), times) + (events == 0)
    followed = survival_at(kaplan_meier(order, 1 - events), order, just_before=True)
    known = times > horizon
    weights = np.where(cases, 1 / followed, 0.0)
    weights[known] = (len(times) - weights.sum()) / max(known.sum(), 1)
    return cases.astype(int), weights


def auc_at(times: NDArray, events: NDArray, risks: NDArray, horizon: float) -> float:
    """Cumulative cases against dynamic controls, weighted for censoring."""
    from sklearn.metrics import roc_auc_score

    cases, weights = status_at(times, events, horizon)
    if not cases.any() or not (times > horizon).any():
        return np.nan
    return float(roc_auc_score(cases, risks, sample_weight=weights))
