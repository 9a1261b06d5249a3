"""The learner that reads patches. Its prepared features are the network's outputs, so SHAP has nothing to share out."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from pathomics.cohort.bags import Bags
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import ATTENTION
from pathomics.learning.forms import Linear, combined
from pathomics.learning.learner import Learner, Trained
from pathomics.targets.target import Target

PATCHES = "patches"


class Pooling(BaseEstimator):
    """The network, as arrays."""

    weights_: dict[str, NDArray]

    def fit(self, bags: Bags, patients: Sequence[str], target: Target, seed: int) -> Self:
        from pathomics.learning.attention_network import train_network  # imports torch

        self.weights_ = train_network(lambda row, *how: bags.draw(patients[row], *how), target, seed)
        return self

    def read(self, pieces: Iterable[NDArray]) -> tuple[NDArray, NDArray]:
        from pathomics.learning.attention_network import Network

        return Network.of(self.weights_).read(pieces)

    def transform(self, patients: Iterable[str], patches_of: Callable[[str], Iterable[NDArray]]) -> NDArray:
        return np.array([np.multiply(*self.read(patches_of(patient))).sum(axis=0) for patient in patients])


class Attention(Learner):
    """Its `X` only names the patients, whose patches are in `bags`. Nothing is selected or tuned."""

    members = (ATTENTION,)

    def __init__(
        self, bags: Bags | None = None, *, sensitivity: float | None = None, folds: int = 5, random_state: int = 0
    ) -> None:
        self.bags, self.sensitivity, self.folds, self.random_state = bags, sensitivity, folds, random_state

    @property
    def _bags(self) -> Bags:
        if not self.bags:
            raise PathomicsError("An attention model reads patches, not a table. Use pathomics.api.predict.")
        return self.bags

    def unfitted_preparation(self, seed: int) -> Pooling:
        return Pooling()

    def _fitted(self, patients: pd.Index, target: Target) -> tuple[Pooling, Any]:
        outputs = [Linear(row) for row in np.eye(len(target.outcomes))]
        return Pooling().fit(self._bags, list(patients), target, self.random_state or 0), combined([*outputs], target)

    def train(
        self,
        X: Any,
        target: Target,
        groups: ArrayLike | None = None,
        *,
        rivals: Sequence[str] = (),
        calibrated: bool = True,
    ) -> Trained:
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        self.preparation_, form = self._fitted(X.index, target)
        self.forms_, held_out = {ATTENTION: form}, target.unscored()
        if calibrated:
            for held in self._inner_folds(target, np.asarray(groups), self.random_state or 0):
                pooling, inner = self._fitted(X.index[~held], target[~held])
                held_out[held] = inner.predict(pooling.transform(X.index[held], self._bags.sample))
            self.calibration_ = self.calibrate(target, held_out)
        return Trained(self.forms_, {ATTENTION: held_out})

    def calibrate(self, target: Target, held_out_scores: NDArray) -> Any:
        return target.recalibration(held_out_scores, self.sensitivity)

    def prepare(self, X: Any) -> NDArray:
        # A pass over a cohort's patches is slow, and a study asks for these several times.
        known = self._bags.outputs.setdefault(self.preparation_, {})
        new = [patient for patient in X.index if patient not in known]
        known.update(zip(new, self.preparation_.transform(new, self._bags.whole), strict=True))
        return np.array([known[patient] for patient in X.index])

    @property
    def selected_features_(self) -> list[str]:
        scores = len(self.preparation_.weights_["judge.bias"])
        return [PATCHES] if scores == 1 else [f"{PATCHES} {number}" for number in range(1, scores + 1)]

    def selected_values(self, features: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.prepare(features), features.index, self.selected_features_)

    def contributions(self, patient: str, score: int, base_value: float) -> NDArray:
        """Of each patch, slide after slide. They add up to the score less `base_value`."""
        weights, evidence = self.preparation_.read(self._bags.whole(patient))
        return weights[:, 0] * (np.column_stack([self.score_prepared(evidence)])[:, score] - base_value)
