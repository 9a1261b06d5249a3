"""Predict and explain new patients with a saved model. Slides are extracted as the model's were.

pathomics predict model=study slide=new.svs out=prediction
pathomics predict model=study cohort=new_hospital.csv            with outcomes in it, also a validation report
pathomics predict model=study features=features/ slides=slides/     slides= only adds close-ups
pathomics predict model=study table=clinical.csv
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pathomics.cli.launch import launch
from pathomics.cohort.settings import CohortSettings
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import SCALES, ComputeSettings, check_choice, check_range, part_of

if TYPE_CHECKING:
    from pathomics.pipeline.output_folder import OutputFolder


@dataclass
class WeightsFile:
    """Where the weights that the model was trained with are on this machine."""

    weights: str | None = None


@dataclass
class NucleiFiles(WeightsFile):
    """`files` holds the new slides' nuclei, for a model trained on imported ones."""

    files: str | None = None


@dataclass
class _Inputs:
    model: Path | None = None
    slide: str | None = None
    features: Path | None = None
    slides: str | None = None
    expression: Path | None = None
    expression_scale: str | None = None
    out: str = "outputs/prediction"
    roi: Path | None = None
    mpp: float | None = None
    replace_mpp: bool | None = None
    overwrite: bool = False
    min_tumour_nuclei: int | None = None
    patients: list[str] = field(default_factory=list)
    nuclei: NucleiFiles = field(default_factory=NucleiFiles)
    encoder: WeightsFile = field(default_factory=WeightsFile)


@dataclass
class Config(ComputeSettings, CohortSettings, _Inputs):
    def __post_init__(self) -> None:
        ComputeSettings.__post_init__(self)
        CohortSettings.__post_init__(self)
        check_range("min_tumour_nuclei", self.min_tumour_nuclei, 0, 1e9)
        check_choice("expression_scale", self.expression_scale, (None, *SCALES))
        if self.model is None:
            raise PathomicsError("predict needs model=DIR, the out= folder of train.")
        if self.features and (self.slide or self.roi or self.mpp):
            raise PathomicsError("features= are already extracted, so slide=, roi= and mpp= do not go with them.")


def run(config: Config, out: Path) -> None:
    from pathomics.pipeline.output_folder import output_folder
    from pathomics.pipeline.prediction import TABLES

    with output_folder(out, "predict", [config.cohort, config.table, config.expression], TABLES) as results:
        _predict(config, results)


def _predict(config: Config, results: "OutputFolder") -> None:
    from dataclasses import replace

    from pathomics.cli.progress import extract_with_progress, failure_message
    from pathomics.cohort.patients import patients_of
    from pathomics.cohort.slide_features import FeatureFolder
    from pathomics.cohort.table_features import FeatureTable
    from pathomics.learning.model import load_model
    from pathomics.omics.expression import sample_names
    from pathomics.pipeline import prediction
    from pathomics.pipeline.external_validation import Validation
    from pathomics.pipeline.extraction import annotation_files, check_outputs, gather_jobs
    from pathomics.pipeline.table_inputs import TableInputs

    model = load_model(str(config.model))
    validation = Validation.if_possible(model, part_of(config, CohortSettings))
    # A table of patients may be there for its outcomes alone.
    table_path = config.table if model.encoding or not validation else None
    prediction.check_inputs(
        model,
        has_slides=bool(config.slide or config.cohort or config.features),
        has_table=bool(table_path),
        has_cohort=bool(config.cohort),
        has_expression=bool(config.expression),
    )
    if model.recipe and config.min_tumour_nuclei is not None:
        model = replace(model, recipe=replace(model.recipe, min_tumour_nuclei=config.min_tumour_nuclei))
    table = FeatureTable(table_path, config.columns) if table_path else None
    folder, outcomes = None, []
    if model.recipe and not config.features:
        jobs = gather_jobs(config.slide, config.cohort, config.columns, config.roi, config.mpp, config.replace_mpp)
        cohort = patients_of(config.cohort, config.columns, [job.slide_id for job in jobs])
        weights = {"nuclei": config.nuclei.weights, "encoder": config.encoder.weights}
        plan = prediction.plan_like(
            model.recipe, jobs, results.out / "features", part_of(config, ComputeSettings), weights, config.overwrite
        )
        plan.settings.nuclei = replace(plan.settings.nuclei, files=config.nuclei.files)
        check_outputs(plan, jobs, config.cohort)
        results.inputs += [*(job.path for job in jobs), *annotation_files(jobs)]
        for job in jobs:
            cohort.place_slide(job.slide_id, job.path)
        outcomes = extract_with_progress(plan, jobs)
        folder = prediction.extracted(plan, outcomes, cohort)
    else:
        if config.slide or (config.features and not model.recipe):
            raise PathomicsError("The model was trained on tables alone. Leave slide= and features= out.")
        folder = FeatureFolder.at(config.features) if config.features else None
        names = list(folder.files if folder else table.rows if table else [])
        if config.expression and not (names or config.cohort):
            names = sample_names(config.expression, model.tables.genes)
        cohort = patients_of(config.cohort, config.columns, names)
    cohort.look_for_slides(config.slides)
    tables = TableInputs.matched(
        cohort,
        config.columns,
        table,
        clinical=bool(model.tables.clinical),
        expression=config.expression,
        scale=config.expression_scale,
    )
    prediction.predict_patients(model, cohort, folder, tables, results, config.patients, validation)
    if message := failure_message(outcomes):
        raise PathomicsError(message)


def main() -> None:
    launch("predict")


if __name__ == "__main__":
    main()
