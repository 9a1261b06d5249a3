"""Shares a feature's SHAP value among the squares of a patient's slides. The shares add up to it.

A SHAP value is the effect of the feature being above or below its usual value. It goes to the units that lie on that
same side, by how far each moves the feature.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array

from pathomics.core.settings import PATCH_PX
from pathomics.explain.shapley import Explanation
from pathomics.families import family_of
from pathomics.families.pmenv import patch_units
from pathomics.families.units import Units, local_values, statistic_of
from pathomics.learning.model import Model
from pathomics.store.reader import SlideFile

#: Single features' shares are kept for as many of the leading ones as stay within this, over a patient's squares.
_MOST_SHARES = 80_000
_NEGLIGIBLE = 0.1


@dataclass(frozen=True)
class SlideShares:
    """A row for each of `squares`, the (column, row) of a grid of `side_px`.

    `totals` are over all features, and `strongest` names the one that does most to give each its sign. `shares` has a
    column for each of the leading features. `corners` are the squares', or where each is one patch, the patches' own.
    """

    squares: NDArray[np.int64]
    side_px: NDArray[np.float64]
    totals: NDArray[np.float64]
    strongest: list[str]
    shares: pd.DataFrame
    corners: NDArray[np.float64]

    def as_picture(self) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """`totals` by row and column, and the size of its cells, which are finer where patches are off the grid."""
        parts = 1 if np.allclose(self.corners / self.side_px, self.squares, atol=0.1) else 4
        columns, rows = np.rint(np.maximum(self.corners, 0) / self.side_px * parts).astype(int).T
        picture = np.zeros((rows.max(initial=0) + parts, columns.max(initial=0) + parts), np.float32)
        for down, across in np.ndindex(parts, parts):
            np.add.at(picture, (rows + down, columns + across), self.totals)
        return picture, self.side_px / parts

    def hotspots(self, count: int, limit: float) -> list[int]:
        """The rows that raise the score most, and then those that lower it most. `limit` is the colours'."""
        order = np.argsort(-self.totals, kind="stable")
        order = order[np.abs(self.totals[order]) > _NEGLIGIBLE * limit]
        return [*order[self.totals[order] > 0][:count], *order[self.totals[order] < 0][::-1][:count]]


def colour_limit(traces: Sequence[SlideShares]) -> float:
    """The share at which a patient's heatmaps are fullest."""
    sizes = np.abs(np.concatenate([traced.totals for traced in traces]))
    return float(np.quantile(sizes, 0.99)) if sizes.any() else 1e-9


def units_of(slides: Sequence[SlideFile], feature: str) -> list[Units]:
    """Of each slide, or of none if any cannot be traced."""
    family = family_of(feature)
    units = [found for slide in slides if family and (found := family.units(slide, feature))]
    return units if len(units) == len(slides) else []


def _pulls(feature: str, units: list[Units], value: float, usual: float) -> list[NDArray]:
    side, statistic, pulls = np.sign(value - usual), statistic_of(feature), []
    for part, values in zip(units, local_values(feature, units), strict=True):
        excess = side * (values**2 - usual**2 if statistic == "sd" else values - usual)
        # A quantile moves by how many nuclei lie beyond a value, not by how far.
        pulls.append(part.weights * (np.maximum(excess, 0) if statistic in ("mean", "sd") else excess > 0))
    return pulls if sum(part.sum() for part in pulls) > 0 else [part.weights for part in units]


