"""The part of a slide that is analysed: its tissue, a drawn ROI, or where the two overlap."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from pathomics.core.errors import NoTissueError, PathomicsError
from pathomics.core.settings import TissueSettings
from pathomics.core.threads import Threads
from pathomics.slides.reader import Plane, Slide
from pathomics.slides.tissue import polygons_of, tissue_mask, trace

THUMBNAIL_PX = 800
# Up to this size a second, sharper read for the thumbnail costs next to nothing.
_SMALL_SLIDE_PX = 50_000_000
# With less of it on tissue than this, a ROI is displaced or belongs to another slide.
_LEAST_ROI_ON_TISSUE = 0.01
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


@dataclass(frozen=True)
class Region:
    """`outline` is in level-0 pixels. `roi_off_tissue_mm2` is what the tissue mask took from a ROI.

    `damaged_mm2` is what unreadable tiles took.
    """

    outline: MultiPolygon
    area_mm2: float
    roi_off_tissue_mm2: float
    thumbnail: Thumbnail
    damaged_mm2: float = 0.0


def _overview(slide: Slide, mpp: float, threads: Threads) -> Thumbnail:
    plane = Plane(slide, mpp, overview=True)
    box = plane.scanned
    return Thumbnail(plane.read_large(box, threads), np.array([box.x, box.y]) * plane.scale, plane.scale)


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


def find_region(
    slide: Slide, settings: TissueSettings, threads: Threads, roi: MultiPolygon | None = None, *, exact: bool = False
) -> Region:
    """The region, which is empty on a slide without tissue. With `exact`, it is the ROI as drawn."""
    overview = _overview(slide, settings.mpp, threads)
    traced = shapely.transform(
        trace(tissue_mask(overview.rgb, settings)), lambda xy: xy * overview.scale + overview.origin
    )
    outline = _on_slide(traced, slide)
    pixel_mm2, removed = slide.mpp[0] * slide.mpp[1] / 1e6, 0.0
    if roi is not None:
        on_slide = _on_slide(roi, slide)
        outline = on_slide if exact else polygons_of(outline.intersection(roi))
        if outline.area <= _LEAST_ROI_ON_TISSUE * on_slide.area:
            span = ", ".join(f"{value:.0f}" for value in roi.bounds)
            raise PathomicsError(
                f"The ROI of {slide.name} misses its tissue: it spans ({span}) on a slide of {slide.width} x "
                f"{slide.height} px. Check that it was drawn on this slide; if the mask missed faint tissue, "
                "use regions.exact=true."
            )
        removed = max(roi.area - outline.area, 0) * pixel_mm2
    return without_damage(
        Region(outline, outline.area * pixel_mm2, removed, _thumbnail(slide, overview, threads)), slide
    )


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
    return replace(region, outline=outline, area_mm2=outline.area * pixel_mm2, damaged_mm2=lost.area * pixel_mm2)


def damage_note(region: Region) -> str:
    return f"{region.damaged_mm2:.2g} mm² around unreadable tiles was left out." if region.damaged_mm2 else ""


def require_tissue(region: Region, name: str) -> None:
    if region.outline.is_empty:
        raise NoTissueError(
            f"No tissue was found on {name}. If it is there but faint or small, lower tissue.saturation= or "
            "tissue.min_area_mm2=, or draw it and pass roi= with regions.exact=true."
        )
