"""One slide in the viewer: its file, its pixels if they can be found, and its nuclei by place."""

import threading
import weakref
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError
from pathomics.nuclei.types import Colour
from pathomics.report.colours import FLAW_COLOURS, REGION_COLOUR
from pathomics.slides.reader import ScaledSlide, Slide
from pathomics.slides.settings import FLAWS
from pathomics.store.reader import SlideFile
from pathomics.viewer.nuclei import NucleusIndex
from pathomics.viewer.tiles import Tile, stretched

# Shrinking the nearest level by more than this would take too long for a tile.
_MOST_SHRINKING = 8.5


class OpenSlide:
    """It closes when nothing refers to it, so that a request can finish on a slide that another has replaced."""

    def __init__(self, file: SlideFile, path: Path | None) -> None:
        weakref.finalize(self, (stack := ExitStack()).close)
        self.file = stack.enter_context(file)
        self.region, self._indexing = self.file.region, threading.Lock()
        self._slide, self.lack = None, "The slide was not found. Give slides=."
        if path and path.exists() and self.file.is_of_another_slide(path):
            self.lack = "The slide of this name is not the one that was extracted."
        elif path and path.exists():
            try:
                # With square pixels, every zoom stays on the grid of level 0.
                self._slide = stack.enter_context(Slide.open(path, self.file.mpp, icc=self.file.settings["icc"]))
                self.lack = ""
            except PathomicsError as error:
                self.lack = str(error)

    @cached_property
    def _index(self) -> NucleusIndex:
        return NucleusIndex(self.file)

    @property
    def nuclei(self) -> NucleusIndex:
        with self._indexing:
            return self._index

    def pixels(self, tile: Tile) -> NDArray[np.uint8]:
        thumbnail = self.region.thumbnail
        if self._slide and tile.scale < max(thumbnail.scale.min(), 2):
            scaled = ScaledSlide(self._slide, self.file.mpp * tile.scale, overview=True)
            if scaled.shrinking <= _MOST_SHRINKING:
                return scaled.read(tile.box)
        return stretched(thumbnail.rgb, thumbnail.origin, thumbnail.scale, tile)

    def areas(self) -> list[dict[str, Any]]:
        """The analysed region, and what quality control removed."""
        region = self.region
        parts: list[tuple[str, Colour, Any]] = [("analysed", REGION_COLOUR, region)]
        parts += [(FLAWS[name], FLAW_COLOURS[name], flaw) for name, flaw in region.flaws.items() if flaw.area_mm2]
        return [
            {"name": name, "colour": colour, "shape": shapely.geometry.mapping(part.outline)}
            | ({"area_mm2": part.area_mm2} if self.file.has_scale else {})
            for name, colour, part in parts
        ]
