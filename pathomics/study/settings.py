"""Every setting of `train`, `predict`, `evaluate`, `genomics` and `export`, and its default."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathomics.cohort.settings import CohortSettings
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import ATTENTION, SCALES, TASKS, check_choice, check_range
from pathomics.families import check_families
from pathomics.keywords import option
from pathomics.networks.settings import ComputeSettings
from pathomics.tables.slide_rows import Columns

COMPARISONS = ("members", "ridge", "logistic", "svm", "sources", "gene_sets", "pca")
_OF_TWO_CLASSES = ("positive", "negative", "sensitivity", "clusters")
CHANGES = ("baseline", "on_treatment", "difference", "fold_change")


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

    @property
    def is_attention(self) -> bool:
        return self.members == [ATTENTION]

    def usual_task(self) -> str:
        """This and `check` load the learners, which `--help` should not wait for."""
        from pathomics.learning.members import MEMBERS

        first = next(iter(self.members), "")
        return "binary" if self.is_attention else MEMBERS.chosen("learner", first).targets[0].kind

    def check(self, task: str) -> None:
        from pathomics.learning.learner import check_members
        from pathomics.learning.members import MEMBERS
        from pathomics.targets.tasks import CLASSES, TARGETS

        if self.oversample and (self.is_attention or TARGETS[task] not in CLASSES):
            raise PathomicsError("This learner and task have no classes to oversample. Leave learner.oversample= out.")
        if self.is_attention:
            return
        check_members(self.members, self.selector, TARGETS[task])
        for name in self.members:
            if (self.n_selected or math.inf) > (most := MEMBERS[name].most_features or math.inf):
                raise PathomicsError(
                    f"{name}'s SHAP values are out of reach beyond {most} features. Lower learner.n_selected=."
                )


@dataclass
class StudySettings(CohortSettings):
    """No `families` means the paper's three, as far as the slide files hold them, and no `encoder` the last one run.

    `slides` is where the slides are, for close-ups, if not where the cohort table says. `features` may be another
    tool's; or those are the `embeddings`, beside ours.

    No `task` means binary, or survival for a survival learner. `classes` are those of a multiclass task, if not all.

    `split` is the share of the training patients to set aside. The threshold is Youden's unless a `sensitivity` is
    wanted. `patients` are those who get a waterfall plot.

    A survival learner predicts the endpoint `target`, by default the first. Its threshold is for the time `horizon`,
    by default one year.
    """

    features: Path | None = None
    embeddings: Path | None = None
    task: str | None = None
    classes: list[str] = field(default_factory=list)
    table_columns: list[str] = field(default_factory=list)
    clinical: list[str] = field(default_factory=list)
    timepoints: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=lambda: list(CHANGES))
    expression: Path | None = None
    expression_scale: str | None = None
    counts: str = "log_cpm"
    top_genes: int | None = 2000
    gene_sets: Path | None = None
    target: str | None = None
    horizon: float | None = None
    families: list[str] | None = None
    encoder: str | None = None
    slides: str | None = None
    min_tumour_nuclei: int = 20
    split: float | None = None
    folds: int = 5
    repeats: int = 5
    fold_table: Path | None = None
    permutations: int = 0
    seed: int = 0
    sensitivity: float | None = None
    compare: list[str] = field(default_factory=lambda: list(COMPARISONS[:-1]))
    attention: bool = False
    markers: list[str] = field(default_factory=list)
    patients: list[str] = field(default_factory=list)
    published: dict[str, float] = field(default_factory=dict)
    clusters: bool = False
    learner: LearnerSettings = field(default_factory=LearnerSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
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
        for name in self.changes or [""]:
            check_choice("changes", name, CHANGES)
        check_choice("expression_scale", self.expression_scale, (None, *SCALES))
        check_choice("counts", self.counts, ("log_cpm", "vst"))
        check_range("top_genes", self.top_genes, 10, 1e6)
        check_range("horizon", self.horizon, 1e-6, 1e9)
        check_choice("task", self.task, (None, *TASKS))
        if not self.features:
            self.features, self.embeddings = self.embeddings, None
        self._check_combinations()
        self._check_task()

    def _check_combinations(self) -> None:
        if self.cohort is None or not (self.features or self.table or self.expression or self.clinical):
            raise PathomicsError(
                "train needs cohort=TABLE, and features=DIR (from extract), table=TABLE or expression=TABLE."
            )
        if self.timepoints and (len(self.timepoints) != 2 or not self.table):
            raise PathomicsError(
                "timepoints= needs table=, and the two words that mark its columns, such as [pre,week6]."
            )
        if not self.expression and (self.gene_sets or self.counts == "vst" or "pca" in self.compare):
            raise PathomicsError("These settings work on gene expression. Give expression=TABLE.")
        if "gene_sets" in self.compare and self.published and not self.gene_sets:
            raise PathomicsError("This experiment compares gene sets. Give gene_sets=GMT.")
        if (self.attention or self.learner.is_attention) and not self.features:
            raise PathomicsError("The attention network needs features= with patch embeddings.")
        if self.learner.is_attention:
            if self.table_columns or self.clinical or self.expression or self.families not in (None, ["pMENV"]):
                raise PathomicsError(
                    "learner=attention reads only patches. Leave out families=, table_columns=, clinical= and "
                    "expression=, or compare another learner with it by attention=true."
                )
            self.families, self.attention = ["pMENV"], False

    def _check_task(self) -> None:
        task = self.task = self.task or self.learner.usual_task()
        if task == "survival" and self.learner == LearnerSettings():  # the ensemble has no survival members
            self.learner = LearnerSettings(**option("learner", "lasso_cox"))
        self.learner.check(task)
        only_for = {"classes": ["multiclass"], "markers": ["binary", "regression", "survival"]}
        for name, tasks in (only_for | dict.fromkeys(_OF_TWO_CLASSES, ("binary", "survival"))).items():
            if getattr(self, name) and task not in tasks:
                raise PathomicsError(f"{name}= is for task={' or '.join(tasks)}, not for {task}. Leave it out.")
        if task == "survival":
            if not self.endpoints:
                raise PathomicsError("A survival learner needs its target: 'endpoints={OS:[TIME,EVENT]}'.")
            self.target = self.target or next(iter(self.endpoints))
            check_choice("target", self.target, self.endpoints)
        elif self.target:
            raise PathomicsError(
                "target= needs task=survival, as with learner=lasso_cox. A label is named with label=."
            )

    @property
    def inputs(self) -> list[Path | None]:
        return [self.cohort, self.table, self.expression, self.fold_table]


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


@dataclass
class GenomicsSettings:
    """`estimate_genes` is ESTIMATE's list of common genes; by default, the one beside `estimate`.

    `feature_values` are the model's; by default, those beside `predictions`. No `cohorts` means all.
    """

    predictions: Path | None = None
    expression: Path | None = None
    gene_sets: Path | None = None
    estimate: Path | None = None
    estimate_genes: Path | None = None
    feature_values: Path | None = None
    expression_scale: str | None = None
    affymetrix: bool = False
    cohorts: list[str] = field(default_factory=list)
    permute: str = "patients"
    permutations: int = 1000
    min_set_size: int = 10
    max_set_size: int = 500
    seed: int = 0
    threads: int | None = None
    columns: Columns = field(default_factory=Columns)

    def __post_init__(self) -> None:
        if not (self.predictions and self.expression and self.gene_sets):
            raise PathomicsError("genomics needs predictions=TABLE, expression=TABLE and gene_sets=GMT.")
        check_choice("expression_scale", self.expression_scale, (None, *SCALES))
        check_choice("permute", self.permute, ("patients", "genes"))
        check_range("permutations", self.permutations, 10, 100_000)
        check_range("min_set_size", self.min_set_size, 2, self.max_set_size)
        check_range("seed", self.seed, 0, 2**31)
        check_range("threads", self.threads, 1, 256)

    @property
    def inputs(self) -> list[Path | None]:
        return [self.predictions, self.expression, self.feature_values]


@dataclass
class WeightsFile:
    """Where the weights that the model was trained with are on this machine."""

    weights: str | None = None


@dataclass
class NucleiFiles(WeightsFile):
    """`files` holds the new slides' nuclei, for a model trained on imported ones."""

    files: str | None = None


