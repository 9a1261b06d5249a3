from math import factorial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor

from pathomics import Ensemble
from pathomics.core.threads import Threads
from pathomics.explain.shapley import choose_background, explain
from pathomics.learning.model import Model
from pathomics.learning.trees import Trees
from pathomics.targets.binary import Binary

# shap's own import uses calls that matplotlib means to retire.
pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


def fitted(rows, columns, *, grid=False, **parameters):
    rng = np.random.default_rng(1)
    values = rng.standard_normal((rows, columns))
    labels = (values[:, 0] + values[:, 1] * values[:, 2] + rng.normal(0, 0.5, rows) > 0).astype(int)
    features = pd.DataFrame(values.round(1) if grid else values).add_prefix("f")
    estimator = Ensemble(tune=False, folds=2, **parameters).fit(features, labels)
    return Model(estimator, choose_background(estimator.prepare(features), 0), Binary(np.empty(0)), None, {}), features


def by_definition(model, point):
    count = len(point)
    coalitions = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    mixed = np.where(coalitions[:, None], point, model.background).reshape(-1, count)
    worth = model.estimator.score_prepared(mixed).reshape(2**count, -1).mean(axis=1)
    weight = [factorial(size) * factorial(count - size - 1) / factorial(count) for size in range(count)]
    return [
        sum(
            weight[s.bit_count()] * (worth[s | 1 << feature] - worth[s])
            for s in range(2**count)
            if not s >> feature & 1
        )
        for feature in range(count)
    ]


@pytest.mark.parametrize(("columns", "grid", "tolerance"), [(6, False, 1e-6), (6, True, 1e-6), (9, False, 3e-3)])
def test_equal_to_the_definition(columns, grid, tolerance):
    model, features = fitted(130, columns, grid=grid)
    expected = [by_definition(model, point) for point in model.estimator.prepare(features[:2])]
    np.testing.assert_allclose(explain(model, features[:2]).parts[0].values, expected, atol=tolerance)


@pytest.mark.parametrize(("rows", "columns", "selected"), [(130, 30, 12), (400, 10, 12), (30, 300, None), (40, 3, 1)])
def test_values_add_up_to_the_score(rows, columns, selected):
    model, features = fitted(rows, columns, grid=True, n_selected=selected)
    new = (features[:25] + 0.05).mask(np.eye(25, columns, dtype=bool))
    explanation = explain(model, new).parts[0]
    np.testing.assert_allclose(
        explanation.base_value + explanation.values.sum(axis=1), model.predict(new)["score"], atol=1e-6, rtol=0
    )
    if rows <= 300:
        assert explanation.base_value == pytest.approx(model.predict(features)["score"].mean(), abs=1e-12)


def test_a_patients_values_do_not_depend_on_who_else_is_explained():
    model, features = fitted(50, 12)
    assert (
        explain(model, features[7:8], 1).parts[0].values.equals(explain(model, features[:10], 2).parts[0].values[7:8])
    )


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(20, random_state=0), GradientBoostingClassifier(random_state=0)]
)
def test_trees_equal_the_shap_library(model):
    import shap

    # On a coarse grid no threshold lies where shap's float32 could move it past a value.
    values = np.random.default_rng(0).integers(8, size=(150, 15)) / 4
    model.fit(values, values[:, 0] * values[:, 1] + values[:, 2:].mean(axis=1) > 1.5)
    explainer = shap.TreeExplainer(model, values[:60], feature_perturbation="interventional")
    form = Trees.of(np.ravel(model.estimators_), rate=getattr(model, "learning_rate", 1 / 20))
    np.testing.assert_allclose(
        form.shap_values(values[60:], values[:60], Threads(1)), explainer.shap_values(values[60:]), atol=1e-5
    )
