"""Write extracted features in other tools' formats.

pathomics export features=features/ format=csv cohort=cohort.csv     the patient matrix
pathomics export features=features/ format=parquet                   nuclei and their measurements
pathomics export features=features/ format=anndata                   the same for scanpy and squidpy
pathomics export features=features/ format=geojson measurements=[]   nuclei for QuPath
pathomics export features=features/ format=clam                      patch embeddings for CLAM; or trident, or stamp
pathomics export features=features/ format=tiatoolbox                nuclei as an annotation store
"""

from dataclasses import dataclass
from pathlib import Path

from pathomics.cli.launch import launch
from pathomics.study.settings import ExportSettings


@dataclass
class Config(ExportSettings):
    out: str = "outputs/export"


def run(config: Config, out: Path) -> None:
    from pathomics import api

    api.export(**vars(config) | {"out": out})


def main() -> None:
    launch("export")


if __name__ == "__main__":
    main()
