"""Write extracted features in other tools' formats.

pathomics export features=features/ format=csv cohort=cohort.csv     the patient matrix
pathomics export features=features/ format=parquet                   nuclei and their measurements
pathomics export features=features/ format=geojson measurements=[]   nuclei for QuPath
pathomics export features=features/ format=clam                      patch embeddings for CLAM; or trident, or stamp
pathomics export features=features/ format=tiatoolbox                nuclei as an annotation store
"""

from dataclasses import dataclass, field
from pathlib import Path

from pathomics.cli.launch import launch
from pathomics.cohort.slides import Columns
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import check_choice, check_families


@dataclass
class Config:
    features: Path | None = None
    format: str = "csv"
    out: str = "outputs/export"
    cohort: Path | None = None
    families: list[str] | None = None
    measurements: list[str] = field(default_factory=lambda: ["*"])
    overwrite: bool = False
    columns: Columns = field(default_factory=Columns)

    def __post_init__(self) -> None:
        check_choice("format", self.format, ("csv", "parquet", "geojson", "clam", "trident", "stamp", "tiatoolbox"))
        if self.families is not None:
            check_families(self.families)


def run(config: Config, out: Path) -> None:
    if config.features is None:
        raise PathomicsError("export needs features=DIR, the out= folder of extract.")
    from pathomics.pipeline.exporting import export_matrix, export_slides

    if config.format == "csv":
        export_matrix(config.features, config.cohort, config.columns, config.families, out)
    else:
        export_slides(config.features, config.format, config.measurements, out, overwrite=config.overwrite)


def main() -> None:
    launch("export")


if __name__ == "__main__":
    main()
