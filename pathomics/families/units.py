"""The pieces of tissue that a slide feature is pooled from, and the feature's value in each."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Units:
    """Squares of `side_um`, or nuclei in the `rows` of the slide file. `centres` are in level-0 pixels."""

    centres: NDArray[np.float64]
    values: NDArray[np.float64]
    weights: NDArray[np.float64]
    side_um: float = 0.0
    rows: NDArray[np.int64] | None = None
    on_density_map: bool = False
    #: Whether all that they describe lies within the slide file's region.
    in_region: bool = True

    def only(self, index: int) -> "Units":
        rows = None if self.rows is None else self.rows[[index]]
        return replace(
            self, centres=self.centres[[index]], values=self.values[[index]], weights=self.weights[[index]], rows=rows
        )


def statistic_of(feature: str) -> str:
    """How the units' values are pooled: mean, sd, or a quantile."""
    statistic = feature.split("-")[2:]
    return statistic[0] if statistic else "mean"


def local_values(feature: str, units: list[Units]) -> list[NDArray]:
    """On the feature's part scale: for an SD, each unit's distance from the patient's mean."""
    weights = np.concatenate([part.weights for part in units])
    if statistic_of(feature) != "sd" or not len(weights):
        return [part.values for part in units]
    mean = np.average(np.concatenate([part.values for part in units]), weights=weights)
    return [np.abs(part.values - mean) for part in units]
