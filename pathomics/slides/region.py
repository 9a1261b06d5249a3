"""The part of a slide that is analysed: its tissue, a drawn ROI, or where the two overlap."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from pathomics.core.errors import NoTissueError, PathomicsError, SlideError
from pathomics.core.threads import Threads
from pathomics.slides import quality
from pathomics.slides.masks import grown, polygons_of, rasterise, trace
from pathomics.slides.reader import ScaledSlide, Slide
from pathomics.slides.settings import FLAWS, MUCH_REMOVED, TissueSettings
from pathomics.slides.tissue import USUAL_GLASS, Mask, measure_glass, other_stain, tissue_mask

THUMBNAIL_PX = 800
# Up to this size a second, sharper read for the thumbnail costs next to nothing.
_SMALL_SLIDE_PX = 50_000_000
# With less of it on tissue than this, a ROI is displaced or belongs to another slide.
_LEAST_ROI_ON_TISSUE = 0.01
# Ink or dirt between tissue this far apart is taken to lie on tissue.
_WIDEST_STROKE_UM = 600
_DAMAGE_RIM_UM, _MOST_DAMAGE = 16, 0.02


@dataclass(frozen=True)
class Thumbnail:
    """`origin` is its corner and `scale` the size of its pixels, both as (x, y) in level-0 pixels."""

    rgb: NDArray[np.uint8]
    origin: NDArray[np.float64]
    scale: NDArray[np.float64]

    def place(self, points: NDArray) -> NDArray[np.float64]:
        """Level-0 points as indices of this picture's pixels."""
        return (points - self.origin) / self.scale - 0.5

    def outline(self, mask: NDArray) -> MultiPolygon:
        """A mask of this picture's pixels, in level-0 pixels."""
        return shapely.transform(trace(mask.astype(np.uint8)), lambda points: points * self.scale + self.origin)

    def cover(self, area: MultiPolygon) -> NDArray[np.uint8]:
        return rasterise(area, self.origin, self.scale, self.rgb.shape)


@dataclass(frozen=True)
class Flaw:
    outline: MultiPolygon
    area_mm2: float


@dataclass(frozen=True)
class Region:
    """`outline` is in level-0 pixels. `roi_off_tissue_mm2` is what the tissue mask took from a ROI.

    `damaged_mm2` is what unreadable tiles took, and `flaws` what quality control did, by reason. No patch may touch
    `keep_out`; without it, patches are CLAM's.
    """

    outline: MultiPolygon
    area_mm2: float
    roi_off_tissue_mm2: float
    thumbnail: Thumbnail
    damaged_mm2: float = 0.0
    flaws: dict[str, Flaw] = field(default_factory=dict)
    keep_out: MultiPolygon | None = None

    @property
    def removed_share(self) -> float:
        removed = sum(flaw.area_mm2 for flaw in self.flaws.values())
        return removed / (removed + self.area_mm2) if removed else 0.0


def _overview(slide: Slide, mpp: float, threads: Threads) -> Thumbnail:
    scaled = ScaledSlide(slide, mpp, overview=True)
    box = scaled.scanned
    return Thumbnail(scaled.read_large(box, threads), np.array([box.x, box.y]) * scaled.scale, scaled.scale)


def _thumbnail(slide: Slide, overview: Thumbnail, threads: Threads) -> Thumbnail:
    height, width = overview.rgb.shape[:2]
    zoom = THUMBNAIL_PX / max(height, width)
    if zoom > 1 and slide.width * slide.height <= _SMALL_SLIDE_PX:
        return _overview(slide, overview.scale[0] * slide.mpp[0] / zoom, threads)
    size = np.maximum(np.rint(np.array([width, height]) * zoom), 1).astype(int)
    rgb = cv2.resize(overview.rgb, size.tolist(), interpolation=cv2.INTER_AREA)
    return Thumbnail(np.asarray(rgb, np.uint8), overview.origin, overview.scale * (width, height) / size)


def _on_slide(area: MultiPolygon, slide: Slide) -> MultiPolygon:
    whole = shapely.box(0, 0, slide.width, slide.height)
    return area if whole.covers(area.envelope) else polygons_of(area.intersection(whole))


def _filled_from_within(overview: Thumbnail, roi: MultiPolygon) -> NDArray[np.uint8]:
    """The overview with the nearest colour of the ROI everywhere outside it, so that what lies there has no effect."""
    outside = grown(1 - overview.cover(roi), 1)
    if outside.all():
        return overview.rgb
    _, nearest = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return overview.rgb[outside == 0][nearest - 1]


