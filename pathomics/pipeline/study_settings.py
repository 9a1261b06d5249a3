"""Every setting of `train`, and its default."""

from dataclasses import dataclass, field
from pathlib import Path

from pathomics.cohort.slides import Columns
from pathomics.core.settings import check_families, check_range


@dataclass
class LearnerSettings:
    """`name` is the model's name in the tables; the rest are `Ensemble`'s parameters."""

    name: str = "ensemble"
    members: list[str] = field(default_factory=lambda: ["lasso", "knn", "tree", "forest"])
    n_selected: int | None = 12
    clip_sd: float | None = 5.0
    tune: bool = True

    def __post_init__(self) -> None:
        check_range("learner.n_selected", self.n_selected, 1, 100_000)
        check_range("learner.clip_sd", self.clip_sd, 1, 1000)


@dataclass
class StudySettings:
    """No `families` means all that the slide files hold, and no `label` the response column."""

    cohort: Path | None = None
    features: Path | None = None
    table: Path | None = None
    table_columns: list[str] = field(default_factory=list)
    label: str | None = None
    positive: list[str] = field(default_factory=list)
    families: list[str] | None = None
    min_tumour_nuclei: int = 20
    folds: int = 5
    seed: int = 0
    threads: int | None = None
    learner: LearnerSettings = field(default_factory=LearnerSettings)
    columns: Columns = field(default_factory=Columns)

    def __post_init__(self) -> None:
        if self.families is not None:
            check_families(self.families)
        check_range("min_tumour_nuclei", self.min_tumour_nuclei, 0, 1e9)
        check_range("folds", self.folds, 2, 100)
        check_range("seed", self.seed, 0, 2**31)
        check_range("threads", self.threads, 1, 256)
