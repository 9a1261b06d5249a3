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
def _runs(labels: NDArray) -> Indices:
    """Each stretch of one label along a row, as label, row, first column and length."""
    height, width = labels.shape
    total = 0
    for row in range(height):
        here, before = labels[row, 1:], labels[row]
        for column in range(width - 1):
            total += (here[column] != before[column]) & (here[column] != 0)
    runs, count = np.empty((total + height, 4), np.int64), 0
    for row in range(height):
        line, column = labels[row], 0
        while column < width:
            label, first = line[np.uint32(column)], column
            column += 1
            while column < width and line[np.uint32(column)] == label:
                column += 1
            if label:
                runs[count, 0], runs[count, 1], runs[count, 2], runs[count, 3] = label, row, first, column - first
                count += 1
    return runs[:count]


@kernel
def _expand(runs: Indices, owners: Indices, count: int) -> tuple[Indices, NDArray[np.int32], NDArray[np.int32]]:
    starts = np.zeros(count + 1, np.int64)
    for run in range(len(runs)):
        starts[owners[run] + 1] += runs[run, 3]
    starts = np.cumsum(starts)
    rows, columns, filled = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32), starts.copy()
    for run in range(len(runs)):
        at, row, first, length = filled[owners[run]], runs[run, 1], runs[run, 2], runs[run, 3]
        for step in range(length):
            rows[np.uint64(at + step)], columns[np.uint64(at + step)] = row, first + step
        filled[owners[run]] += length
    return starts, rows, columns


def objects_of(labels: NDArray[np.integer]) -> tuple[Objects, Indices]:
    """The objects of a label image, and their labels in rising order."""
    runs = _runs(np.ascontiguousarray(labels, labels.dtype.newbyteorder("=")))
    ids, owners = np.unique(runs[:, 0], return_inverse=True)
    return collect(*_expand(runs, owners, len(ids))), ids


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
