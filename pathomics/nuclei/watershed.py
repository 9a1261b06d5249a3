"""Splits clumps into nuclei by HoVer-Net's published rule, one clump at a time.

Pixels where both distance maps rise steeply are cores. Cores are filled, opened and, where a clump has several,
grown over it by a watershed.
"""

import numpy as np
from numpy.typing import NDArray

from pathomics.core.compiled import kernel
from pathomics.nuclei.pixels import Objects, largest_canvas, paint

MIN_AREA_PX = 10
_EDGE_THRESHOLD = 0.4
# The opening reaches 2 px, and one more ring keeps the floods inside the canvas.
_PADDING = 3
Bytes = NDArray[np.uint8]
Cells = NDArray[np.int32]


@kernel
def _flood(allowed: Bytes, stride: int, seed: int, visited: Cells) -> int:
    """Clear the 4-connected piece of `allowed` around `seed`, list its cells in `visited` and count them."""
    allowed[seed], visited[0] = 0, seed
    done, count = 0, 1
    while done < count:
        cell = visited[done]
        done += 1
        for step in (-stride, -1, 1, stride):
            neighbour = np.uint32(cell + step)
            visited[count] = neighbour
            count += allowed[neighbour]
            allowed[neighbour] = 0
    return count


@kernel
def _has_hole(core: Bytes, stride: int, size: int) -> bool:
    """False when no row has two runs, which spares most clumps the flood."""
    for start in range(0, size, stride):
        line, runs = core[start : start + stride], 0
        for column in range(stride - 1):
            runs += line[column + 1] > line[column]
        if runs > 1:
            return True
    return False


@kernel
def _fill_holes(core: Bytes, stride: int, size: int, spare: Bytes, visited: Cells) -> None:
    for cell in range(size):
        spare[cell] = 1 - core[cell]
    spare[:stride] = spare[size - stride : size] = 0
    _flood(spare, stride, stride + 1, visited)
    for cell in range(size):
        core[cell] |= spare[cell]


@kernel
def _dilate(source: Bytes, target: Bytes, stride: int, size: int) -> None:
    """By OpenCV's 5 x 5 ellipse: three rows of five, and one cell above and below."""
    margin = 2 * stride + 2
    target[:size] = 0
    inner = target[margin : size - margin]
    for rows in range(-2, 3):
        reach = 2 if abs(rows) < 2 else 0
        for columns in range(-reach, reach + 1):
            shifted = source[margin + rows * stride + columns :]
            for cell in range(len(inner)):
                inner[cell] |= shifted[cell]


