"""Train, validate and explain the ensemble.

pathomics train cohort=cohort.csv features=features/ out=study
pathomics train cohort=cohort.csv table=clinical.csv table_columns=[age,TMB,stage*]
pathomics train -m cohort=cohort.csv features=features/ families=[pNUC],[pMENV],[pSCSD]
"""

from dataclasses import dataclass
from pathlib import Path

from pathomics.cli.launch import launch
from pathomics.pipeline.study_settings import StudySettings


@dataclass
class Config(StudySettings):
    out: str = "outputs/study"


def run(config: Config, out: Path) -> None:
    from pathomics.pipeline.study import run_study

    run_study(config, out)


def main() -> None:
    launch("train")


if __name__ == "__main__":
    main()
