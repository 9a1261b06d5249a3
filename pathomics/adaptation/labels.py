"""One slide's labels, from an annotation file or a slide file, in the networks' pixels."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from pathomics.adaptation.classes import COMPLETE, IGNORE, OF_NUCLEI, OF_REGIONS, ROI, Classes
from pathomics.core.errors import PathomicsError, listing
from pathomics.nuclei.models import NETWORKS
from pathomics.nuclei.training.fields import ANY_TYPE, Field, Rule
from pathomics.slides.annotations import read_annotations
from pathomics.slides.box import Box
from pathomics.slides.masks import polygons_of
from pathomics.slides.reader import ScaledSlide
from pathomics.slides.roi import placement, positive_outlines
from pathomics.store.reader import SlideFile

log = logging.getLogger(__name__)
#: A larger outline is a region.
LARGEST_NUCLEUS_UM2 = 400
#: What `Labels.kinds` index.
MARK_RULES = list(OF_NUCLEI.values())
_REACH_PX = 64


@dataclass(frozen=True)
class Labels:
    """`centres` are the (x, y) of marked nuclei, counted from the first pixel's centre, and `kinds` their rules.

    `contours` gives the border pixels of some of them, and none for a dot. Later `regions` lie over earlier ones.
    A network has outlined every nucleus within `segmented`, and a person has marked every one within `complete`.
    """

    centres: NDArray[np.float64]
    kinds: NDArray[np.intp]
    contours: Callable[[NDArray[np.intp]], list[NDArray]]
    regions: list[tuple[shapely.Geometry, Rule]] = field(default_factory=list)
    segmented: shapely.Geometry = field(default_factory=shapely.Polygon)
    complete: shapely.Geometry = field(default_factory=shapely.Polygon)
    licence: str = ""

    def paint(self, name: str, scaled: ScaledSlide, box: Box) -> Field:
        corner, square = np.array([box.x, box.y]), shapely.box(box.x, box.y, box.right, box.bottom)
        painted = Field(name, scaled.read(box), exhaustive=self.segmented.covers(square))

        def pixels_in(area: shapely.Geometry) -> NDArray[np.bool_]:
            shapely.prepare(area)
            rows, columns = np.ogrid[box.y : box.bottom, box.x : box.right]
            return shapely.intersects_xy(area, columns + 0.5, rows + 0.5)

        for area, rule in self.regions:
            if area.intersects(square):
                painted.add_region(pixels_in(area), rule)
        centres, size = self.centres - corner, np.array([box.width, box.height])
        near = np.flatnonzero(((centres > -_REACH_PX) & (centres < size + _REACH_PX)).all(axis=1))
        outlines, dots = np.zeros(painted.known.shape, np.uint16), []
        for number, (row, contour) in enumerate(zip(near, self.contours(near), strict=True), 1):
            if len(contour):
                cv2.fillPoly(outlines, [np.rint(contour - corner).astype(np.int32)], (number,))
            elif ((centres[row] >= -0.5) & (centres[row] < size - 0.5)).all():
                dots.append(row)
        painted.add_outlines(outlines, {number: MARK_RULES[kind] for number, kind in enumerate(self.kinds[near], 1)})
        painted.add_dots(centres[dots], [MARK_RULES[kind] for kind in self.kinds[dots]])
        if self.complete.intersects(square):
            painted.mark_complete(pixels_in(self.complete))
        return painted


def _border_pixels(piece: shapely.Geometry) -> NDArray:
    """A drawn line runs half a pixel outside their centres. A dot has none, nor has an outline as small as one."""
    inner = shapely.get_parts(piece.buffer(-0.5))
    return shapely.get_coordinates(max(inner, key=shapely.area).exterior) - 0.5


def from_annotations(path: Path, scaled: ScaledSlide, classes: Classes, *, qupath_crops: bool) -> Labels:
    annotations = read_annotations(path, detections=True)
    scale, shift = placement(annotations, scaled.slide, path, qupath_crops=qupath_crops)
    marks, regions, passed_over = [], [], annotations.passed_over.copy()
    areas: dict[str, list[shapely.Geometry]] = {name: [shapely.Polygon()] for name in (IGNORE, COMPLETE, ROI)}
    for outline in [*positive_outlines(annotations), *annotations.dots]:
        meaning = classes.meaning(outline.names, path)
        pieces = shapely.get_parts(shapely.transform(outline.area, lambda xy: (xy * scale + shift) / scaled.scale))
        for piece in pieces[~shapely.is_empty(pieces)]:
            if meaning in areas:
                areas[meaning] += [piece] if piece.area else []
            elif piece.area * scaled.mpp**2 <= LARGEST_NUCLEUS_UM2:
                marks.append((piece, MARK_RULES.index(OF_NUCLEI[meaning])))
            elif meaning in OF_REGIONS:
                regions.append((piece, OF_REGIONS[meaning]))
            else:
                passed_over[f"region of class {outline.kind}" if outline.kind else "region without a class"] += 1
    if passed_over:
        others = listing(f"{count} x {kind}" for kind, count in passed_over.items())
        log.warning("%s: passed over what is no dot, nucleus or region with a rule: %s.", path, others)
    extent = shapely.box(0, 0, scaled.extent.width, scaled.extent.height)
    if outside := sum(not extent.intersects(piece) for piece, _ in (*marks, *regions)):
        raise PathomicsError(
            f"{path} has {outside} shapes beyond the edge of {scaled.slide.name}. It belongs to another slide or "
            "scale: check the pairing."
        )
    shapely.prepare(left_out := polygons_of(shapely.union_all(areas[IGNORE])))
    marks = [(piece, kind) for piece, kind in marks if not left_out.intersects(piece.centroid)]
    pieces = np.array([piece for piece, _ in marks], object)
    return Labels(
        shapely.get_coordinates(shapely.centroid(pieces)) - 0.5,
        np.array([kind for _, kind in marks], np.intp),
        lambda rows: [_border_pixels(piece) for piece in pieces[rows]],
        [(area.difference(left_out), rule) for area, rule in sorted(regions, key=lambda region: -region[0].area)],
        complete=polygons_of(shapely.union_all(areas[COMPLETE])).difference(left_out),
    )


def from_slide_file(file: SlideFile, scaled: ScaledSlide, classes: Classes) -> Labels:
    """A network has marked every nucleus of its region. Imported nuclei may be only those that someone drew."""
    network, names = file.settings["nuclei"]["model"], file.type_names
    meanings = [classes.meaning([name], file.path) for name in names]
    if "epithelium" not in names:
        meanings = ["epithelial" if meaning == "tumour" else meaning for meaning in meanings]
    kinds = np.array([MARK_RULES.index(OF_NUCLEI.get(meaning, ANY_TYPE)) for meaning in meanings])
    region = shapely.transform(file.region.outline, lambda points: points / scaled.scale)
    return Labels(
        file.centroids / scaled.scale - 0.5,
        kinds[file.types],
        lambda rows: [contour / scaled.scale - 0.5 for contour in file.contours(rows)],
        segmented=shapely.Polygon() if network == "imported" else region,
        licence=NETWORKS[network].licence if network in NETWORKS else "",
    )