class _Grid:
    """Adds up one slide's shares, a feature at a time."""

    def __init__(self, slide: SlideFile) -> None:
        self._side_um = PATCH_PX * slide.settings["target_mpp"]
        self._side_px, self._outline = slide.square_px, slide.region.outline
        shapely.prepare(self._outline)
        self._shape = tuple((np.fmax(slide.size, self._outline.bounds[2:]) // self._side_px).astype(int) + 2)
        self._patch_corners: NDArray | None = None
        self._totals, self._extremes = np.zeros(self._shape).ravel(), np.zeros((2, np.prod(self._shape)))
        self._strongest = np.zeros(self._extremes.shape, np.int32)
        self._features: list[str] = []
        self._kept: dict[str, pd.Series] = {}
        self._units: Units | None = None

    def _spread(self, units: Units) -> None:
        """A unit larger than a square is spread evenly over its tissue."""
        count = max(round(units.side_um / self._side_um), 1)
        steps = ((np.arange(count) + 0.5) / count - 0.5) * units.side_um / self._side_um
        points = units.centres[:, None] + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * self._side_px
        inside = np.ones(points.shape[:2], bool)
        if count > 1 and units.in_region:
            inside = shapely.intersects_xy(self._outline, points[..., 0], points[..., 1])
            # One that only grazes the tissue goes to the nearest place on it.
            grazing = ~inside.any(axis=1)
            lines = shapely.shortest_line(self._outline, shapely.points(units.centres[grazing]))
            points[grazing, 0], inside[grazing, 0] = shapely.get_coordinates(lines)[::2], True
        squares = np.ravel_multi_index(
            np.ceil(points[inside].T / self._side_px[:, None]).astype(int) - 1, self._shape, "clip"
        )
        self._squares, places = np.unique(squares, return_inverse=True)
        owners, counts = np.nonzero(inside)[0], inside.sum(axis=1)
        self._parts = coo_array((1 / counts[owners], (places, owners)), (len(self._squares), len(counts))).tocsc()
        is_one_grid = self._units is None and np.isclose(units.side_um, self._side_um, 0.03)
        means = self._parts @ units.centres / self._parts.sum(axis=1)[:, None]
        self._patch_corners = means - self._side_px / 2 if is_one_grid else None
        self._units = units

    def add(self, feature: str, units: Units, amounts: NDArray, *, keep: bool) -> None:
        # A family's features mostly have the same units.
        if not (
            self._units and self._units.side_um == units.side_um and np.array_equal(self._units.centres, units.centres)
        ):
            self._spread(units)
        shares, squares = self._parts @ amounts, self._squares
        self._totals[squares] += shares
        for side, signed in enumerate((shares, -shares)):
            stronger = signed > self._extremes[side, squares]
            self._extremes[side, squares[stronger]] = signed[stronger]
            self._strongest[side, squares[stronger]] = len(self._features)
        self._features.append(feature)
        if keep:
            self._kept[feature] = pd.Series(shares, squares)

    def result(self, order: Sequence[str]) -> SlideShares:
        used = np.flatnonzero(self._extremes.any(axis=0))
        totals = self._totals[used]
        shares = pd.DataFrame({name: self._kept[name] for name in order if name in self._kept}, used).fillna(0.0)
        strongest = [self._features[index] for index in self._strongest[(totals < 0).astype(int), used]]
        squares = np.column_stack(np.unravel_index(used, self._shape))
        corners = squares * self._side_px
        if self._patch_corners is not None:
            corners = self._patch_corners[np.searchsorted(self._squares, used)]
        return SlideShares(squares, self._side_px, totals, strongest, shares.reset_index(drop=True), corners)


def trace(
    slides: Sequence[SlideFile], shap: pd.Series, values: pd.Series, usual: Mapping[str, float]
) -> list[SlideShares]:
    """For one patient. `usual` has the slide features' training means. Others, and missing ones, are not traced."""
    side_um = PATCH_PX * slides[0].settings["target_mpp"]
    grids = list(map(_Grid, slides))
    features = [name for name in shap.index if name in usual and pd.notna(values[name])]
    squares = sum(
        slide.area_mm2 * (1000 / side_um) ** 2 if slide.stages else slide.patch_count or 0 for slide in slides
    )
    leading = set(shap[features].abs().nlargest(int(_MOST_SHARES / max(squares, 1))).index)
    # In this order, neighbours are read from the file together.
    for feature in sorted(features, key=lambda name: re.sub(r"\d+$", lambda number: number[0].zfill(6), name)):
        if units := units_of(slides, feature):
            pulls = _pulls(feature, units, values[feature], usual[feature])
            total = sum(part.sum() for part in pulls)
            for grid, part, pull in zip(grids, units, pulls, strict=True):
                grid.add(feature, part, shap[feature] / total * pull, keep=feature in leading)
    return [grid.result(features) for grid in grids]


def contributing_patches(model: Model, slides: Sequence[SlideFile], patient: str, part: Explanation) -> list[Units]:
    """For an attention model: each slide's patches, whose values add up to the patient's SHAP value."""
    assert model.attention
    amounts = model.attention.contributions(patient, part.place, part.base_value)
    pieces = np.split(amounts, np.cumsum([slide.patch_count for slide in slides])[:-1])
    units = list(filter(None, map(patch_units, slides, pieces)))
    return units if len(units) == len(slides) else []


def trace_patient(model: Model, slides: Sequence[SlideFile], part: Explanation, feature: str = "") -> list[SlideShares]:
    """`part` is of one patient. Without a `feature`, all are traced."""
    shap, values = part.values.iloc[0], part.features.iloc[0]
    if not model.attention:
        return trace(slides, shap[[feature]] if feature else shap, values, model.usual_slide_values)
    grids = list(map(_Grid, slides))
    for grid, units in zip(grids, contributing_patches(model, slides, str(shap.name), part), strict=False):
        grid.add("attention", units, units.values, keep=False)
    return [grid.result([]) for grid in grids]
