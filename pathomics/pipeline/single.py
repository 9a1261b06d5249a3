"""One slide, extracted in the calling process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pathomics.core.devices import resolve_devices
from pathomics.core.settings import PAPER_FAMILIES, ComputeSettings, ExtractionSettings, NucleiSettings, TissueSettings
from pathomics.pipeline.claims import claim, wait_a_moment
from pathomics.pipeline.extraction import annotation_files, check_outputs
from pathomics.pipeline.extractor import Extractor
from pathomics.pipeline.jobs import Plan, SlideJob, check_jobs
from pathomics.slides.names import slide_id
from pathomics.slides.roi import check_classes


def extract_slide(
    slide: str | Path,
    out: str | Path,
    *,
    nuclei: str | NucleiSettings = "hovernet",
    tissue: str | dict[str, Any] | TissueSettings = "checked",
    families: Sequence[str] = PAPER_FAMILIES,
    roi: str | Path | None = None,
    mpp: float | None = None,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    **settings: object,
) -> Path:
    """Write `out/<slide id>.h5` and return its path. Other keywords are those of `ExtractionSettings`.

    A group of settings can be given as a dict: `tissue={"saturation": 15}`.
    """
    chosen = {
        "nuclei": NucleiSettings(nuclei) if isinstance(nuclei, str) else nuclei,
        "tissue": TissueSettings(tissue) if isinstance(tissue, str) else tissue,
        "families": list(families),
    }
    plan = Plan(Path(out), ExtractionSettings.from_dict(settings | chosen), ComputeSettings(device, threads), overwrite)
    job = SlideJob(Path(slide), slide_id(Path(slide)), Path(roi) if roi else None, mpp)
    check_jobs([job])
    check_outputs(plan, [job])
    check_classes(annotation_files([job]), plan.settings.regions)
    extractor = Extractor(plan, resolve_devices(device)[0])
    while True:
        with claim(plan.out, job.slide_id) as ours:
            if ours:
                extractor(job)
                return plan.out / f"{job.slide_id}.h5"
        wait_a_moment()
