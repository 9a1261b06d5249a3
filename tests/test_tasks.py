"""Several classes and numbers as outcomes. Expected values are scikit-learn's and SciPy's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import ElasticNet
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from pathomics import PathomicsError, api, load_model
from pathomics.learning.members import MEMBERS
from pathomics.stats import multiclass, regression
from pathomics.stats.roc import auc
from pathomics.targets.regression import Regression
from tests.study_support import planted_patients, study
from tests.support import table

RECIST = ["CR", "PR", "SD", "PD"]


def patients_with(count=100, seed=0):
    """f0 to f3 each mark a class, and f4 and f5 make the number."""
    frame, rng = planted_patients(count, 0, seed, 10).drop(columns="response"), np.random.default_rng(seed + 1)
    codes = np.arange(count) % 4
    frame[["f0", "f1", "f2", "f3"]] += 2.5 * np.eye(4)[codes]
    number = 40 + 10 * frame["f4"] - 6 * frame["f5"] + rng.normal(0, 4, count)
    return frame.assign(multiclass=np.array(RECIST)[codes], regression=number)


def run(patients, task, **settings):
    quick = {"learner": {"members": ["lasso", "knn"], "n_selected": 2}, "repeats": 1, "threads": 1, "compare": []}
    return api.train(patients, table=patients, table_columns=["f*"], task=task, label=task, **quick | settings)


def values_of(result, cohort="train"):
    rows = result.metrics[result.metrics["cohort"] == cohort]
    return rows[rows["model"] == rows["model"].iloc[0]].set_index("metric")


def test_metrics_of_several_classes_equal_scikit_learns():
    result = run(patients_with(), "multiclass")
    found, rows = values_of(result), result.predictions
    true, called, names = rows["observed"], rows["predicted"], sorted(RECIST)
    chances = rows[[f"probability_{name}" for name in names]]
    expected = {
        "auc": metrics.roc_auc_score(pd.get_dummies(true), rows[[f"score_{name}" for name in names]]),
        "accuracy": metrics.accuracy_score(true, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, called),
        "macro_f1": metrics.f1_score(true, called, average="macro"),
        "kappa": metrics.cohen_kappa_score(true, called),
        "log_loss": metrics.log_loss(true, chances),
        "brier": metrics.brier_score_loss(true, chances),
        "auc:SD": metrics.roc_auc_score(true == "SD", rows["score_SD"]),
        "sensitivity:SD": metrics.recall_score(true == "SD", called == "SD"),
        "ppv:SD": metrics.precision_score(true == "SD", called == "SD"),
    }
    assert found["value"][list(expected)].to_dict() == pytest.approx(expected)
    assert found.loc[list(expected)].eval("low < value < high").all()
    assert expected["auc"] > 0.9
    assert (chances.idxmax(axis=1) == "probability_" + called).all()
    confusion = metrics.confusion_matrix(true, called, labels=RECIST)
    assert result.tables["confusion"]["patients"].tolist() == confusion.ravel().tolist()
    leading = result.shap.drop(columns=["patient", "base_value"]).groupby("class").agg(lambda each: each.abs().mean())
    assert leading.idxmax(axis=1)[RECIST].tolist() == ["f0", "f1", "f2", "f3"]


def test_metrics_of_numbers_equal_scikit_learns_in_any_unit():
    result = run(patients := patients_with(), "regression")
    found, (true, called) = values_of(result), result.predictions[["observed", "predicted"]].to_numpy().T
    expected = {
        "pearson": stats.pearsonr(true, called).statistic,
        "spearman": stats.spearmanr(true, called).statistic,
        "r2": metrics.r2_score(true, called),
        "mae": metrics.mean_absolute_error(true, called),
        "rmse": metrics.root_mean_squared_error(true, called),
        "calibration_slope": stats.linregress(called, true).slope,
        "bias": (called - true).mean(),
    }
    assert found["value"][list(expected)].to_dict() == pytest.approx(expected)
    assert found.loc[list(expected)].eval("low < value < high").all()
    assert expected["r2"] > 0.75
    assert found["value"]["coverage"] > 0.9
    other = run(patients.assign(regression=patients["regression"] / 1000 - 7), "regression").predictions
    np.testing.assert_allclose(other["predicted"], called / 1000 - 7, atol=1e-9)


@pytest.mark.parametrize(("task", "metric", "chance"), [("multiclass", "auc", 0.5), ("regression", "pearson", 0)])
def test_shuffled_outcomes_score_as_chance(task, metric, chance):
    noise = planted_patients(200, 0, features=300).assign(
        **patients_with(200)[[task]].sample(frac=1, random_state=0).reset_index()
    )
    result = run(noise, task)
    assert values_of(result)["low"][metric] < chance < values_of(result)["high"][metric]
    assert any("not shown to beat chance" in text for text in result.report.cautions)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_no_held_out_outcome_informs_a_prediction(task):
    patients = patients_with(60).assign(cohort=["train"] * 48 + ["other"] * 12)
    folds = patients[["patient"]][:48].assign(fold=np.arange(48) // 4 % 3)
    before = run(patients, task, fold_table=folds, folds=3).predictions
    hidden = np.flatnonzero(np.append(folds["fold"] == 0, [True] * 12))
    patients.loc[hidden, task] = np.roll(patients[task][hidden], 1)
    after = run(patients, task, fold_table=folds, folds=3).predictions
    pd.testing.assert_frame_equal(*(one.iloc[hidden[:16]].drop(columns="observed") for one in (before, after)))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # from importing shap
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_a_whole_study_is_saved_explained_and_validated_elsewhere(task, tmp_path, no_figures):
    patients, new, rng = patients_with(64), patients_with(24, seed=5), np.random.default_rng(0)
    patients = patients.assign(site=np.arange(64) // 32, group=np.arange(64) // 2, age=rng.normal(60, 9, 64))
    patients = patients.assign(months=rng.exponential(9, 64), died=1)
    extras = {"covariates": ["age"], "endpoints": {"OS": ["months", "died"]}, "permutations": 2, "repeats": 2}
    result = study(tmp_path, patients, task=task, label=task, folds=3, split=0.25, **extras)
    assert {"lasso", "ridge"} <= set(result.tables["comparisons"].dropna(subset="p")["other"])
    assert (
        result.tables["folds"]
        .join(patients.set_index("patient")["group"], "patient")
        .groupby("group")["fold"]
        .nunique()
        .max()
        == 1
    )
    assert "site_left_out" in set(result.tables["sites"].dropna(subset="value")["analysis"])
    for name in {"roc", "confusion", "calibration", "observed", "shap_decision", "km_OS"} & set(result.figures):
        assert result.figures[name].axes
    pd.testing.assert_frame_equal(load_model(tmp_path / "out").predict(new), result.model.predict(new))
    predicted = api.predict(tmp_path / "out", table=new.assign(patient="n" + new["patient"]), out=tmp_path / "new")
    scores = table(tmp_path / "new/predictions.csv").filter(regex="^score")
    np.testing.assert_allclose(
        table(tmp_path / "new/shap.csv").select_dtypes("number").sum(axis=1), scores.T.to_numpy().ravel()
    )
    explained = predicted.to_shap()
    np.testing.assert_allclose(explained.values.sum(axis=1) + explained.base_values, scores.squeeze())
    assert values_of(predicted, "new")["low"][result.model.target.metric] > result.model.target.chance
    verdict = result.model.target.verdict(predicted.predictions.iloc[0])[0]
    assert f"<b>{verdict}</b>" in (tmp_path / "new/patients/np000.html").read_text()


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("knn", KNeighborsRegressor()),
        ("svm", SVR()),
        ("elastic_net", ElasticNet(0.02)),
        ("boosting", GradientBoostingRegressor(random_state=0)),
    ],
)
def test_a_member_for_numbers_scores_as_scikit_learn(name, peer):
    known, new = np.random.default_rng(0).standard_normal((2, 60, 1))
    (outcome,) = Regression(known[:, 0] ** 3).outcomes
    form = MEMBERS[name].for_target(Regression).candidates(60, 0)[0](known, outcome)
    np.testing.assert_allclose(form.predict(new), peer.fit(known, outcome).predict(new), atol=1e-9)


def test_classes_as_people_write_them():
    patients = patients_with(48)
    clean = run(patients, "multiclass", folds=3).predictions
    patients.loc[[0, 1, 2], "multiclass"] = ["cr", "Partial response", " SD."]
    more = patients_with(2, 3).assign(patient=["q1", "q2"], multiclass=["NE", "mixed"])
    result = run(pd.concat([patients, more]), "multiclass", folds=3, classes=RECIST)
    pd.testing.assert_frame_equal(result.predictions, clean)
    assert result.tables["left_out"]["patient"].tolist() == ["q1", "q2"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": None, "label": "regression"}, "task=regression"),
        ({"task": "multiclass", "label": "regression"}, "3 to 20 classes"),
        ({"task": "regression", "label": "multiclass"}, "is not a number"),
        ({"task": "multiclass", "label": "multiclass", "classes": ["CR", "PR", "XX"]}, "XX is not in"),
        ({"task": "multiclass", "label": "multiclass", "folds": 6}, "5 of class SD"),
        ({"task": "multiclass", "label": "multiclass", "markers": ["f0"]}, "markers= is for"),
        ({"task": "regression", "label": "regression", "learner": "logistic"}, "does not suit"),
        ({"task": "regression", "label": "regression", "positive": ["1"]}, "positive= is for"),
        ({"task": "survival"}, "endpoints"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(settings, message):
    with pytest.raises(PathomicsError, match=message):
        api.train(patients := patients_with(22), table=patients, table_columns=["f*"], **settings)


@given(st.integers(0, 2**32), st.integers(8, 40))
def test_the_correlations_interval_is_the_jackknifes(seed, count):
    (observed, scores), groups = np.random.default_rng(seed).standard_normal((2, count)), np.arange(count) // 2
    each = np.arctanh([np.corrcoef(observed[groups != one], scores[groups != one])[0, 1] for one in set(groups)])
    reach = stats.t.ppf(0.975, len(each) - 1) * np.sqrt((len(each) - 1) * each.var())
    expected = np.tanh(np.arctanh(np.corrcoef(observed, scores)[0, 1]) + np.array([0, -reach, reach]))
    np.testing.assert_allclose(regression.pearson(observed, scores, groups), expected, atol=1e-9)


@given(st.integers(0, 2**32))
def test_the_macro_auc_of_two_classes_is_their_auc(seed):
    labels = np.arange(30) % 2
    scores = labels + np.random.default_rng(seed).standard_normal(30)
    np.testing.assert_allclose(
        multiclass.macro_auc(labels, np.column_stack([-scores, scores]), None), auc(labels, scores)
    )
