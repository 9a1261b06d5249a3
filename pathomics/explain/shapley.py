"""Interventional SHAP values of a model: the mean of its members', all against one background."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.core.threads import Threads
from pathomics.learning.model import Model

#: A training cohort up to this size is the background; of a larger one, `BACKGROUND_SAMPLE` patients are.
WHOLE_BACKGROUND, BACKGROUND_SAMPLE = 300, 100


@dataclass(frozen=True)
class Explanation:
    """A row a patient and a column for each feature that the model uses. `base_value` plus a row is the score.

    Where each class has a score, this is the one at `place`, of the class `name`.
    """

    values: pd.DataFrame
    base_value: float
    features: pd.DataFrame
    name: str = ""
    place: int = 0

    @property
    def score_name(self) -> str:
        return f"score of {self.name}" if self.name else "score"

    @property
    def importance(self) -> pd.Series:
        """Mean absolute value, largest first."""
        return self.values.abs().mean().sort_values(ascending=False, kind="stable")


@dataclass(frozen=True)
class Explanations:
    """One for each score. `deciding` has the place of the one that explains each patient's prediction."""

    parts: list[Explanation]
    deciding: pd.Series

    @property
    def features(self) -> pd.DataFrame:
        return self.parts[0].features

    @property
    def importance(self) -> pd.Series:
        """The mean over the scores, largest first."""
        means = pd.concat([part.values.abs().mean() for part in self.parts], axis=1).mean(axis=1)
        return means.sort_values(ascending=False, kind="stable")

    def of(self, patient: str) -> Explanation:
        part = self.parts[self.deciding[patient]]
        return replace(part, values=part.values.loc[[patient]], features=part.features.loc[[patient]])


def choose_background(training: NDArray, seed: int) -> NDArray:
    if len(training) <= WHOLE_BACKGROUND:
        return training
    return training[np.sort(np.random.default_rng(seed).choice(len(training), BACKGROUND_SAMPLE, replace=False))]


def _values(model: Model, points: NDArray, threads: int | None) -> NDArray:
    """By patient, feature and score."""
    background, forms = np.array(model.background, order="C"), model.estimator.forms_.values()
    with Threads(threads) as pool:
        return np.atleast_3d(np.mean([form.shap_values(points, background, pool) for form in forms], axis=0))


def missing_importance(model: Model, selected: pd.DataFrame) -> pd.Series:
    """For each patient, the share of the training patients' SHAP values that rests on features which they lack."""
    if not selected.isna().any(axis=None):
        return pd.Series(0.0, selected.index)
    sample = np.array(model.background[:: len(model.background) // 20 + 1], order="C")
    importance = np.abs(_values(model, sample, None)).mean(axis=(0, 2))
    return selected.isna() @ importance / max(importance.sum(), 1e-300)


def explain(model: Model, features: pd.DataFrame, threads: int | None = None) -> Explanations:
    """SHAP values of the scores, for rows that have the model's features as columns."""
    learner, features = model.estimator, model.ordered(features)
    values, selected = _values(model, learner.prepare(features), threads), learner.selected_values(features)
    bases = np.ravel(learner.score_prepared(np.array(model.background, order="C")).mean(axis=0)).tolist()
    names = model.classes if len(bases) > 1 else [""]
    parts = [
        Explanation(pd.DataFrame(values[..., place], features.index, selected.columns), base, selected, name, place)
        for place, (name, base) in enumerate(zip(names, bases, strict=True))
    ]
    return Explanations(parts, pd.Series(model.target.deciding_score(model.predict(features)), features.index))
