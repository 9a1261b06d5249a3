"""Members made of decision trees."""

from copy import copy
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn import config_context
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from pathomics.learning.members import Fit, Member, fits
from pathomics.learning.trees import Trees
from pathomics.targets.tasks import LABELS


def _tree(patients: int, seed: int) -> list[Fit]:
    tree = partial(DecisionTreeRegressor, min_samples_leaf=max(2, patients // 25), random_state=seed)
    return fits(lambda fitted: Trees.of([fitted]), *(tree(max_depth=depth) for depth in (3, 1, 2, 4, 6)))


def _fit_forest(leaf: int, seed: int, values: NDArray, outcome: NDArray) -> Trees:
    """scikit-learn's RandomForestRegressor, tree for tree. Its checks take most of a small cohort's time."""
    rng, points, trees = np.random.RandomState(seed), np.asfortranarray(values, np.float32), []
    tree = DecisionTreeRegressor(min_samples_leaf=leaf, max_features=1 / 3, random_state=rng)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for tree_seed in rng.randint(np.iinfo(np.int32).max, size=200):
            rng.seed(tree_seed)
            draws = np.bincount(rng.randint(0, len(points), len(points)), minlength=len(points)).astype(float)
            rng.seed(tree_seed)
            trees.append(copy(tree.fit(points, outcome, draws, check_input=False)))
    return Trees.of(trees, divisor=len(trees))


def _forest(patients: int, seed: int) -> list[Fit]:
    # Forests are insensitive to their settings and cost most of the time, so there is one candidate.
    return [partial(_fit_forest, max(2, patients // 50), seed)]


def _boosted(fitted: GradientBoostingClassifier) -> Trees:
    return Trees.of(
        fitted.estimators_[:, 0], rate=fitted.learning_rate, start=float(logit(fitted.init_.class_prior_[1]))
    )


def _boosting(patients: int, seed: int) -> list[Fit]:
    return fits(_boosted, GradientBoostingClassifier(random_state=seed))


def _boosted_regression(patients: int, seed: int) -> list[Fit]:
    # Its outcome is centred, so it starts from zero.
    booster = GradientBoostingRegressor(init="zero", random_state=seed)
    return fits(lambda fitted: Trees.of(fitted.estimators_[:, 0], rate=fitted.learning_rate), booster)


TREE = Member("tree", "a decision tree", _tree, LABELS, votes=True)
FOREST = Member("forest", "a random forest of 200 trees", _forest, LABELS, votes=True)
BOOSTING = Member(
    "boosting",
    "gradient boosting with 100 trees",
    _boosting,
    otherwise=Member("boosting", "gradient boosting with 100 regression trees", _boosted_regression, LABELS),
)
