"""The settings of `view`."""

from dataclasses import dataclass, field
from pathlib import Path

from pathomics.core.errors import PathomicsError
from pathomics.core.settings import check_range
from pathomics.tables.slide_rows import Columns


@dataclass
class ViewSettings:
    """`cohort` says whose each slide is. It, `table` and `expression` also feed a `model` that needs them."""

    features: Path | None = None
    embeddings: Path | None = None
    slides: str | None = None
    model: Path | None = None
    cohort: Path | None = None
    table: Path | None = None
    expression: Path | None = None
    port: int = 8750
    browser: bool = True
    columns: Columns = field(default_factory=Columns)

    def __post_init__(self) -> None:
        check_range("port", self.port, 0, 65535)
        if self.features is None:
            raise PathomicsError("view needs features=DIR, the out= folder of extract.")
