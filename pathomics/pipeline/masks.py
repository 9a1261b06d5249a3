"""`stage=tissue`: only the masks, for a pathologist to correct. It loads no network and needs no GPU."""

from pathomics.core.files import write_text
from pathomics.core.settings import PATCH_PX
from pathomics.core.threads import Threads
from pathomics.pipeline.jobs import DONE, SKIPPED, Outcome, Plan, SlideJob
from pathomics.report.slide_picture import small_jpeg
from pathomics.slides.grid import patch_corners
from pathomics.slides.outlines import as_geojson, as_imagescope
from pathomics.slides.reader import Plane, Slide
from pathomics.slides.region import damage_note, find_region, require_tissue
from pathomics.slides.roi import load_roi


def write_masks(plan: Plan, job: SlideJob) -> Outcome:
    settings = plan.settings
    with Slide.open(job.path, job.mpp, icc=settings.icc) as slide, Threads(plan.compute.threads) as threads:
        roi = load_roi(job.roi, job.slide_id, job.path, slide, settings.regions) if job.roi else None
        region = find_region(slide, settings.tissue, threads, roi, exact=settings.regions.exact)
    require_tissue(region, slide.name)
    bounds = slide.source.bounds
    origin = (bounds.x, bounds.y) if settings.regions.qupath_crops else (0, 0)
    texts = {
        plan.out / "masks" / "qupath" / f"{job.slide_id}.geojson": as_geojson(region.outline, origin),
        plan.out / "masks" / "imagescope" / f"{job.slide_id}.xml": as_imagescope(region.outline, slide.mpp[0]),
    }
    # A file that is there may hold a pathologist's corrections.
    existing = [] if plan.overwrite else [path for path in texts if path.exists()]
    for path in texts.keys() - existing:
        write_text(path, texts[path])
    differing = [path.name for path in existing if path.read_bytes() != texts[path].encode()]
    return Outcome(
        job.slide_id,
        SKIPPED if len(existing) == len(texts) else DONE,
        f"Kept {' and '.join(differing)}, which is not this mask; overwrite=true replaces it."
        if differing
        else damage_note(region),
        region.area_mm2,
        region.roi_off_tissue_mm2 if roi else None,
        patches=len(patch_corners(region.outline, Plane(slide, settings.target_mpp), PATCH_PX, centred=bool(roi))),
        mpp=slide.mpp[0],
        thumbnail=small_jpeg(region),
    )