def _require_he(slide: Slide, rgb: NDArray[np.uint8], glass: NDArray) -> None:
    if cause := other_stain(rgb, glass):
        raise PathomicsError(
            f"{slide.name} is not H&E: {cause}. Leave it out, or to analyse it all the same, use tissue=clam."
        )


def _under_foreign(mask: Mask, mpp: float) -> NDArray[np.uint8]:
    if not mask.tissue.any() and mask.foreign.mean() > 0.5:
        return mask.foreign
    reach = round(_WIDEST_STROKE_UM / 2 / mpp)
    return mask.foreign & (1 - grown(1 - grown(mask.tissue, reach), reach))


def _touching(area: shapely.Geometry, other: shapely.Geometry) -> NDArray:
    """The pieces of `area` that meet `other`."""
    pieces = shapely.get_parts(polygons_of(area))
    return pieces[np.unique(shapely.STRtree(pieces).query(shapely.get_parts(other), "intersects")[1])]


def _less_flaws(
    tissue: MultiPolygon, found: dict[str, MultiPolygon], foreign: MultiPolygon, least_px: float
) -> tuple[MultiPolygon, dict[str, MultiPolygon]]:
    """What is left, and the flaws without overlaps. Each takes with it the scraps that it cuts off."""
    # The mask sees a dense fold as a foreign colour.
    found = found | {"fold": shapely.union_all([found["fold"], *_touching(foreign, found["fold"])])}
    found["debris"] = found["debris"].union(foreign)
    least_px, flaws = min(least_px, tissue.area / 4), {}
    for reason in ("fold", "debris", "blur"):
        flaws[reason] = MultiPolygon()
        if not found[reason].is_empty:
            scraps = [one for one in _touching(tissue.difference(found[reason]), found[reason]) if one.area < least_px]
            taken = shapely.union_all([found[reason], *scraps])
            flaws[reason], tissue = polygons_of(tissue.intersection(taken)), polygons_of(tissue.difference(taken))
    return tissue, {reason: flaws[reason] for reason in FLAWS}


def _in_roi(outline: MultiPolygon, roi: MultiPolygon, slide: Slide, *, exact: bool) -> MultiPolygon:
    on_slide = _on_slide(roi, slide)
    outline = on_slide if exact else polygons_of(outline.intersection(roi))
    if outline.area <= _LEAST_ROI_ON_TISSUE * on_slide.area:
        span = ", ".join(f"{value:.0f}" for value in roi.bounds)
        raise PathomicsError(
            f"The ROI of {slide.name} misses its tissue: it spans ({span}) on a slide of {slide.width} x "
            f"{slide.height} px. Check that it was drawn on this slide; if the mask missed faint tissue, "
            "use regions.exact=true."
        )
    return outline


def find_region(
    slide: Slide, settings: TissueSettings, threads: Threads, roi: MultiPolygon | None = None, *, exact: bool = False
) -> Region:
    """The region, which is empty on a slide without tissue. With `exact`, it is the ROI as drawn."""
    overview, pixel_mm2 = _overview(slide, settings.mpp, threads), slide.mpp[0] * slide.mpp[1] / 1e6
    rgb, measured = overview.rgb, None if settings.is_clam else measure_glass(overview.rgb)
    glass = USUAL_GLASS if measured is None else measured
    if not settings.is_clam:
        rgb = rgb if roi is None else _filled_from_within(overview, _on_slide(roi, slide))
        _require_he(slide, rgb, glass)
    mask = tissue_mask(rgb, settings, measured)
    tissue = mask.tissue if settings.is_clam else mask.tissue | _under_foreign(mask, settings.mpp)
    outline = _on_slide(overview.outline(tissue), slide)
    outline = outline if roi is None else _in_roi(outline, roi, slide, exact=exact)
    off_tissue = 0.0 if roi is None else max(roi.area - outline.area, 0) * pixel_mm2
    region = Region(outline, outline.area * pixel_mm2, off_tissue, _thumbnail(slide, overview, threads))
    if settings.is_clam:
        return without_damage(region, slide)
    keep_out = [] if roi is None else [shapely.box(0, 0, slide.width, slide.height).difference(roi)]
    if measured is not None and measured.max() < 250:
        keep_out.append(overview.outline(cv2.erode(cv2.inRange(rgb, (255,) * 3, (255,) * 3), None) > 0))  # not scanned
    if roi is None or not exact:
        found = quality.find_flaws(slide, outline, roi and _on_slide(roi, slide), glass, settings, threads)
        foreign = overview.outline(mask.foreign)
        outline, taken = _less_flaws(outline, found, foreign, settings.min_area_mm2 / pixel_mm2)
        flaws = {reason: Flaw(area, area.area * pixel_mm2) for reason, area in taken.items()}
        region = replace(region, outline=outline, area_mm2=outline.area * pixel_mm2, flaws=flaws)
        keep_out += [foreign, *found.values(), *taken.values()]
    return without_damage(replace(region, keep_out=polygons_of(shapely.union_all(keep_out))), slide)


