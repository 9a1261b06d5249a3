"""The tissue mask: CLAM's steps at a fixed pixel size, traced into polygons in level-0 pixels."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from pathomics.core.settings import TissueSettings

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
_DARKEST_TISSUE = 75
_INK_FRINGE_PX = 2


def _foreign_colours(rgb: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Where a pixel is no mixture of haematoxylin and eosin, both of which absorb green the most."""
    red, green, blue = cv2.split(cv2.LUT(rgb, _DENSITY))
    black = np.minimum(np.minimum(red, green), blue) > _DENSITY[_DARKEST_TISSUE]
    grey = np.minimum(red, blue) > 0.8 * green
    green_or_blue_ink = red > 1.1 * green + 0.12
    # However dense, both stains let through much of the blue. Red ink and thin black ink over tissue do not.
    red_ink = (blue > 0.66 * green) & (green > red + 0.8)
    veiled = (blue > 0.7 * green) & (red > 0.55 * green) & (green > 1.2)
    return black | grey | green_or_blue_ink | red_ink | veiled


def tissue_mask(rgb: NDArray[np.uint8], settings: TissueSettings) -> NDArray[np.uint8]:
    """1 on tissue, for an overview at `settings.mpp`."""
    saturation = cv2.extractChannel(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), 1)
    ink = np.zeros_like(saturation)
    if settings.remove_artefacts:
        foreign = np.concatenate([_foreign_colours(rgb[top : top + 512]) for top in range(0, len(rgb), 512)])
        # Glass is grey too, and must not eat into the tissue beside it.
        ink = cv2.medianBlur((foreign & (rgb[..., 1] < 170)).astype(np.uint8), 5)
        ink = cv2.dilate(ink, np.ones((2 * _INK_FRINGE_PX + 1,) * 2, np.uint8))
        saturation[foreign] = 0
    mask = (cv2.medianBlur(saturation, settings.median_px) > settings.saturation).astype(np.uint8)
    side = settings.closing_px
    square = np.ones((side, side), np.uint8)
    # Mirrored anchors: OpenCV's own closing shifts the mask when the side is even.
    mask = cv2.erode(cv2.dilate(mask, square, anchor=(side // 2,) * 2), square, anchor=((side - 1) // 2,) * 2)
    mask[ink > 0] = 0
    pixel_mm2 = (settings.mpp / 1000) ** 2
    # An image of a single field may be smaller than any fragment worth keeping from a slide.
    most = mask.size / 4
    mask = 1 - _without_small(1 - mask, min(settings.min_hole_mm2 / pixel_mm2, most))
    return _without_small(mask, min(settings.min_area_mm2 / pixel_mm2, most))


def _without_small(mask: NDArray, least_px: float) -> NDArray[np.uint8]:
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    kept = statistics[:, cv2.CC_STAT_AREA] >= least_px
    kept[0] = False
    return kept.astype(np.uint8)[pieces]


def polygons_of(geometry: shapely.Geometry) -> MultiPolygon:
    """The parts of any geometry that have an area."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return MultiPolygon([part for part in parts if isinstance(part, shapely.Polygon) and not part.is_empty])


def trace(mask: NDArray[np.uint8]) -> MultiPolygon:
    """The mask's pixels as polygons that follow the pixels' edges exactly."""
    # Contours pass through pixel centres; at twice the size those round to the original corners.
    doubled = cv2.resize(mask, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, family = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour.reshape(-1, 2) + 1) // 2 for contour in contours]
    parents = family.reshape(-1, 4)[:, 3].tolist() if rings else []
    holes: dict[int, list[NDArray]] = {index: [] for index, parent in enumerate(parents) if parent < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0:
            holes[parent].append(ring)
    pieces = shapely.make_valid([shapely.Polygon(rings[index], inner) for index, inner in holes.items()])
    return MultiPolygon([part for piece in pieces for part in polygons_of(piece).geoms])
