"""Outlined nuclei as a reference: the maps a perfect network would give, and scores against them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pathomics.core.compiled import kernel


@kernel
def distance_maps(labels: NDArray[np.integer]) -> NDArray[np.float32]:
    """HoVer-Net's targets (2, H, W): x then y offset from each nucleus's centre, scaled to -1..1 on each side."""
    rows, columns = np.nonzero(labels)
    maps, count = np.zeros((2, *labels.shape), np.float32), int(labels.max()) + 1
    for axis, positions in enumerate((columns, rows)):
        area, total, low, high = np.zeros(count), np.zeros(count), np.full(count, np.inf), np.zeros(count)
        for index, position in enumerate(positions):
            label = labels[rows[index], columns[index]]
            area[label] += 1
            total[label] += position
            low[label], high[label] = min(low[label], position), max(high[label], position)
        for index, position in enumerate(positions):
            label = labels[rows[index], columns[index]]
            centre = total[label] / area[label]
            reach = high[label] - centre if position > centre else centre - low[label]
            maps[axis, rows[index], columns[index]] = (position - centre) / max(reach, 1e-6)
    return maps


def centres_of(labels: NDArray[np.integer]) -> NDArray[np.float64]:
    """The (x, y) of each label that is present, in their order."""
    rows, columns = np.nonzero(labels)
    _, owner, areas = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(owner, position) / areas for position in (columns, rows)])


@dataclass(frozen=True)
class Matching:
    """Pairs of true and found labels that overlap by more than half of their union."""

    true_labels: NDArray[np.int64]
    found_labels: NDArray[np.int64]
    overlaps: NDArray[np.float64]
    true_count: int
    found_count: int

    @property
    def panoptic_quality(self) -> float:
        """PQ of Kirillov et al. 2019; 1 when there is nothing to find and nothing was found."""
        total = self.true_count + self.found_count
        return float(2 * self.overlaps.sum() / total) if total else 1.0


def match_nuclei(true: NDArray[np.integer], found: NDArray[np.integer]) -> Matching:
    """Match two label images. Above an overlap of one half a match is unique, so no assignment is needed."""
    true_areas, found_areas = np.bincount(true.ravel()), np.bincount(found.ravel())
    both = (true > 0) & (found > 0)
    pairs, shared = np.unique(true[both].astype(np.int64) * len(found_areas) + found[both], return_counts=True)
    true_labels, found_labels = np.divmod(pairs, len(found_areas))
    overlaps = shared / (true_areas[true_labels] + found_areas[found_labels] - shared)
    kept = overlaps > 0.5
    return Matching(
        true_labels[kept],
        found_labels[kept],
        overlaps[kept],
        int(np.count_nonzero(true_areas[1:])),
        int(np.count_nonzero(found_areas[1:])),
    )
