"""Every setting of `train` and `evaluate`, and its default."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathomics.cohort.settings import CohortSettings
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import check_choice, check_families, check_range

COMPARISONS = ("members", "logistic", "svm", "sources")


@dataclass
class LearnerSettings:
    """`name` is the model's name in the tables; the rest are `Ensemble`'s parameters."""

    name: str = "ensemble"
    members: list[str] = field(default_factory=lambda: ["lasso", "knn", "tree", "forest"])
    selector: str = "lasso"
    n_selected: int | None = 12
    clip_sd: float | None = 5.0
    tune: bool = True
    oversample: bool = False

    def __post_init__(self) -> None:
        check_range("learner.n_selected", self.n_selected, 1, 100_000)
        check_range("learner.clip_sd", self.clip_sd, 1, 1000)
        if "svm" in self.members and (self.n_selected or math.inf) > 50:
            raise PathomicsError("An SVM's SHAP values are out of reach beyond 50 features. Lower learner.n_selected=.")


@dataclass
class StudySettings(CohortSettings):
    """No `families` means the paper's three, as far as the slide files hold them.

    `split` is the share of the training patients to set aside. The threshold is Youden's unless a `sensitivity` is
    wanted. `patients` are those who get a waterfall plot.
    """

    features: Path | None = None
    table_columns: list[str] = field(default_factory=list)
    families: list[str] | None = None
    min_tumour_nuclei: int = 20
    split: float | None = None
    folds: int = 5
    repeats: int = 5
    permutations: int = 0
    seed: int = 0
    sensitivity: float | None = None
    compare: list[str] = field(default_factory=lambda: list(COMPARISONS[:4]))
    markers: list[str] = field(default_factory=list)
    patients: list[str] = field(default_factory=list)
    learner: LearnerSettings = field(default_factory=LearnerSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.families is not None:
            check_families(self.families)
        check_range("min_tumour_nuclei", self.min_tumour_nuclei, 0, 1e9)
        check_range("split", self.split, 0, 0.9)
        check_range("folds", self.folds, 2, 100)
        check_range("repeats", self.repeats, 1, 1000)
        check_range("permutations", self.permutations, 0, 10_000)
        check_range("seed", self.seed, 0, 2**31)
        check_range("sensitivity", self.sensitivity, 0.01, 1)
        for name in self.compare:
            check_choice("compare", name, COMPARISONS)


@dataclass
class EvaluationSettings(CohortSettings):
    """A higher score means response. `threshold` is a number for the first score, or a list with one for each."""

    scores: list[str] = field(default_factory=list)
    threshold: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cohort is None or not self.scores:
            raise PathomicsError("evaluate needs cohort=TABLE and scores=[COLUMN,...].")
        given = self._given
        if len(given) > len(self.scores) or not all(
            value is None or (type(value) in (int, float) and math.isfinite(value)) for value in given
        ):
            raise PathomicsError(
                f"threshold={self.threshold} does not fit scores={listing(self.scores)}. Give a number, or a list with "
                "a number or null for each score. evaluate never chooses one: take it from training."
            )

    @property
    def _given(self) -> list:
        return self.threshold if isinstance(self.threshold, list) else [self.threshold]

    @property
    def thresholds(self) -> dict[str, float]:
        return {name: value for name, value in zip(self.scores, self._given, strict=False) if value is not None}
