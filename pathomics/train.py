"""Train, validate and explain the ensemble, and write the study's report.

pathomics train cohort=cohort.csv features=features/ out=study
pathomics train cohort=cohort.csv table=clinical.csv table_columns=[age,TMB,stage*]
pathomics train cohort=cohort.csv features=features/ split=0.25 markers=[CPS] 'endpoints={PFS:[months,event]}'
pathomics train cohort=cohort.csv features=trident/ task=multiclass label=subtype learner=attention
pathomics train -m cohort=cohort.csv features=features/ families=[pNUC],[pMENV],[pSCSD]
"""

from dataclasses import dataclass
from pathlib import Path

from pathomics.cli.console import announce
from pathomics.cli.launch import is_sweep, launch
from pathomics.study.settings import StudySettings


@dataclass
class Config(StudySettings):
    out: str = "outputs/study"


def run(config: Config, out: Path) -> None:
    from pathomics import api

    report = api.train(**vars(config) | {"out": out}).report
    # A sweep is for choosing a model, and a validation cohort must have no say in that.
    announce(None if is_sweep() else report, out)


def end_sweep(folders: list[Path], out: Path) -> None:
    from pathomics.cli.console import print_table
    from pathomics.study.ranking import RANKING, rank_runs

    print_table(rank_runs(folders, out))
    print(f"Ranked on the training cohort alone, out of fold. The table is in {out / RANKING}")


def main() -> None:
    launch("train")


if __name__ == "__main__":
    main()
