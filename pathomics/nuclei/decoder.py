"""Turns a stream of blocks' maps into whole nuclei, whatever borders they lie across.

A clump inside a block is finished there. The pixels of one that reaches a border wait until the rest of it has come,
and it is then split once, as a whole. Only these pixels and a strip of each block's maps are kept.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pathomics.core.threads import Threads
from pathomics.networks.precision import Outputs
from pathomics.nuclei.clumps import FOREGROUND, SOBEL_REACH_PX, find_clumps, gather_foreground, slopes_of
from pathomics.nuclei.instances import Nuclei, nuclei_in
from pathomics.nuclei.pixels import Objects
from pathomics.slides.box import Box
from pathomics.slides.grid import BlockPixels

log = logging.getLogger(__name__)

#: A clump is split on a canvas of its bounding box. A larger one is cut first, to bound memory.
MAX_CLUMP_BOX_PX = 32_000_000
_CUT_EVERY_PX = 2048
_STRIP_PX = 2 * SOBEL_REACH_PX


@dataclass(frozen=True)
class _Maps:
    """`kinds` (0, or 1 + the type) and the two `distances`, over `box`."""

    box: Box
    kinds: Tensor
    distances: Tensor

    def part(self, box: Box) -> "_Maps":
        rows, columns = box.within(self.box)
        return _Maps(box, self.kinds[rows, columns], self.distances[:, rows, columns])

    def copy_of(self, box: Box) -> "_Maps":
        part = self.part(box)
        return _Maps(box, part.kinds.clone(), part.distances.clone())

    @classmethod
    def joined(cls, parts: list["_Maps"], box: Box, device: torch.device) -> "_Maps":
        shape = (box.height, box.width)
        maps = cls(box, torch.zeros(shape, dtype=torch.uint8, device=device), torch.zeros((2, *shape), device=device))
        for part in parts:
            if (shared := box.overlap(part.box)).area:
                target, source = maps.part(shared), part.part(shared)
                target.kinds.copy_(source.kinds)
                target.distances.copy_(source.distances)
        return maps


def _reach(core: Box) -> Box:
    """The slopes at a block's border need its neighbours' maps, so it extends up and left."""
    return Box.between(core.x - _STRIP_PX, core.y - _STRIP_PX, core.right, core.bottom)


def _with_strips(outputs: Iterable[tuple[BlockPixels, list[Outputs]]]) -> Iterator[tuple[BlockPixels, list[_Maps]]]:
    """Each block's windows, and the strips of earlier blocks' that it reaches."""
    strips: dict[tuple[int, int], list[_Maps]] = {}
    for pixels, windows in outputs:
        core, corners = pixels.block.core, pixels.block.windows.tolist()
        parts = [_Maps(Box(x, y, *maps[0].shape), *maps) for (x, y), maps in zip(corners, windows, strict=True)]
        earlier = strips.pop((core.y, core.x), [])
        strips = {corner: kept for corner, kept in strips.items() if corner > (core.y, core.x)}
        for y, x in ((core.y, core.right), (core.bottom, core.x), (core.bottom, core.right)):
            wanted = _reach(Box(x, y, core.width, core.height))
            shared = ((part, part.box.overlap(wanted)) for part in parts)
            strips.setdefault((y, x), []).extend(part.copy_of(box) for part, box in shared if box.area)
        yield pixels, earlier + parts


def _inset(box: Box, by: int, extent: Box) -> Box:
    """Move in each side of the box that is not a side of the image."""
    return Box.between(
        box.x + by * (box.x > 0),
        box.y + by * (box.y > 0),
        box.right - by * (box.right < extent.right),
        box.bottom - by * (box.bottom < extent.bottom),
    )


def _inside(clumps: Objects, box: Box) -> NDArray[np.bool_]:
    top, left, height, width = clumps.boxes.T
    return (top >= box.y) & (left >= box.x) & (top + height <= box.bottom) & (left + width <= box.right)


class Decoder:
    """Decodes the blocks of one image, which must come row by row."""

    def __init__(self, extent: Box, blocks: int) -> None:
        self._extent, self._shape = extent, (extent.height, extent.width)
        self._extremes = np.zeros((blocks, 4), np.float32)

    def stream[T](
        self,
        outputs: Iterable[tuple[BlockPixels, list[Outputs]]],
        device: torch.device,
        threads: Threads,
        describe: Callable[[Nuclei], T],
    ) -> Iterator[T]:
        """Yield `describe` of each set of finished nuclei, computed on the threads and in a fixed order."""

        def decode(job: tuple[int, tuple[BlockPixels, list[_Maps]]]) -> tuple[Box, T, NDArray]:
            number, (pixels, parts) = job
            maps = _Maps.joined(parts, _reach(pixels.block.core).overlap(self._extent), device)
            decoded, nuclei, unfinished = self._decode_block(number, pixels, maps)
            return decoded, describe(nuclei), unfinished

        def join(earlier: "Future[tuple[T, NDArray]] | None", pieces: list[NDArray], row: int) -> tuple[T, NDArray]:
            nuclei, still_open = self._join([earlier.result()[1], *pieces] if earlier else pieces, row)
            return describe(nuclei), still_open

        waiting: list[NDArray] = []
        joining, last_row = None, 0
        for decoded, described, unfinished in threads.stream(decode, enumerate(_with_strips(outputs))):
            if waiting and decoded.bottom > last_row:
                if joining:
                    yield joining.result()[0]
                joining, waiting = threads.submit(join, joining, waiting, last_row), []
            waiting.append(unfinished)
            last_row = decoded.bottom
            yield described
        if joining:
            yield joining.result()[0]
        if waiting:
            yield threads.submit(join, joining, waiting, self._extent.bottom + 1).result()[0]

    def _decode_block(self, number: int, pixels: BlockPixels, maps: _Maps) -> tuple[Box, Nuclei, NDArray]:
        box = _inset(maps.box, SOBEL_REACH_PX, self._extent)
        window = box.within(maps.box)
        across, down = (slope[window] for slope in slopes_of(maps.distances))
        self._extremes[number] = (*cv2.minMaxLoc(across)[:2], *cv2.minMaxLoc(down)[:2])
        rgb = pixels.rgb[box.within(pixels.block.read)]
        found = gather_foreground(maps.kinds.cpu().numpy()[window], across, down, rgb, box.y, box.x, number)
        clumps, found = find_clumps(found)
        whole = _inside(clumps, _inset(box, 1, self._extent))
        nuclei = nuclei_in(clumps, found, whole, self._extremes, self._shape)
        return box, nuclei, found.compress(np.repeat(~whole, clumps.areas))

    def _join(self, pieces: list[NDArray], next_row: int) -> tuple[Nuclei, NDArray]:
        """The nuclei of the clumps that end above `next_row - 1`, and the pixels of those that may go on."""
        found = np.concatenate(pieces, dtype=FOREGROUND)
        clumps, found = self._clumps_of(found)
        sprawling = clumps.boxes[:, 2] * clumps.boxes[:, 3] > MAX_CLUMP_BOX_PX
        if sprawling.any():
            log.warning("Touching nuclei span more than 2 mm²; they are cut every %d px.", _CUT_EVERY_PX)
            on_line = (found["row"] % _CUT_EVERY_PX == 0) | (found["column"] % _CUT_EVERY_PX == 0)
            clumps, found = self._clumps_of(found[~(on_line & np.repeat(sprawling, clumps.areas))])
        whole = clumps.boxes[:, 0] + clumps.boxes[:, 2] < next_row
        nuclei = nuclei_in(clumps, found, whole, self._extremes, self._shape)
        return nuclei, found.compress(np.repeat(~whole, clumps.areas))

    def _clumps_of(self, found: NDArray) -> tuple[Objects, NDArray]:
        places = found["row"].astype(np.int64) * self._extent.width + found["column"]
        return find_clumps(found.take(np.argsort(places, kind="stable")))
