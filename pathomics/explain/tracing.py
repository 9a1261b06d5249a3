"""Shares a feature's SHAP value among the squares of a patient's slides. The shares add up to it.

A SHAP value is the effect of the feature being above or below its usual value. It goes to the units that lie on that
same side, by how far each moves the feature.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from pathomics.core.settings import PATCH_PX
from pathomics.explain.units import Units, can_be_traced, local_values, statistic_of, units_of
from pathomics.slides.reader import is_read_as_it_is
from pathomics.store.reader import SlideFile


@dataclass(frozen=True)
class SlideShares:
    """`shares` has a column a feature, and a row for each (column, row) of a grid of squares of `side_px`."""

    shares: pd.DataFrame
    side_px: NDArray[np.float64]

    @property
    def corners(self) -> NDArray[np.float64]:
        return self.shares.index.to_frame().to_numpy() * self.side_px

    @property
    def totals(self) -> NDArray[np.float64]:
        return self.shares.to_numpy().sum(axis=1)


def _pulls(feature: str, units: list[Units], value: float, usual: float) -> list[NDArray]:
    side, statistic, pulls = np.sign(value - usual), statistic_of(feature), []
    for own, values in zip(units, local_values(feature, units), strict=True):
        excess = side * (values**2 - usual**2 if statistic == "sd" else values - usual)
        # A quantile moves by how many nuclei lie beyond a value, not by how far.
        pulls.append(own.weights * (np.maximum(excess, 0) if statistic in ("mean", "sd") else excess > 0))
    return pulls if sum(own.sum() for own in pulls) > 0 else [own.weights for own in units]


def _on_grid(units: Units, amounts: NDArray, side_um: float, side_px: NDArray, outline: shapely.Geometry) -> pd.Series:
    """A unit larger than a square is spread evenly over its tissue."""
    count = max(round(units.side_um / side_um), 1)
    steps = ((np.arange(count) + 0.5) / count - 0.5) * units.side_um / side_um
    points = units.centres[:, None] + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * side_px
    inside = np.ones(points.shape[:2], bool)
    if count > 1:
        inside = shapely.intersects_xy(outline, points[..., 0], points[..., 1])
        # One that only grazes the tissue goes to the nearest place on it.
        for row in np.flatnonzero(~inside.any(axis=1) & (amounts != 0)):
            nearest = shapely.shortest_line(outline, shapely.Point(units.centres[row]))
            points[row, 0], inside[row, 0] = nearest.coords[0], True
    parts = (amounts / np.maximum(inside.sum(axis=1), 1))[:, None] * inside
    squares = np.maximum(np.ceil(points[parts != 0] / side_px) - 1, 0).astype(int)
    return pd.Series(parts[parts != 0]).groupby([squares[:, 0], squares[:, 1]]).sum()


def trace(
    slides: Sequence[SlideFile], shap: pd.Series, values: pd.Series, usual: Mapping[str, float]
) -> list[SlideShares]:
    """For one patient. `usual` has the slide features' training means. Others, and missing ones, get no column."""
    side_um = PATCH_PX * slides[0].settings["target_mpp"]
    sides = [_square_px(slide) for slide in slides]
    outlines = [slide.region.outline for slide in slides]
    shapely.prepare(outlines)
    columns: list[dict[str, pd.Series]] = [{} for _ in slides]
    for feature in (name for name in shap.index if name in usual and pd.notna(values[name])):
        if not can_be_traced(slides, feature):
            continue
        units = [units_of(slide, feature) for slide in slides]
        pulls = _pulls(feature, units, values[feature], usual[feature])
        total = sum(own.sum() for own in pulls)
        for place, (own, pull) in enumerate(zip(units, pulls, strict=True)):
            columns[place][feature] = _on_grid(
                own, shap[feature] * pull / total, side_um, sides[place], outlines[place]
            )
    empty = pd.DataFrame(index=pd.MultiIndex.from_arrays([[], []]))
    return [
        SlideShares(pd.DataFrame(own).fillna(0.0) if own else empty, side)
        for own, side in zip(columns, sides, strict=True)
    ]


def _square_px(slide: SlideFile) -> NDArray[np.float64]:
    """The side of a patch at `target_mpp`, in level-0 pixels."""
    sizes, target = slide.file.attrs["mpp_xy"], slide.settings["target_mpp"]
    return PATCH_PX * (np.ones(2) if is_read_as_it_is(sizes, target) else target / sizes)
