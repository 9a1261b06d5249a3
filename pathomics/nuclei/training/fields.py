"""A field: a piece of tissue at the networks' pixel size, with what its labels say of each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pathomics.nuclei.matching import centres_of
from pathomics.nuclei.training.augment import Look
from pathomics.nuclei.weights_file import TYPE_NAMES

#: What is known of a pixel. A `DOT` is in a nucleus whose edge is unknown. Where every nucleus has a dot, there is
#: none `FAR` from them.
UNKNOWN, FAR, DOT, BACKGROUND, NUCLEUS = range(5)
_DOT_PX, _DOT_TYPE_PX, _FAR_PX, _RIM_PX = 4, 11, 36, 2
# A found piece belongs to a dot that is on it, or that is beside it and not far from its pixels on average.
_ON_PX, _BESIDE_PX, _AROUND_PX = 2, 8, 17


@dataclass(frozen=True)
class Rule:
    """The types that a nucleus may have. In a region, `main` covers at least the share `floor` of the nuclear area."""

    allowed: tuple[str, ...] = TYPE_NAMES
    main: str = ""
    floor: float = 0.0

    @classmethod
    def without(cls, *types: str, main: str = "", floor: float = 0.0) -> "Rule":
        return cls(tuple(name for name in TYPE_NAMES if name not in types), main, floor)


ANY_TYPE = Rule()


def _with_rim(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.dilate(inside.view(np.uint8), np.ones((2 * _RIM_PX + 1,) * 2)) > 0


@dataclass
class Field:
    """Starts with nothing known. `centres` and `marks` are the (x, y) and the rule of each marked nucleus.

    `rule_map` indexes `rules`, and `labels` numbers the outlined nuclei. In an `exhaustive` field all are marked.
    """

    name: str
    rgb: NDArray[np.uint8]
    exhaustive: bool = False
    rules: list[Rule] = field(default_factory=lambda: [ANY_TYPE])
    marks: list[Rule] = field(default_factory=list)
    centres: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 2)))

    def __post_init__(self) -> None:
        self.labels = np.zeros(self.rgb.shape[:2], np.uint16)
        self.known, self.rule_map = (np.zeros(self.rgb.shape[:2], np.uint8) for _ in range(2))
        #: The rules of regions alone, which marks have not overwritten.
        self.regions: dict[Rule, NDArray[np.bool_]] = {}
        #: How many of the last marks are dots.
        self.dots = 0

    @cached_property
    def look(self) -> Look:
        return Look.of(self.rgb)

    def _numbers(self, rules: Sequence[Rule]) -> NDArray[np.uint8]:
        self.rules += [rule for rule in dict.fromkeys(rules) if rule not in self.rules]
        return np.array([self.rules.index(rule) for rule in rules], np.uint8)

    def _mark(self, centres: NDArray, rules: Sequence[Rule], numbers: NDArray[np.uint8]) -> None:
        """A nucleus of no stated type keeps its region's rule."""
        self.centres, self.marks = np.concatenate([self.centres, centres]), [*self.marks, *rules]
        np.copyto(self.rule_map, numbers, where=numbers > 0)

    def add_region(self, inside: NDArray[np.bool_], rule: Rule) -> None:
        """It replaces the regions under it. Add regions first, then outlines, then dots."""
        self.regions = {other: mask & ~inside for other, mask in self.regions.items()} | {
            rule: self.regions.get(rule, inside) | inside
        }
        self.rule_map[inside] = self._numbers([rule])[0]

    def add_outlines(self, labels: NDArray[np.integer], rules: dict[int, Rule]) -> None:
        self.labels, inside = labels.astype(np.uint16), labels > 0
        if self.exhaustive:
            self.known[:] = BACKGROUND
        else:  # a thin rim is all that an outline says of its surroundings
            self.known[_with_rim(inside)] = BACKGROUND
        self.known[inside] = NUCLEUS
        present, owners = np.unique(labels[inside], return_inverse=True)
        marks = [rules.get(label, ANY_TYPE) for label in present.tolist()]
        numbers = np.zeros_like(self.rule_map)
        numbers[inside] = self._numbers(marks)[owners]
        self._mark(centres_of(labels), marks, numbers)

    def _nearest(self, centres: NDArray) -> tuple[NDArray, NDArray]:
        """For each pixel, the distance to the nearest of these points, and which that is."""
        columns, rows = np.clip(np.rint(centres).astype(int), 0, np.array(self.known.shape[::-1]) - 1).T
        places = np.full(self.known.shape, -1)
        places[rows, columns] = np.arange(len(centres))
        distance, nearest = ndimage.distance_transform_edt(places < 0, return_indices=True)
        return distance, places[*nearest]

    def add_dots(self, centres: NDArray, rules: Sequence[Rule]) -> None:
        """Each pixel near a dot takes the rule of the nearest."""
        if not len(centres):
            return
        (distance, nearest), free, self.dots = self._nearest(centres), self.known == UNKNOWN, len(centres)
        self.known[free & (distance > _FAR_PX) & self.exhaustive] = FAR
        self.known[free & (distance <= _DOT_PX)] = DOT
        self._mark(centres, rules, self._numbers(rules)[nearest] * (distance <= _DOT_TYPE_PX))

    def mark_complete(self, inside: NDArray[np.bool_]) -> None:
        """Every nucleus there has been marked, so the rest is background once the dots have outlines."""
        self.known[inside & (self.known == UNKNOWN)] = BACKGROUND
        self.exhaustive = bool(inside.all())

    def outline_dots(self, found: NDArray[np.integer]) -> None:
        """From a network's labels. A dot is one nucleus: it joins the pieces around it, and two dots part a piece."""
        distance, nearest = self._nearest(self.centres[-self.dots :])
        pieces = np.arange(1, found.max() + 1)
        closest, usual = (np.append(np.inf, how(distance, found, pieces)) for how in (ndimage.minimum, ndimage.mean))
        is_dotted = (closest <= _ON_PX) | ((closest <= _BESIDE_PX) & (usual <= _AROUND_PX))
        inside = ((is_dotted[found] & (distance < _FAR_PX)) | (distance <= _DOT_PX + 1)) & (self.labels == 0)
        self.labels[inside] = self.labels.max() + 1 + nearest[inside]
        self.known[_with_rim(inside) & (self.known == UNKNOWN)], self.known[inside] = BACKGROUND, NUCLEUS
        numbers = self._numbers(self.marks[-self.dots :])[nearest]
        np.copyto(self.rule_map, numbers, where=inside & (numbers > 0))