@dataclass
class _PredictionInputs:
    model: Path | None = None
    slide: str | None = None
    features: Path | None = None
    embeddings: Path | None = None
    slides: str | None = None
    expression: Path | None = None
    expression_scale: str | None = None
    roi: Path | None = None
    mpp: float | None = None
    replace_mpp: bool | None = None
    overwrite: bool = False
    min_tumour_nuclei: int | None = None
    patients: list[str] = field(default_factory=list)
    nuclei: NucleiFiles = field(default_factory=NucleiFiles)
    encoder: WeightsFile = field(default_factory=WeightsFile)


@dataclass
class PredictionSettings(ComputeSettings, CohortSettings, _PredictionInputs):
    def __post_init__(self) -> None:
        ComputeSettings.__post_init__(self)
        CohortSettings.__post_init__(self)
        check_range("min_tumour_nuclei", self.min_tumour_nuclei, 0, 1e9)
        check_choice("expression_scale", self.expression_scale, (None, *SCALES))
        if self.model is None:
            raise PathomicsError("predict needs model=DIR, the out= folder of train.")
        if self.features and (self.slide or self.roi or self.mpp):
            raise PathomicsError("features= are already extracted, so slide=, roi= and mpp= do not go with them.")

    @property
    def inputs(self) -> list[Path | None]:
        return [self.cohort, self.table, self.expression]


@dataclass
class ExportSettings:
    features: Path | None = None
    format: str = "csv"
    embeddings: Path | None = None
    cohort: Path | None = None
    families: list[str] | None = None
    measurements: list[str] = field(default_factory=lambda: ["*"])
    overwrite: bool = False
    columns: Columns = field(default_factory=Columns)

    def __post_init__(self) -> None:
        check_choice(
            "format", self.format, ("csv", "parquet", "geojson", "clam", "trident", "stamp", "tiatoolbox", "anndata")
        )
        check_families(self.families)
        if self.features is None:
            raise PathomicsError("This needs features=DIR, the out= folder of extract.")
