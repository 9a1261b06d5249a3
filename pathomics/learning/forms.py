"""Fitted members as plain arrays, which score, explain and save without the library that fitted them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from pathomics.core.threads import Threads
from pathomics.learning.coalitions import walked_values
from pathomics.targets.target import Target

#: By `kind`.
FORMS: dict[str, type["Form"]] = {}


class Form(ABC):
    """Subclasses are dataclasses of numbers and arrays. Their `kind` and fields are part of the file format."""

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        FORMS[cls.kind] = cls

    @abstractmethod
    def predict(self, values: NDArray) -> NDArray: ...

    def shap_values(self, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
        return walked_values(self._walk, points, background, threads)

    def _walk(self, point: NDArray, background: NDArray, toggles: NDArray) -> NDArray:
        switches = np.pad(toggles[..., None] == np.arange(len(point)), ((0, 0), (1, 0), (0, 0)))
        mixed = np.where(np.logical_xor.accumulate(switches, axis=1), point, background[:, None])
        return self.predict(mixed.reshape(-1, len(point))).reshape(len(background), -1)

    def effects(self, features: list[str]) -> dict[str, pd.DataFrame]:
        """Tables of what can be read from it, with a row a feature and the most important first."""
        return {}


@dataclass(frozen=True)
class PerClass(Form):
    """Scores and SHAP values have a last axis for the classes."""

    parts: list[Form]
    kind = "per_class"

    def predict(self, values: NDArray) -> NDArray:
        return np.stack([part.predict(values) for part in self.parts], axis=-1)

    def shap_values(self, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
        return np.stack([part.shap_values(points, background, threads) for part in self.parts], axis=-1)


@dataclass(frozen=True)
class Rescaled(Form):
    part: Form
    factor: float
    offset: float
    kind = "rescaled"

    def predict(self, values: NDArray) -> NDArray:
        return self.factor * self.part.predict(values) + self.offset

    def shap_values(self, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
        return self.factor * self.part.shap_values(points, background, threads)

    def effects(self, features: list[str]) -> dict[str, pd.DataFrame]:
        return Linear(self.factor * self.part.coefficients).effects(features) if isinstance(self.part, Linear) else {}


def combined(parts: list[Form], target: Target) -> Form:
    """From the fits to each of the target's `outcomes`."""
    form = parts[0] if len(parts) == 1 else PerClass(parts)
    return form if target.scaling == (1, 0) else Rescaled(form, *target.scaling)


@dataclass(frozen=True)
class Linear(Form):
    coefficients: NDArray
    intercept: float = 0.0
    kind = "linear"

    @classmethod
    def of(cls, fitted: Any) -> "Linear":
        return cls(np.ravel(fitted.coef_), float(np.ravel(fitted.intercept_)[0]))

    def predict(self, values: NDArray) -> NDArray:
        return values @ self.coefficients + self.intercept

    def shap_values(self, points: NDArray, background: NDArray, threads: Threads) -> NDArray:
        return (points - background.mean(axis=0)) * self.coefficients

    def effects(self, features: list[str]) -> dict[str, pd.DataFrame]:
        table = pd.DataFrame({"feature": features, "coefficient": self.coefficients})
        return {"coefficients": table.sort_values("coefficient", key=np.abs, ascending=False, kind="stable")}


@dataclass(frozen=True)
class RadialKernel(Form):
    """An SVM's margin."""

    vectors: NDArray
    weights: NDArray
    gamma: float
    intercept: float
    kind = "radial_kernel"

    def predict(self, values: NDArray) -> NDArray:
        return np.exp(-self.gamma * cdist(values, self.vectors, "sqeuclidean")) @ self.weights + self.intercept
