"""Extract features from slides: one HDF5 file and one picture for each.

pathomics extract slide=slides/ out=features
pathomics extract cohort=cohort.csv roi=annotations/ nuclei=lite
pathomics extract slide=image.png mpp=0.5 families=[pMENV]
pathomics extract slide=slides/ stage=tissue      only the masks, to be corrected
"""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from pathomics.cli.launch import launch
from pathomics.cohort.slides import Columns
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import ComputeSettings, ExtractionSettings, check_choice, part_of

log = logging.getLogger("pathomics.extract")


@dataclass
class _Inputs:
    slide: str | None = None
    cohort: Path | None = None
    out: str = "outputs/features"
    roi: Path | None = None
    mpp: float | None = None
    replace_mpp: bool | None = None
    stage: str = "all"
    shard: str | None = None
    overwrite: bool = False
    columns: Columns = field(default_factory=Columns)


@dataclass
class Config(ComputeSettings, ExtractionSettings, _Inputs):
    def __post_init__(self) -> None:
        check_choice("stage", self.stage, ("all", "tissue"))


def run(config: Config, out: Path) -> None:
    from pathomics.cli.progress import extract_with_progress, failure_message
    from pathomics.pipeline.cost import describe_cost
    from pathomics.pipeline.extraction import annotation_files, check_outputs, gather_jobs
    from pathomics.pipeline.jobs import Plan, take_shard

    settings, compute = part_of(config, ExtractionSettings), part_of(config, ComputeSettings)
    plan = Plan(out, settings, compute, config.overwrite, tissue_only=config.stage == "tissue")
    jobs = gather_jobs(config.slide, config.cohort, config.columns, config.roi, config.mpp, config.replace_mpp)
    check_outputs(plan, jobs, config.cohort)
    if files := annotation_files(jobs):
        from pathomics.slides.roi import check_classes

        check_classes(files, settings.regions)
    outcomes = extract_with_progress(plan, take_shard(jobs, config.shard))
    if plan.tissue_only:
        log.info("%s", describe_cost(outcomes, settings.target_mpp))
    if message := failure_message(outcomes):
        raise PathomicsError(message)


def main() -> None:
    launch("extract")


if __name__ == "__main__":
    main()
