"""Binary masks, and their outlines as polygons."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon


def grown(mask: NDArray, radius_px: int) -> NDArray[np.uint8]:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius_px + 1,) * 2, np.uint8))


def without_small(mask: NDArray, least_px: float) -> NDArray[np.uint8]:
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    kept = statistics[:, cv2.CC_STAT_AREA] >= least_px
    kept[0] = False
    return kept.astype(np.uint8)[pieces]


def rasterise(area: MultiPolygon, origin: NDArray, scale: NDArray, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """1 on the pixels of a picture that `area` covers, give or take those on its outline."""
    mask = np.zeros(shape[:2], np.uint8)
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]
    points = [np.rint(((ring - origin) / scale - 0.5) * 16).astype(np.int32) for ring in rings]
    return cv2.fillPoly(mask, points, (1,), shift=4) if points else mask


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
