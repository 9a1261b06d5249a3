"""Cox models with Efron's ties, on numbers and categories, and the score test of proportional hazards."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize, stats

from pathomics.stats.roc import Z_95
from pathomics.stats.survival import kaplan_meier, survival_at

# In standard deviations of a covariate. Only a coefficient on its way to infinity has so large an error.
_LARGEST_ERROR = 30.0


class NotFittedError(Exception):
    """The data do not allow this model. The message says why."""


class ChiSquared(NamedTuple):
    statistic: float
    df: int
    p: float

    @classmethod
    def of(cls, statistic: float, df: int) -> "ChiSquared":
        return cls(float(statistic), df, float(stats.chi2.sf(statistic, df))) if df > 0 else cls(np.nan, 0, np.nan)


@dataclass(frozen=True)
class CoxFit:
    """`terms` has a row for each number or level. `design` holds the estimated ones' columns, standardised."""

    terms: pd.DataFrame
    log_likelihood: float
    design: pd.DataFrame
    coefficients: NDArray
    times: NDArray
    events: NDArray
    strata: NDArray

    def gain_over(self, smaller: "CoxFit") -> ChiSquared:
        """The likelihood-ratio test against a model nested in this one, on the same patients."""
        gain = max(2 * (self.log_likelihood - smaller.log_likelihood), 0)
        return ChiSquared.of(gain, len(self.coefficients) - len(smaller.coefficients))


def _expand(covariates: pd.DataFrame) -> tuple[pd.DataFrame, list[NDArray]]:
    """A category's reference is its first level that these patients have."""
    terms, columns = [], []
    for name, values in covariates.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            reference, *levels = values.cat.remove_unused_categories().cat.categories
            for level in levels or [reference]:
                terms.append((name, name if level == reference else f"{name}={level}", level, reference))
                columns.append((values == level).to_numpy(float))
        else:
            terms.append((name, name, "", ""))
            columns.append(values.to_numpy(float))
    return pd.DataFrame(terms, columns=["covariate", "term", "level", "reference"]), columns


def _independent(columns: list[NDArray], strata: NDArray) -> list[int]:
    """The columns that add something to the strata and to the columns before them."""
    basis = np.linalg.qr((strata[:, None] == np.unique(strata)).astype(float))[0]
    kept = []
    for index, column in enumerate(columns):
        centred = column - column[0]
        rest = centred - basis @ (basis.T @ centred)
        if np.linalg.norm(rest) > 1e-7 * np.linalg.norm(centred):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(index)
    return kept


def fit_cox(times: NDArray, events: NDArray, covariates: pd.DataFrame, strata: NDArray | None = None) -> CoxFit:
    """No value may be missing. A term that cannot be estimated has a `note`, and the others stand."""
    from statsmodels.duration.hazard_regression import PHReg

    if events.sum() < 2:
        raise NotFittedError("fewer than two events")
    strata = np.zeros(len(times), int) if strata is None else np.unique(strata, return_inverse=True)[1]
    terms, columns = _expand(covariates)
    kept = _independent(columns, strata)
    if not kept:
        raise NotFittedError("no variation among these patients")
    if len(kept) >= events.sum():
        raise NotFittedError(f"{len(kept)} parameters but only {events.sum():.0f} events")
    raw = np.column_stack([columns[index] for index in kept])
    scale = raw.std(axis=0)
    design = (raw - raw.mean(axis=0)) / scale
    model = PHReg(stats.rankdata(times, "dense"), design, events, strata=strata, ties="efron")
    # statsmodels' plain Newton steps overshoot on skewed covariates such as TMB.
    with np.errstate(all="ignore"):
        try:
            best = optimize.minimize(
                lambda values: -model.loglike(values),
                np.zeros(len(kept)),
                jac=lambda values: -model.score(values),
                hess=lambda values: -model.hessian(values),
                method="trust-exact",
                options={"gtol": 1e-5, "maxiter": 60},
            )
            errors = np.sqrt(np.diag(np.linalg.inv(best.hess)))
        except (np.linalg.LinAlgError, ValueError):
            raise NotFittedError("the likelihood has no single maximum") from None
    finite = errors < _LARGEST_ERROR
    if not finite.any() or not np.abs(best.jac).max() < 1e-3:
        raise NotFittedError("no finite estimate, as when one group has no events")
    coefficient, error = np.full((2, len(terms)), np.nan)
    coefficient[kept], error[kept] = np.where(finite, best.x, np.nan) / scale, errors / scale
    notes = np.full(len(terms), "constant, or determined by the other terms", object)
    notes[kept] = np.where(finite, "", "no finite estimate, as when a level has no events")
    with np.errstate(over="ignore"):  # a ratio for one unit of a very small quantity
        ratio, low, high = np.exp(coefficient + np.outer([0, -Z_95, Z_95], error))
    terms = terms.assign(hr=ratio, low=low, high=high, p=2 * stats.norm.sf(np.abs(coefficient / error)), note=notes)
    return CoxFit(terms, -best.fun, pd.DataFrame(design, columns=kept), best.x, times, events, strata)


def _score_and_information(fit: CoxFit, clock: NDArray) -> tuple[NDArray, NDArray]:
    """At the fit, for its columns followed by their products with `clock`, a function of time."""
    design = fit.design.to_numpy()
    risks, size = np.exp(design @ fit.coefficients), design.shape[1]
    score, information = np.zeros(2 * size), np.zeros((2 * size, 2 * size))
    # Sums of these over a set of patients hold its weight, first moments and second moments.
    extended = np.column_stack([np.ones(len(design)), design])
    for stratum in np.unique(fit.strata):
        rows = np.flatnonzero(fit.strata == stratum)
        rows = rows[np.argsort(-fit.times[rows])]
        at_risk = np.zeros((size + 1, size + 1))
        for tied in np.split(rows, np.flatnonzero(np.diff(fit.times[rows])) + 1):
            at_risk += extended[tied].T @ (risks[tied, None] * extended[tied])
            if not len(failing := tied[fit.events[tied] == 1]):
                continue
            leaving = extended[failing].T @ (risks[failing, None] * extended[failing])
            moments = at_risk - leaving * (np.arange(len(failing)) / len(failing))[:, None, None]
            moments = moments / moments[:, :1, :1]
            means, factors = moments[:, 0, 1:], np.array([1, clock[failing[0]]])
            score += np.kron(factors, design[failing].sum(axis=0) - means.sum(axis=0))
            information += np.kron(np.outer(factors, factors), moments[:, 1:, 1:].sum(axis=0) - means.T @ means)
    return score, information


def check_proportional_hazards(fit: CoxFit) -> dict[str, ChiSquared]:
    """By covariate and `all terms`: R's cox.zph, with time on the Kaplan-Meier scale. The libraries approximate it."""
    clock = 1 - survival_at(kaplan_meier(fit.times, fit.events), fit.times, just_before=True)
    score, information = _score_and_information(fit, clock - clock[fit.events == 1].mean())
    terms = fit.terms.loc[fit.design.columns]
    usable, owners = (terms["note"] == "").to_numpy(), terms["covariate"].to_numpy()
    choices = {name: usable & (owners == name) for name in dict.fromkeys(owners[usable])} | {"all terms": usable}
    tests = {}
    for name, chosen in choices.items():
        rows = np.concatenate([usable, chosen])
        statistic = score[rows] @ np.linalg.lstsq(information[np.ix_(rows, rows)], score[rows])[0]
        tests[name] = ChiSquared.of(statistic, int(chosen.sum()))
    return tests
