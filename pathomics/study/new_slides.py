"""Extracts new slides as a model's were."""

from dataclasses import replace
from pathlib import Path

from pathomics.cohort.patients import Cohort, patients_of
from pathomics.cohort.provenance import Provenance
from pathomics.cohort.slide_features import FeatureFolder
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import part_of
from pathomics.extraction.batch import annotation_files, check_outputs, gather_jobs
from pathomics.extraction.jobs import DONE, FAILED, SKIPPED, Plan, SlideJob
from pathomics.extraction.progress import extract_with_progress, failure_message
from pathomics.extraction.settings import ExtractionSettings
from pathomics.networks.settings import ComputeSettings
from pathomics.study.settings import PredictionSettings


def _plan_like(
    provenance: Provenance,
    jobs: list[SlideJob],
    out: Path,
    compute: ComputeSettings,
    weights: dict[str, str | None],
    overwrite: bool,
) -> Plan:
    """The extraction that made the model's features. `weights` may give the files' places on this machine."""
    if provenance.uses_roi != any(job.roi for job in jobs):
        raise PathomicsError(
            "The model was trained on drawn regions, so whole slides are not comparable. Give roi=."
            if provenance.uses_roi
            else "The model was trained on whole slides, so drawn regions are not comparable. Leave the ROIs out."
        )
    if compute.precision != "auto" and provenance.is_fast != (compute.precision == "fast"):
        raise PathomicsError(
            f"The model's features were extracted {'with' if provenance.is_fast else 'without'} precision=fast, and "
            "new slides' must be too. Leave precision= out."
        )
    compute = replace(compute, precision="fast") if provenance.is_fast else compute
    settings = ExtractionSettings.from_dict(provenance.settings)
    for group, path in weights.items():
        trained_with = getattr(settings, group).weights
        # Where the training file is not at hand, the published weights may be the same ones; digests decide.
        found = path or (trained_with if trained_with and Path(trained_with).is_file() else None)
        setattr(settings, group, replace(getattr(settings, group), weights=found))
    exact = provenance.nuclei_precision != "bfloat16"
    return Plan(out, settings, compute, overwrite, required=provenance.stages, exact_on_cpu=exact)


def extract_like(
    provenance: Provenance, settings: PredictionSettings, out: Path
) -> tuple[Cohort, FeatureFolder, list[Path], str | None]:
    """Also the files that were read, and a message if any slide failed. Its patient is not scored on the rest."""
    jobs = gather_jobs(
        settings.slide, settings.cohort, settings.columns, settings.roi, settings.mpp, settings.replace_mpp
    )
    cohort = patients_of(settings.cohort, settings.columns, [job.slide_id for job in jobs])
    weights = {"nuclei": settings.nuclei.weights, "encoder": settings.encoder.weights}
    plan = _plan_like(provenance, jobs, out, part_of(settings, ComputeSettings), weights, settings.overwrite)
    plan.settings.nuclei = replace(plan.settings.nuclei, files=settings.nuclei.files)
    check_outputs(plan, jobs, settings.cohort)
    outcomes = extract_with_progress(plan, jobs)
    failed = {outcome.slide_id: outcome.reason for outcome in outcomes if outcome.status == FAILED}
    cohort = cohort.with_slides({job.slide_id: job.path for job in jobs})
    cohort = cohort.without(
        {one.name: failed[slide] for one in cohort.patients for slide in one.slides if slide in failed}
    )
    finished = [out / f"{outcome.slide_id}.h5" for outcome in outcomes if outcome.status in (DONE, SKIPPED)]
    return (
        cohort,
        FeatureFolder.of(out, finished),
        [*(job.path for job in jobs), *annotation_files(jobs)],
        failure_message([one.status for one in outcomes]),
    )
