"""A fitted learner, with all that is needed to make its features again."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.bags import Bags
from pathomics.cohort.duplicates import row_marks
from pathomics.cohort.labels import Classes
from pathomics.cohort.provenance import Provenance
from pathomics.cohort.table_features import Encoding, TablePlan
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import ATTENTION
from pathomics.families import family_of
from pathomics.learning.attention import Attention
from pathomics.learning.domain import ApplicabilityDomain
from pathomics.learning.ensemble import Ensemble
from pathomics.learning.learner import Learner
from pathomics.learning.risk import RiskModel
from pathomics.targets.target import Target

#: By the kind of their target, those that are also scikit-learn estimators.
_ESTIMATORS: dict[str, type[Learner]] = {"binary": Ensemble, "survival": RiskModel}


def learner_for(target: Target, members: Sequence[str], **parameters: Any) -> Learner:
    """With those of the parameters, and of the target's own, that it takes."""
    kind = Attention if ATTENTION in members else _ESTIMATORS.get(target.kind, Learner)
    given: dict[str, Any] = vars(target) | parameters | {"members": tuple(members)}
    return kind(**{name: given[name] for name in kind().get_params() if name in given})


@dataclass(frozen=True)
class StudyRecord:
    """What a model keeps of its study. `marks` are digests by which a training patient is recognised."""

    classes: Classes | None = None
    endpoints: dict[str, list[str]] = field(default_factory=dict)
    performance: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, values: dict) -> "StudyRecord":
        classes = values.get("classes")
        return replace(cls(**values), classes=classes and Classes(**classes | {"names": tuple(classes["names"])}))


@dataclass(frozen=True)
class Model:
    """`provenance` is None without slide features, and `encoding` empty without a table's.

    SHAP uses `background`. `target` says what is predicted, and holds no patient.
    """

    estimator: Learner
    background: NDArray
    target: Target
    provenance: Provenance | None
    encoding: Encoding
    tables: TablePlan = field(default_factory=TablePlan)
    domain: ApplicabilityDomain = field(default_factory=ApplicabilityDomain)
    study: StudyRecord = field(default_factory=StudyRecord)

    @property
    def attention(self) -> Attention | None:
        return self.estimator if isinstance(self.estimator, Attention) else None

    def reading(self, bags: Bags | None) -> "Model":
        """The same model, which finds its patients' patches there if it needs them."""
        return replace(self, estimator=copy(self.attention).set_params(bags=bags)) if self.attention else self

    @property
    def usual_values(self) -> dict[str, float]:
        """The selected features' training means."""
        if self.attention:
            return {}
        return dict(zip(self.estimator.selected_features_, self.estimator.preparation_.mean_.tolist(), strict=True))

    @property
    def usual_slide_values(self) -> dict[str, float]:
        prefixes = tuple(f"{family}-" for family in (self.provenance.families if self.provenance else ()))
        return {name: value for name, value in self.usual_values.items() if name.startswith(prefixes)}

    @property
    def label(self) -> str:
        return self.target.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.class_names

    @property
    def has_threshold(self) -> bool:
        return not math.isnan(self.estimator.threshold_)

    @property
    def cut_off(self) -> float:
        """The probability at the threshold."""
        return float(self.estimator.calibration_.probabilities(self.estimator.threshold_))

    def describe(self, feature: str) -> str:
        family = family_of(feature)
        return family.describe(feature, self.provenance.described) if family and self.provenance else ""

    @property
    def feature_names(self) -> list[str]:
        return list(self.estimator.feature_names_in_)

    def ordered(self, features: pd.DataFrame) -> pd.DataFrame:
        if absent := [name for name in self.feature_names if name not in features.columns]:
            raise PathomicsError(f"The model needs features that are not given: {listing(absent, 4)}. Add them.")
        return features[self.feature_names]

    def marks_of(self, features: pd.DataFrame) -> dict[str, str]:
        """For each row, a digest by which a training patient is recognised."""
        return row_marks(features if self.attention else features[self.estimator.selected_features_])

    def predict(self, features: pd.DataFrame) -> pd.DataFrame:
        """The columns of `predictions.csv`, for rows that have the model's features as columns, in any order."""
        return self.estimator.calibration_.predictions(
            self.estimator.predict_score(self.ordered(features)), features.index
        )
