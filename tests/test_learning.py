import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import lasso_path
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from pathomics import Ensemble, PathomicsError, load_model
from pathomics.learning.folds import assign_folds
from pathomics.learning.model import Model
from pathomics.learning.neighbours import NearestNeighbours
from pathomics.learning.preparation import Preparation
from pathomics.learning.validation import check_trainable, validate
from pathomics.stats.roc import auc

QUICK = Ensemble(("lasso", "knn", "tree"))


def planted(rows=60, columns=40, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % 2
    values = rng.standard_normal((rows, columns))
    values[:, :2] += 1.5 * labels[:, None]
    return pd.DataFrame(values).add_prefix("f"), labels


def out_of_fold(features, labels, groups):
    folds = assign_folds(labels, groups, 5, 0)
    return validate(QUICK, features, labels, groups, folds, {"own": QUICK.members}).predictions["own"]


@parametrize_with_checks([QUICK])
@pytest.mark.filterwarnings("ignore")
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_the_score_is_the_mean_of_four_members():
    features, labels = planted()
    model = Ensemble().fit(features, np.array(["no", "yes"])[labels])
    assert isinstance(model.voter_, VotingRegressor)
    assert list(model.voter_.named_estimators_) == ["lasso", "knn", "tree", "forest"]
    members = [member.predict(model.prepare(features)) for member in model.voter_.estimators_]
    np.testing.assert_allclose(model.predict_score(features), np.mean(members, axis=0))
    assert {"f0", "f1"} <= set(model.selected_features_)
    assert len(model.selected_features_) == 12
    assert set(model.predict(features)) == {"no", "yes"}


def test_selection_follows_the_lasso_path():
    features, labels = planted()
    standard = ((features - features.mean()) / features.std(ddof=0)).to_numpy()
    path = lasso_path(standard, labels - labels.mean(), alphas=np.geomspace(0.5, 0.01, 2000), tol=1e-10)[1] != 0
    assert (
        Preparation(5).fit(features.to_numpy(), labels).selected_.tolist()
        == np.flatnonzero(path[:, np.argmax(path.sum(0) == 5)]).tolist()
    )


def test_gaps_constants_and_outliers():
    values = np.array([[1, 0.1, np.nan], [2, 0.1, np.nan], [9, 0.1, np.nan], [np.nan, 0.1, np.nan]])
    prepared = Preparation().fit(values, np.array([0, 1, 0, 1])).transform(np.array([[np.nan, 7, 7], [1e9, 0, 0]]))
    np.testing.assert_allclose(prepared, [[(2 - 3.5) / np.std([1, 2, 9, 2])], [5]])


def test_nothing_held_out_informs_a_prediction():
    features, labels = planted()
    groups = np.arange(60)
    folds = assign_folds(labels, groups, 5, 0)
    before, held = out_of_fold(features, labels, groups), folds == 0
    # A fold's own model, refitted without ever being given the held-out rows.
    alone = Ensemble(QUICK.members).fit(features[~held], labels[~held], groups[~held])
    np.testing.assert_array_equal(before["probability"][held], alone.predict_proba(features[held])[:, 1])
    np.testing.assert_array_equal(before["predicted"][held], alone.predict(features[held]))


def test_near_copies_in_one_group_do_not_inflate_the_score():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    features, labels = pd.DataFrame(rng.standard_normal((60, 30))[groups] + rng.normal(0, 0.01, (240, 30))), groups % 2
    assert auc(labels, out_of_fold(features, labels, np.arange(240))["score"]).value > 0.9
    assert auc(labels, out_of_fold(features, labels, groups)["score"]).value < 0.7


@given(st.integers(0, 2**31), st.integers(12, 30), st.integers(2, 5))
def test_folds_keep_groups_whole(seed, group_count, count):
    groups = np.concatenate([np.arange(group_count), np.random.default_rng(seed).integers(group_count, size=40)])
    folds = assign_folds(groups % 2, groups, count, seed)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert len(set(folds)) == count


@pytest.mark.parametrize(
    ("labels", "groups", "message"),
    [
        ([1] * 20, range(20), "single class"),
        ([1] * 3 + [0] * 17, range(20), "too few patients for folds=5"),
        ([0, 1] * 10, [0, 1, 2, 3] * 5, "4 groups"),
    ],
)
def test_cohorts_that_cannot_be_validated_are_refused(labels, groups, message):
    with pytest.raises(PathomicsError, match=message):
        check_trainable(np.array(labels), np.array(groups), 5)


@given(st.integers(0, 2**32), st.integers(1, 25))
def test_neighbours_equal_scikit_learn_without_ties(seed, k):
    rng = np.random.default_rng(seed)
    known, labels, points = rng.standard_normal((25, 4)), rng.integers(2, size=25), rng.standard_normal((10, 4))
    np.testing.assert_allclose(
        NearestNeighbours(k).fit(known, labels).predict(points),
        KNeighborsRegressor(k).fit(known, labels).predict(points),
    )


def test_tied_neighbours_share_the_last_place():
    model = NearestNeighbours(2).fit(np.array([[0.0], [1], [1], [-1], [-1], [5]]), np.array([1, 1, 0, 0, 0, 1]))
    assert model.predict(np.array([[0.0], [1]])).tolist() == [(1 + 1 / 4) / 2, 1 / 2]


@pytest.fixture
def saved(tmp_path):
    features, labels = planted()
    model = Model(
        estimator := Ensemble(QUICK.members).fit(features, labels), estimator.prepare(features), "response", None, {}
    )
    model.save(tmp_path)
    return model, features


def test_a_saved_model_predicts_the_same_whatever_the_column_order(saved, tmp_path):
    model, features = saved
    assert load_model(tmp_path).predict(features.iloc[:, ::-1]).equals(model.predict(features))
    with pytest.raises(PathomicsError, match="not given: f3"):
        model.predict(features.drop(columns="f3"))


@pytest.mark.parametrize(
    ("content", "version", "message"),
    [(json.loads, 1, "never saves"), (1, 2, "Upgrade"), (1, None, "not written by train")],
)
def test_strange_model_files_are_refused(tmp_path, content, version, message):
    skops.io.dump({"estimator": content}, tmp_path / "model.skops")
    if version:
        with zipfile.ZipFile(tmp_path / "model.skops", "a") as archive:
            archive.writestr("pathomics.json", json.dumps({"format_version": version}))
    with pytest.raises(PathomicsError, match=message):
        load_model(tmp_path)
