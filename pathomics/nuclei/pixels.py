"""Objects as lists of their pixels. All that follows the networks works on these and never visits the background."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pathomics.core.compiled import kernel

Indices = NDArray[np.int64]


class Objects(NamedTuple):
    """Object i owns `starts[i]:starts[i + 1]` of the pixels, in raster order. A box is top, left, height, width."""

    starts: Indices
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    boxes: Indices

    @property
    def size(self) -> int:
        return len(self.boxes)

    @property
    def areas(self) -> Indices:
        return np.diff(self.starts)

    def centroids(self) -> NDArray[np.float64]:
        """Mean (x, y), where the first pixel's centre is (0.5, 0.5)."""
        return _centroids(self)


def collect(starts: Indices, rows: NDArray[np.integer], columns: NDArray[np.integer]) -> Objects:
    own_rows, own_columns = np.ascontiguousarray(rows, np.int32), np.ascontiguousarray(columns, np.int32)
    return Objects(starts, own_rows, own_columns, _boxes(starts, own_rows, own_columns))


@kernel
def _boxes(starts: Indices, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> Indices:
    boxes = np.empty((len(starts) - 1, 4), np.int64)
    for index in range(len(boxes)):
        start, stop = starts[index], starts[index + 1]
        left = right = columns[start]
        for column in columns[start:stop]:
            left, right = min(left, column), max(right, column)
        boxes[index, 0], boxes[index, 1] = rows[start], left
        boxes[index, 2], boxes[index, 3] = rows[stop - 1] - rows[start] + 1, right - left + 1
    return boxes


@kernel
def _centroids(objects: Objects) -> NDArray[np.float64]:
    centroids = np.empty((len(objects.boxes), 2))
    for index in range(len(centroids)):
        start, stop = objects.starts[index], objects.starts[index + 1]
        centroids[index, 0] = objects.columns[start:stop].sum() / (stop - start) + 0.5
        centroids[index, 1] = objects.rows[start:stop].sum() / (stop - start) + 0.5
    return centroids


@kernel
def group(owners: NDArray[np.int32], count: int) -> tuple[Indices, Indices]:
    """A stable order that puts the pixels of owners 0..count-1 together, and where each starts. -1 is left out."""
    starts = np.zeros(count + 1, np.int64)
    for owner in owners:
        starts[owner + 1] += 1
    starts[0] = 0
    for index in range(count):
        starts[index + 1] += starts[index]
    order, filled = np.empty(starts[count], np.int64), starts.copy()
    for pixel in range(len(owners)):
        owner = owners[pixel]
        if owner >= 0:
            order[filled[owner]] = pixel
            filled[owner] += 1
    return order, starts


@kernel
def largest_canvas(objects: Objects, padding: int) -> tuple[int, int]:
    """The most cells that any object's padded box has, and the most pixels that any object has."""
    cells = pixels = 0
    for index in range(len(objects.boxes)):
        cells = max(cells, (objects.boxes[index, 2] + 2 * padding) * (objects.boxes[index, 3] + 2 * padding))
        pixels = max(pixels, objects.starts[index + 1] - objects.starts[index])
    return cells, pixels


@kernel
def paint(
    objects: Objects, index: int, padding: int, mask: NDArray[np.uint8], places: NDArray[np.uint32]
) -> tuple[int, int]:
    """Draw an object on a flat, padded `mask`, and note each pixel's place there. Returns the stride and the size."""
    top, left = objects.boxes[index, 0], objects.boxes[index, 1]
    stride = objects.boxes[index, 3] + 2 * padding
    size = stride * (objects.boxes[index, 2] + 2 * padding)
    start, stop = objects.starts[index], objects.starts[index + 1]
    rows, columns = objects.rows[start:stop], objects.columns[start:stop]
    origin = (top - padding) * stride + left - padding
    for cell in range(size):
        mask[cell] = 0
    for pixel in range(len(rows)):
        places[pixel] = rows[pixel] * stride + columns[pixel] - origin
    for pixel in range(len(rows)):
        mask[places[pixel]] = 1
    return stride, size
