"""Predict and explain new patients with a saved model. Slides are extracted as the model's were.

pathomics predict model=study slide=new.svs out=prediction
pathomics predict model=study cohort=new_hospital.csv            with outcomes in it, also a validation report
pathomics predict model=study features=features/ slides=slides/     slides= only adds close-ups
pathomics predict model=study table=clinical.csv
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from pathomics.cli.launch import launch
from pathomics.core.errors import PathomicsError
from pathomics.study.settings import PredictionSettings

log = logging.getLogger("pathomics.predict")


@dataclass
class Config(PredictionSettings):
    out: str = "outputs/prediction"


def run(config: Config, out: Path) -> None:
    from pathomics import api

    result = api.predict(**vars(config) | {"out": out})
    if result.validation:
        result.validation.log()
    is_partial = 0 < len(result.report.drawings) < len(result.predictions) and not config.patients
    more = " Choose whose figures are drawn with patients=[...]." if is_partial else ""
    log.info("%s Open %s.%s", result.report.result[0], out / "report.html", more)
    if result.failure:
        raise PathomicsError(result.failure)


def main() -> None:
    launch("predict")


if __name__ == "__main__":
    main()
