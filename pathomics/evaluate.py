"""Give train's statistics and report for any score columns. Nothing is fitted on them, not even a threshold.

pathomics evaluate cohort=patients.csv scores=[CPS,TMB]
pathomics evaluate cohort=hospital.csv table=prediction/predictions.csv scores=[score,CPS] threshold=0.41
pathomics evaluate cohort=patients.csv scores=[TMB] 'endpoints={OS:[months,died]}' covariates=[age,sex]
"""

from dataclasses import dataclass
from pathlib import Path

from pathomics.cli.launch import launch
from pathomics.pipeline.study_settings import EvaluationSettings


@dataclass
class Config(EvaluationSettings):
    out: str = "outputs/evaluation"


def run(config: Config, out: Path) -> None:
    from pathomics.pipeline.evaluation import run_evaluation

    run_evaluation(config, out)


def main() -> None:
    launch("evaluate")


if __name__ == "__main__":
    main()
