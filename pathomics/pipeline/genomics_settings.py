"""Every setting of `genomics`, and its default."""

from dataclasses import dataclass, field
from pathlib import Path

from pathomics.cohort.slides import Columns
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import SCALES, check_choice, check_range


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
