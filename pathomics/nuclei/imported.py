"""Nuclei that another tool has outlined, in place of a network's. They are measured on the slide's own pixels."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import check_choice
from pathomics.core.threads import Threads
from pathomics.nuclei.hovernet import TYPE_NAMES
from pathomics.nuclei.instances import Nuclei
from pathomics.nuclei.peer_files import PeerNuclei, read_peer_nuclei
from pathomics.nuclei.pixels import collect
from pathomics.nuclei.settings import NucleiSettings
from pathomics.slides.box import Box
from pathomics.slides.grid import BlockPixels, Tiling
from pathomics.slides.reader import ScaledSlide
from pathomics.tables.table import folded

ENDINGS = (
    (".json", "_cells.json", ".geojson", "_cells.geojson", ".db"),
    ("/cells.json",),
    ("/cells.geojson",),
    (".xml", ".annotations"),
)
#: What each data set means by type 0, 1, 2 and so on. CoNSeP and MoNuSAC do not tell normal from malignant epithelium.
_NUMBERINGS = {
    "pannuke": TYPE_NAMES,
    "consep": ("unclassified", "unclassified", "lymphocyte", "tumour", "stroma"),
    "monusac": ("unclassified", "tumour", "lymphocyte", "unclassified", "unclassified"),
}
_PANNUKE_WORDS = ("background", "neoplastic", "inflammatory", "connective", "dead", "non-neoplastic epithelial")
_MEANINGS = dict(zip((*TYPE_NAMES, *_PANNUKE_WORDS), TYPE_NAMES * 2, strict=True))
_MEANINGS |= {"tumor": "tumour", "other": "unclassified", "immune cells": "lymphocyte"}
#: CoNSeP's and MoNuSAC's words, which mean this only with their numberings.
_WORDS = {
    "pannuke": {"epithelial": "epithelium"},
    "consep": {"epithelial": "tumour", "spindle-shaped": "stroma", "miscellaneous": "unclassified"},
    "monusac": {"epithelial": "tumour", "macrophage": "unclassified", "neutrophil": "unclassified"},
}
_WORDS["monusac"]["ambiguous"] = "unclassified"


def _type_numbers(found: PeerNuclei, settings: NucleiSettings, path: Path) -> NDArray[np.uint8]:
    kinds = {
        kind: folded(str("" if kind is None else kind)) for kind in dict.fromkeys(one.type for one in found.nuclei)
    }
    # Beside a neoplastic class, "epithelial" means the normal kind.
    words = _WORDS.get("pannuke" if "neoplastic" in kinds.values() else settings.types or "", {})
    numbers = {str(number): name for number, name in enumerate(_NUMBERINGS.get(settings.types or "", ()))}
    meanings = _MEANINGS | words | numbers
    for name, meaning in settings.named_types.items():
        check_choice("A type in nuclei.type_map", folded(meaning), (*TYPE_NAMES, "tumor", "other"))
        meanings[folded(name)] = _MEANINGS[folded(meaning)]
    if unknown := [str(kind or key or "unnamed") for kind, key in kinds.items() if (key or "unnamed") not in meanings]:
        data_sets = "" if settings.types else "Name their data set with nuclei.types=pannuke, consep or monusac, or say"
        raise PathomicsError(
            f"{path} has nuclei of type {listing(unknown)}, whose meaning is not known. {data_sets or 'Say'} what each "
            f"is: 'nuclei.type_map=[{unknown[0]}=lymphocyte]', or any of {listing(TYPE_NAMES)}."
        )
    codes = {kind: TYPE_NAMES.index(meanings[key or "unnamed"]) for kind, key in kinds.items()}
    return np.array([codes[nucleus.type] for nucleus in found.nuclei], np.uint8)


def _level_0_per_unit(found: PeerNuclei, scaled: ScaledSlide, mpp: float | None, path: Path) -> NDArray[np.float64]:
    if mpp:
        return mpp / np.array(scaled.slide.mpp)
    if not found.magnification:
        return np.ones(2)
    power = scaled.slide.source.objective_power
    if not power:
        raise PathomicsError(
            f"{path} has coordinates at {found.magnification}x, but {scaled.slide.name} does not state its objective "
            "power. Give the size of those coordinates' pixels with nuclei.mpp=."
        )
    return np.full(2, power / found.magnification)  # hover_net scales by objective power, not by pixel size


class ImportedNuclei:
    """Has the methods of `NucleusFinder`. A nucleus belongs to the block that holds its middle."""

    tiling = Tiling(1024 + 2 * 160, 1024)
    type_names = TYPE_NAMES
    precision = "imported"

    def __init__(self, path: Path, scaled: ScaledSlide, settings: NucleiSettings, origin: NDArray) -> None:
        """`origin` is where files that count from the slide's bounds have (0, 0), in level-0 pixels."""
        found = read_peer_nuclei(path)
        self._types = _type_numbers(found, settings, path)
        self._confidence = np.array([nucleus.confidence for nucleus in found.nuclei], np.float32)
        self._scale = _level_0_per_unit(found, scaled, settings.mpp, path) / scaled.scale
        self._shift, self._extent = origin * found.from_bounds / scaled.scale - 0.5, scaled.extent
        self._by_block: dict[tuple[int, int], tuple[array, list[NDArray]]] = defaultdict(lambda: (array("i"), []))
        for index, nucleus in enumerate(found.nuclei):
            box = Box(*cv2.boundingRect(self._placed(nucleus.contour)))
            x, y = box.x + box.width // 2, box.y + box.height // 2
            if (
                max(box.width, box.height) > 2 * self.tiling.margin_px
                or not Box(x, y, 1, 1).overlap(scaled.extent).area
            ):
                raise PathomicsError(
                    f"{path} has an outline of {box.width} x {box.height} px at ({x}, {y}), too large for a nucleus or "
                    f"off {scaled.slide.name}. Check the pairing, or give its coordinates' pixel size with nuclei.mpp=."
                )
            indices, contours = self._by_block[x - x % self.tiling.block_px, y - y % self.tiling.block_px]
            indices.append(index)
            contours.append(nucleus.contour)

    def _placed(self, contour: NDArray) -> NDArray[np.int32]:
        return np.rint((contour + 0.5) * self._scale + self._shift).astype(np.int32)

    def announce(self, windows: int, threads: Threads) -> None:
        """Nothing here is slow enough to warn of."""

    def _fill(self, pixels: BlockPixels) -> Nuclei:
        read, kept, places = pixels.block.read, [], [np.empty((0, 2), np.int64)]
        indices, contours = self._by_block.pop((pixels.block.core.x, pixels.block.core.y), ((), ()))
        for index, contour in zip(indices, map(self._placed, contours), strict=True):
            box = Box(*cv2.boundingRect(contour)).overlap(self._extent)
            mask = cv2.fillPoly(np.zeros((box.height, box.width), np.uint8), [contour], (1,), offset=(-box.x, -box.y))
            if mask.any():
                kept.append(index)
                places.append(np.argwhere(mask) + np.array([box.y, box.x]))
        rows, columns = np.concatenate(places).T
        objects = collect(np.cumsum([len(part) for part in places]), rows, columns)
        return Nuclei(objects, pixels.rgb[rows - read.y, columns - read.x], self._types[kept], self._confidence[kept])

    def find[T](
        self,
        blocks: Iterable[BlockPixels],
        count: int,
        scaled: ScaledSlide,
        threads: Threads,
        describe: Callable[[Nuclei], T],
    ) -> Iterator[T]:
        return threads.stream(lambda pixels: describe(self._fill(pixels)), blocks)
