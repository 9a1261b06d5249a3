import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.metrics import f1_score, roc_auc_score

from pathomics.stats.calibration import brier, calibration_curve, decision_curve, fit_platt
from pathomics.stats.classes import class_metrics
from pathomics.stats.groups import compare_groups
from pathomics.stats.roc import auc, choose_threshold, delong, delong_test, stratified_auc


@pytest.mark.parametrize("marker", ["s100b", "ndka"])
def test_equal_to_proc(data, marker):
    patients = pd.read_csv(data / "reference/roc_asah/input.csv")
    results = json.loads((data / "reference/roc_asah/expected.json").read_text())["results"]
    interval, best = results[f"ci_{marker}"], results[f"youden_{marker}"]["best"][0]
    assert delong(patients["y"], patients[marker]) == pytest.approx(
        (results[f"auc_{marker}"]["auc"], interval["lower"], interval["upper"])
    )
    threshold = choose_threshold(patients["y"], patients[marker])
    assert threshold == pytest.approx(best["threshold"])
    metrics = class_metrics(patients["y"], patients[marker] >= threshold)
    for name in ("sensitivity", "specificity", "ppv", "npv"):
        assert metrics[name].value == pytest.approx(best[name])


@given(st.lists(st.integers(0, 4), min_size=4, max_size=30))
def test_auc_and_f1_with_ties(scores):
    labels, scores = np.arange(len(scores)) % 2, np.array(scores)
    assert auc(labels, scores).value == pytest.approx(roc_auc_score(labels, scores))
    assert class_metrics(labels, scores > 1)["f1"].value == pytest.approx(f1_score(labels, scores > 1))


def test_one_class_has_no_auc():
    assert np.isnan(auc([1, 1], [0.2, 0.3])).all()


def test_calibration_recovers_a_known_curve_and_never_falls():
    rng = np.random.default_rng(0)
    scores = rng.random(40_000)
    labels = rng.random(40_000) < expit(5 * scores - 3)
    assert fit_platt(labels, scores) == pytest.approx((5, -3), abs=0.15)
    slope, intercept = fit_platt(labels, -scores)
    assert slope > 0
    assert expit(intercept) == pytest.approx(labels.mean(), abs=0.01)


def test_delongs_test_equals_proc(data):
    patients = pd.read_csv(data / "reference/roc_asah/input.csv")
    results = json.loads((data / "reference/roc_asah/expected.json").read_text())["results"]
    for one, other in (("s100b", "ndka"), ("s100b", "wfns"), ("ndka", "wfns")):
        difference, p = delong_test(patients["y"], patients[one], patients[other])
        expected = results[f"paired_{one}_{other}"]
        assert (*difference[1:], p) == pytest.approx((*expected["diff_ci"], expected["p"]), abs=1e-6)


@given(st.lists(st.integers(0, 9), min_size=6, max_size=40), st.floats(0.01, 1))
def test_a_threshold_for_sensitivity_is_the_highest_that_reaches_it(scores, wanted):
    labels, scores = np.arange(len(scores)) % 2 == 1, np.array(scores)
    threshold = choose_threshold(labels, scores, wanted)
    assert (scores[labels] >= threshold).mean() >= wanted - 1e-9
    assert (scores[labels] > scores[scores >= threshold].min()).mean() < wanted


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 4), st.integers(0, 2)), min_size=2, max_size=30))
def test_the_stratified_auc_counts_pairs_within_strata(rows):
    pairs = [(np.sign(a[1] - b[1]) + 1) / 2 for a in rows for b in rows if a[0] > b[0] and a[2] == b[2]]
    expected = np.mean(pairs) if pairs else np.nan
    assert stratified_auc(*zip(*rows, strict=True)).value == pytest.approx(expected, nan_ok=True)


def test_net_benefit_and_calibration_by_hand():
    labels, probabilities = np.array([1, 1, 0, 0, 0]), np.array([0.9, 0.1, 0.3, 0.3, 0.1])
    at_a_fifth = decision_curve(labels, probabilities).set_index("threshold").loc[0.2]
    assert at_a_fifth.tolist() == pytest.approx([(1 - 2 / 4) / 5, (2 - 3 / 4) / 5])
    assert brier(labels, probabilities).value == pytest.approx((0.01 + 0.81 + 0.09 + 0.09 + 0.01) / 5)
    curve = calibration_curve(labels, probabilities)
    np.testing.assert_allclose(curve[["patients", "predicted", "observed"]], [[2, 0.1, 0.5], [2, 0.3, 0], [1, 0.9, 1]])


def test_each_characteristic_gets_the_test_that_suits_it():
    def of_counts(*counts):
        values, groups = (pd.Series(np.repeat(cells, counts)) for cells in ([0, 1, 0, 1], [0, 0, 1, 1]))
        return compare_groups(values.astype("category"), groups)

    assert of_counts(3, 1, 1, 3) == ("Fisher", pytest.approx(34 / 70))  # the lady tasting tea
    assert of_counts(30, 10, 10, 30) == ("chi-squared", pytest.approx(stats.chi2.sf(4 * 9.5**2 / 20, 1)))
    values = pd.Series([1.0, 2, 4, 3, 9, 20, np.nan])
    welch = stats.ttest_ind(values[:3], values[3:6], equal_var=False).pvalue
    assert compare_groups(values, pd.Series([0, 0, 0, 1, 1, 1, 1])) == ("Welch's t", pytest.approx(welch))