@kernel
def _open(core: Bytes, stride: int, size: int, image: tuple[int, int, int, int], spare: Bytes, worn: Bytes) -> None:
    """Erode, then dilate. `image` is the image's rows and columns on the canvas: beyond them nothing erodes."""
    spare[:size] = 0
    for row in range(max(image[0], 0), min(image[1], size // stride)):
        start, stop = row * stride + max(image[2], 0), row * stride + min(image[3], stride)
        gaps, filled = spare[start:stop], core[start:stop]
        for column in range(len(gaps)):
            gaps[column] = 1 - filled[column]
    _dilate(spare, worn, stride, size)
    for cell in range(size):
        spare[cell] = core[cell] & (1 - worn[cell])
    _dilate(spare, core, stride, size)


@kernel
def _push(keys: NDArray[np.int64], count: int, key: int) -> None:
    while count and keys[(count - 1) >> 1] > key:
        keys[count] = keys[(count - 1) >> 1]
        count = (count - 1) >> 1
    keys[count] = key


@kernel
def _pop(keys: NDArray[np.int64], count: int) -> int:
    """Remove the least of a heap that is left with `count` keys."""
    least, moved, at = keys[0], keys[count], 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += keys[child + 1] < keys[child]
        if keys[child] >= moved:
            break
        keys[at], at = keys[child], child
    keys[at] = moved
    return least


@kernel
def _depth(height: NDArray[np.float32], cell: int, stride: int) -> int:
    """The height under a 3 x 3 Gaussian, inverted, as a whole number that can lead a heap's key."""
    total = 0.0
    for row, weight in ((cell - stride, 1), (cell, 2), (cell + stride, 1)):
        total += weight * (height[row - 1] + 2 * height[row] + height[row + 1])
    return int((16 - total) * (1 << 26))


@kernel
def _grow(
    labels: Cells, free: Bytes, height: NDArray, stride: int, places: NDArray, keys: NDArray[np.int64], cells: Cells
) -> None:
    """Flood the `free` cells from the labelled ones, highest ground first and then in order of arrival."""
    queued = arrived = 0
    for place in places:
        cell = np.int64(place)
        if labels[cell] and free[cell - stride] | free[cell - 1] | free[cell + 1] | free[cell + stride]:
            _push(keys, queued, _depth(height, cell, stride) << 32 | arrived)
            cells[arrived] = cell
            queued, arrived = queued + 1, arrived + 1
    while queued:
        queued -= 1
        key = _pop(keys, queued)
        cell = np.int64(cells[key & 0xFFFFFFFF])
        for neighbour in (cell - stride, cell - 1, cell + 1, cell + stride):
            if free[neighbour]:
                free[neighbour], labels[neighbour] = 0, labels[cell]
                _push(keys, queued, max(_depth(height, neighbour, stride), key >> 32) << 32 | arrived)
                cells[arrived] = neighbour
                queued, arrived = queued + 1, arrived + 1


@kernel
def _rescale_slopes(pixels: NDArray, extremes: NDArray, places: NDArray, height: NDArray) -> None:
    """Set `height` to the lesser slope, each scaled to 0..1 by its extremes in the blocks that the clump touches."""
    low_across = low_down = np.inf
    high_across = high_down = -np.inf
    block = -1
    for index in range(len(pixels)):
        if pixels[index]["block"] != block:
            block = pixels[index]["block"]
            low_across, high_across = min(low_across, extremes[block, 0]), max(high_across, extremes[block, 1])
            low_down, high_down = min(low_down, extremes[block, 2]), max(high_down, extremes[block, 3])
    per_across = 1 / (high_across - low_across) if high_across > low_across else 0.0
    per_down = 1 / (high_down - low_down) if high_down > low_down else 0.0
    for index in range(len(pixels)):
        across, down = pixels[index]["across"] - low_across, pixels[index]["down"] - low_down
        height[places[index]] = min(across * per_across, down * per_down)


@kernel
def split_clumps(
    clumps: Objects, pixels: NDArray, wanted: NDArray[np.bool_], extremes: NDArray, image_height: int, image_width: int
) -> tuple[Cells, int]:
    """Each pixel's nucleus (-1 for none) and the number of nuclei, in the clumps that are `wanted`.

    `extremes` has a row a block: the least and greatest slope across, then down.
    """
    most_cells, most_pixels = largest_canvas(clumps, _PADDING)
    mask, core = np.empty(most_cells, np.uint8), np.empty(most_cells, np.uint8)
    spare, worn = np.empty(most_cells, np.uint8), np.empty(most_cells, np.uint8)
    height, labels = np.empty(most_cells, np.float32), np.empty(most_cells, np.int32)
    visited, keys = np.empty(most_cells + 1, np.int32), np.empty(most_pixels + 1, np.int64)
    all_places = np.empty(most_pixels, np.uint32)
    owners, count = np.full(len(pixels), -1, np.int32), 0
    for index in range(len(clumps.boxes)):
        start, stop = clumps.starts[index], clumps.starts[index + 1]
        if not wanted[index] or stop - start < MIN_AREA_PX:
            continue
        stride, size = paint(clumps, index, _PADDING, mask, all_places)
        places = all_places[: stop - start]
        height[:size], core[:size], labels[:size] = 0, 0, 0
        _rescale_slopes(pixels[start:stop], extremes, places, height)
        for place in places:
            core[place] = height[place] > 1 - _EDGE_THRESHOLD
        if _has_hole(core, stride, size):
            _fill_holes(core, stride, size, spare, visited)
        top, left = clumps.boxes[index, 0] - _PADDING, clumps.boxes[index, 1] - _PADDING
        _open(core, stride, size, (-top, image_height - top, -left, image_width - left), spare, worn)
        cores = 0
        for place in places:
            if core[place]:
                area = _flood(core, stride, np.int64(place), visited)
                if area >= MIN_AREA_PX:
                    cores += 1
                    for cell in visited[:area]:
                        labels[cell], mask[cell] = cores, 0
        if cores == 1:
            owners[start:stop] = count
        elif cores:
            _grow(labels, mask, height, stride, places, keys, visited)
            for pixel in range(len(places)):
                owners[start + pixel] = count + labels[places[pixel]] - 1
        count += cores
    return owners, count
