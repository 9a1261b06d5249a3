"""Against R's survival package, and against the definitions."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv.metrics import concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

from pathomics.stats.cox import NotFittedError, check_proportional_hazards, fit_cox
from pathomics.stats.survival import auc_at, concordance, kaplan_meier, log_rank, median_survival


@pytest.fixture(
    params=[("surv_lung", "time", "event"), ("surv_chowell", "PFS_Months", "PFS_Event")], ids=lambda p: p[0]
)
def reference(request, data):
    name, time, event = request.param
    patients = pd.read_csv(data / "reference" / name / "input.csv").rename(columns={time: "time", event: "event"})
    patients = patients.apply(lambda column: column if column.dtype.kind in "if" else column.astype("category"))
    return patients, json.loads((data / "reference" / name / "expected.json").read_text())["results"]


def fitted(patients, call):
    names = re.search(r"~ (.*?), data", call)[1].split(" + ")
    patients = patients.dropna(subset=names)
    return fit_cox(patients["time"].to_numpy(), patients["event"].to_numpy(), patients[names])


def test_kaplan_meier_and_log_rank_equal_r(reference):
    patients, results = reference

    def group(term):
        name, _, level = term.partition("=")
        return patients[patients[name].astype(str) == level] if level else patients

    for result in (result for name, result in results.items() if name.endswith("_log")):
        for row in result["table"]:
            median = median_survival(kaplan_meier(group(row["term"])["time"], group(row["term"])["event"]))
            assert median == pytest.approx((row["median"], row["0.95LCL"], row["0.95UCL"]), abs=1e-6)
        for row in result["at_times"]:
            curve = kaplan_meier(group(row["stratum"])["time"], group(row["stratum"])["event"])
            ours = curve[curve["time"] <= row["time"]].iloc[-1][["survival", "low", "high"]].tolist()
            assert ours == pytest.approx([row["surv"], row["lower"], row["upper"]], abs=1e-6)
    for name in (name for name in results if name.startswith("logrank_")):
        known = patients.dropna(subset=name[8:])
        ours = log_rank(*(known[column].to_numpy() for column in ("time", "event", name[8:])))
        assert ours == pytest.approx((results[name]["chisq"], results[name]["p"]), rel=1e-6)


def test_cox_equals_r(reference):
    patients, results = reference
    for result in (result for name, result in results.items() if name.startswith("cox_") and "breslow" not in name):
        fit, expected = fitted(patients, result["call"]), pd.DataFrame(result["coefficients"])
        assert fit.terms["term"].str.replace("=", "").tolist() == expected["term"].tolist()
        np.testing.assert_allclose(
            fit.terms[["hr", "low", "high", "p"]], expected[["hr", "hr_lower", "hr_upper", "p"]], atol=1e-5
        )
        assert fit.log_likelihood == pytest.approx(result["loglik_null_fitted"][1], abs=1e-6)


def test_proportional_hazards_and_concordance_equal_r(reference):
    patients, results = reference
    fit = fitted(patients, results["cox_multi"]["call"])
    expected = pd.DataFrame(results["zph_km_terms"]["table"])[["chisq", "df", "p"]]
    np.testing.assert_allclose(list(check_proportional_hazards(fit).values()), expected, atol=1e-4)
    value, low, high = concordance(fit.times, fit.events, fit.design.to_numpy() @ fit.coefficients)
    expected = results["concordance"]
    assert (value, (high - low) / 2 / 1.959964) == pytest.approx((expected["c"], expected["se"]), abs=1e-6)


def simulated(count=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(count)
    return rng.exponential(np.exp(-x)), (rng.random(count) < 0.7).astype(int), pd.DataFrame({"x": x})


def test_strata_have_baselines_of_their_own():
    times, events, x = simulated()
    alone = fit_cox(times, events, x)
    twice = fit_cox(np.append(times, 100 * times), np.tile(events, 2), pd.concat([x, x + 3]), np.repeat([0, 1], 200))
    assert twice.terms["hr"][0] == pytest.approx(alone.terms["hr"][0], rel=1e-6)
    assert twice.log_likelihood == pytest.approx(2 * alone.log_likelihood)


def test_terms_that_cannot_be_estimated_leave_the_others_standing():
    times, events, x = simulated()
    spared = (events == 0) & (np.arange(200) < 40)
    fit = fit_cox(times, events, x.assign(spared=spared * 1.0, copy=2 * x["x"], constant=0.1))
    assert fit.terms["hr"].isna().tolist() == [False, True, True, True]
    assert (fit.terms["note"] != "").tolist() == [False, True, True, True]
    # With a hazard of zero, those patients are as good as absent.
    assert fit.terms["hr"][0] == pytest.approx(
        fit_cox(times[~spared], events[~spared], x[~spared]).terms["hr"][0], rel=1e-4
    )
    for values, flags in ((x.assign(x=spared * 1.0), events), (x, 0 * events), (0 * x, events)):
        with pytest.raises(NotFittedError):
            fit_cox(times, flags, values)


def test_a_median_on_a_flat_stretch_is_its_middle():
    assert median_survival(kaplan_meier([1, 2, 6, 9], [1, 1, 1, 1])).value == 4
    assert np.isnan(median_survival(kaplan_meier([1, 2, 6, 9], [1, 0, 0, 0])).value)


@given(st.integers(0, 1000))
def test_concordance_and_time_dependent_auc_equal_scikit_survival(seed):
    times, events, x = simulated(40, seed)
    risks, horizon, survival = x["x"].round(1).to_numpy(), np.median(times), Surv.from_arrays(events, times)
    tied = times.round(1)
    assert concordance(tied, events, risks).value == pytest.approx(
        concordance_index_censored(events == 1, tied, risks)[0]
    )
    assert auc_at(times, events, risks, horizon) == pytest.approx(
        cumulative_dynamic_auc(survival, survival, risks, horizon)[0][0]
    )
