"""Whether a slide file was made from the slide, pixel size and ROI that a cohort table names now."""

from pathomics.core.errors import PathomicsError
from pathomics.slides.settings import RegionSettings
from pathomics.store.peer_slides import JoinedSlide
from pathomics.store.reader import SlideFile
from pathomics.tables.slide_rows import SlideRow


def _other_roi(file: SlideFile, row: SlideRow) -> bool:
    made_from = file.stages["mask"].inputs["roi"]
    if not (row.roi and made_from and row.roi.exists() and row.path and row.path.exists()):
        return bool(row.roi and not made_from)
    from pathomics.slides.reader import Slide
    from pathomics.slides.roi import load_roi, roi_digest

    with Slide.open(row.path, file.given_mpp) as slide:
        settings = RegionSettings(**file.settings["regions"])
        return made_from != roi_digest(load_roi(row.roi, row.slide_id, row.path, slide, settings))


def _require_same_slide(file: JoinedSlide, row: SlideRow | None) -> None:
    if (file.stages or (row and row.path and file.can_be_shown_from(row.path))) and not file.fits(file.size):
        slide = row.path if row and not file.stages else file.path
        raise PathomicsError(f"{file.peer.path} was made from a slide of another size than {slide}. Check the pairing.")
    if row and row.roi and not file.stages:
        raise PathomicsError(f"{file.path} cannot be cut to the ROI {row.roi}. Take the roi column out of the table.")


def require_fresh(file: SlideFile, row: SlideRow | None) -> None:
    """What cannot be reached is taken on trust."""
    if isinstance(file, JoinedSlide):
        _require_same_slide(file, row)
    if not (row and file.stages):
        return
    if row.path and file.is_of_another_slide(row.path):
        cause = f"another slide than {row.path} is now"
    elif row.mpp and abs(row.mpp / file.mpp - 1) > 1e-3:
        cause = f"pixels of {file.mpp:g} µm, where the table now says {row.mpp:g}"
    elif _other_roi(file, row):
        cause = f"another region than {row.roi}"
    else:
        return
    raise PathomicsError(f"{file.path} was made from {cause}. Run extract for that slide again, with overwrite=true.")
