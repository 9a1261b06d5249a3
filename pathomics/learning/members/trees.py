"""Members made of decision trees."""

from functools import partial

from scipy.special import logit
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from pathomics.learning.members import Fit, Member, fits
from pathomics.learning.trees import Trees
from pathomics.targets.tasks import LABELS


def _tree(patients: int, seed: int) -> list[Fit]:
    tree = partial(DecisionTreeRegressor, min_samples_leaf=max(2, patients // 25), random_state=seed)
    return fits(lambda fitted: Trees.of([fitted]), *(tree(max_depth=depth) for depth in (3, 1, 2, 4, 6)))


def _forest(patients: int, seed: int) -> list[Fit]:
    # Forests are insensitive to their settings and cost most of the time, so there is one candidate.
    forest = RandomForestRegressor(200, min_samples_leaf=max(2, patients // 50), max_features=1 / 3, random_state=seed)
    return fits(lambda fitted: Trees.of(fitted.estimators_, divisor=len(fitted.estimators_)), forest)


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
