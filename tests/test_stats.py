import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import f1_score, roc_auc_score

from pathomics.stats.calibration import fit_platt
from pathomics.stats.classes import class_metrics
from pathomics.stats.roc import auc, youden_threshold


@pytest.mark.parametrize("marker", ["s100b", "ndka"])
def test_equal_to_proc(data, marker):
    patients = pd.read_csv(data / "reference/roc_asah/input.csv")
    results = json.loads((data / "reference/roc_asah/expected.json").read_text())["results"]
    interval, best = results[f"ci_{marker}"], results[f"youden_{marker}"]["best"][0]
    assert auc(patients["y"], patients[marker]) == pytest.approx(
        (results[f"auc_{marker}"]["auc"], interval["lower"], interval["upper"])
    )
    threshold = youden_threshold(patients["y"], patients[marker])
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
