"""One slide, extracted in the calling process."""

from collections.abc import Sequence
from pathlib import Path

from pathomics.core.devices import resolve_devices
from pathomics.core.settings import PAPER_FAMILIES, ComputeSettings, ExtractionSettings, NucleiSettings
from pathomics.pipeline.claims import claim, wait_a_moment
from pathomics.pipeline.extractor import Extractor
from pathomics.pipeline.jobs import Plan, SlideJob, check_jobs


def extract_slide(
    slide: str | Path,
    out: str | Path,
    *,
    nuclei: str | NucleiSettings = "hovernet",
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
    chosen = {"nuclei": NucleiSettings(nuclei) if isinstance(nuclei, str) else nuclei, "families": list(families)}
    plan = Plan(Path(out), ExtractionSettings.from_dict(settings | chosen), ComputeSettings(device, threads), overwrite)
    job = SlideJob(Path(slide), Path(slide).stem, Path(roi) if roi else None, mpp)
    check_jobs([job])
    extractor = Extractor(plan, resolve_devices(device)[0])
    while True:
        with claim(plan.out, job.slide_id) as ours:
            if ours:
                extractor(job)
                return plan.out / f"{job.slide_id}.h5"
        wait_a_moment()