def region_of_patches(corners: NDArray, side_px: int, area_mm2: float, slide: Slide | None) -> Region:
    """For pictures of what another tool has analysed. Without the slide, the patches are grey."""
    if slide:
        with Threads(1) as thread:
            thumbnail = _overview(slide, max(slide.width, slide.height) * slide.mpp[0] / THUMBNAIL_PX, thread)
    else:
        size = corners.max(axis=0, initial=0) + side_px
        scale = np.full(2, size.max() / THUMBNAIL_PX)
        thumbnail = Thumbnail(np.full((*np.ceil(size / scale).astype(int)[::-1], 3), 255, np.uint8), np.zeros(2), scale)
    covered = np.zeros(thumbnail.rgb.shape[:2], np.uint8)
    for ends in np.rint(thumbnail.place(corners[:, None] + [[0], [side_px]])).astype(int).tolist():
        cv2.rectangle(covered, *ends, 1, cv2.FILLED)
    covered = 1 - grown(1 - grown(covered, 2), 2)  # rounded corners leave seams
    thumbnail.rgb[(covered > 0) & (slide is None)] = 225
    return Region(thumbnail.outline(covered), area_mm2, 0.0, thumbnail)


def without_damage(region: Region, slide: Slide) -> Region:
    """Take out the tiles found unreadable so far, with a rim in which nuclei would be cut. The same object if none."""
    rim = _DAMAGE_RIM_UM / slide.mpp[0]
    tiles = [shapely.box(box.x - rim, box.y - rim, box.right + rim, box.bottom + rim) for box in slide.source.damaged]
    # A tile that read as white is already missing from the mask, so touching the region is enough to count.
    lost = shapely.union_all([tile for tile in tiles if region.outline.is_empty or tile.intersects(region.outline)])
    pixel_mm2 = slide.mpp[0] * slide.mpp[1] / 1e6
    if lost.area * pixel_mm2 <= region.damaged_mm2:
        return region
    if lost.area > _MOST_DAMAGE * region.outline.area:
        x, y = (round(value + rim) for value in lost.bounds[:2])
        raise PathomicsError(
            f"{slide.name} is damaged near x={x}, y={y}, over more than {_MOST_DAMAGE:.0%} of its tissue. "
            "Copy or scan it again, or draw a ROI that avoids the place."
        )
    outline = polygons_of(region.outline.difference(lost))
    keep_out = None if region.keep_out is None else polygons_of(region.keep_out.union(lost))
    return replace(
        region, outline=outline, area_mm2=outline.area * pixel_mm2, damaged_mm2=lost.area * pixel_mm2, keep_out=keep_out
    )


def _losses(region: Region) -> str:
    return ", ".join(
        f"{flaw.area_mm2:.2g} mm² {FLAWS[reason]}" for reason, flaw in region.flaws.items() if flaw.area_mm2
    )


def region_notes(region: Region) -> list[str]:
    """What a user should know of a region."""
    notes = []
    if region.removed_share >= MUCH_REMOVED:
        notes.append(f"Quality control removed {region.removed_share:.0%} of the tissue: {_losses(region)}.")
    if region.damaged_mm2:
        notes.append(f"{region.damaged_mm2:.2g} mm² around unreadable tiles was left out.")
    return notes


def require_tissue(region: Region, name: str) -> None:
    if region.outline.is_empty and region.removed_share:
        raise SlideError(
            f"Quality control left no tissue on {name}: {_losses(region)}. Scan it again, or keep such tissue with "
            "tissue.min_sharpness=0 or tissue.remove_artefacts=false."
        )
    if region.outline.is_empty:
        raise NoTissueError(
            f"No tissue was found on {name}. If it is there but faint or small, lower tissue.saturation= or "
            "tissue.min_area_mm2=, or draw it and pass roi= with regions.exact=true."
        )
