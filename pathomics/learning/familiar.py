"""What the training patients looked like, and how a new one differs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.slide_features import Quality

# How far beyond the training patients is far: shares of their extremes, and SDs beyond their range.
_LESS_TISSUE, _LESS_SHARP, _OTHER_SCALE, _FARTHER, _BEYOND_SD = 0.5, 0.85, 1.25, 1.25, 3.0
# No one feature may decide a family's distance, and no one training patient the limits.
_LARGEST_SQUARE, _TAIL = 25.0, 0.01


def _distances(deviations: NDArray, variances: NDArray) -> NDArray:
    """The root mean square of each row's standard scores, over the values that it has."""
    squares = np.minimum(deviations**2 / np.maximum(variances, 1e-300), _LARGEST_SQUARE)
    return np.sqrt(np.nansum(squares, axis=1) / np.maximum((~np.isnan(squares)).sum(axis=1), 1))


@dataclass(frozen=True)
class Familiar:
    """`ranges` has each selected feature's least, greatest and SD. `families` has means, variances and a limit."""

    ranges: dict[str, list[float]] = field(default_factory=dict)
    families: dict[str, dict] = field(default_factory=dict)
    quality: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, selected: pd.DataFrame, families: Mapping[str, pd.DataFrame], quality: list[Quality]) -> "Familiar":
        """From the training patients alone."""
        ranges = {name: [float(own.min()), float(own.max()), float(own.std())] for name, own in selected.items()}
        spreads = {}
        for family, values in families.items():
            count, means, variances = len(values), values.mean().to_numpy(), values.var(ddof=0).to_numpy()
            # Each training patient against the others, as a new one will be.
            deviations = (values.to_numpy() - means) * count / (count - 1)
            others = variances * count / (count - 1) - deviations**2 / count
            varying = np.where(variances > (1e-9 * means) ** 2, 1, np.nan)
            limit = _FARTHER * np.quantile(_distances(deviations * varying, others), 1 - _TAIL)
            spreads[family] = {"means": means * varying, "variances": variances, "limit": float(limit)}
        table = pd.DataFrame(quality, columns=list(Quality._fields), dtype=float)
        limits = table.quantile(_TAIL).to_dict() | {"mpp": table["mpp"].min(), "coarsest_mpp": table["mpp"].max()}
        return cls(ranges, spreads, {name: float(value) for name, value in limits.items()})

    def _of_slides(self, own: Quality) -> list[str]:
        usual, reasons = self.quality, []
        if own.tumour_nuclei < _LESS_TISSUE * usual["tumour_nuclei"]:
            reasons.append(
                f"too little tumour: {own.tumour_nuclei:,.0f} nuclei, where training patients had "
                f"{usual['tumour_nuclei']:,.0f} or more"
            )
        elif own.area_mm2 < _LESS_TISSUE * usual["area_mm2"]:
            reasons.append(
                f"too little tissue: {own.area_mm2:.2g} mm², where training patients had {usual['area_mm2']:.2g} or "
                "more"
            )
        if own.sharpness < _LESS_SHARP * usual["sharpness"]:
            reasons.append(
                f"blurred: a sharpness of {own.sharpness:.2f}, where training slides had {usual['sharpness']:.2f} or "
                "more"
            )
        if not usual["mpp"] / _OTHER_SCALE <= own.mpp <= usual["coarsest_mpp"] * _OTHER_SCALE:
            reasons.append(f"scanned at {own.mpp:.2f} µm/px, unlike any training slide")
        return reasons

    def reasons(
        self, selected: pd.DataFrame, features: pd.DataFrame, quality: Mapping[str, Quality]
    ) -> dict[str, list[str]]:
        """For each patient, why they lie outside the training data, if they do."""
        found = {
            name: self._of_slides(quality[name]) if self.quality and name in quality else [] for name in features.index
        }
        for family, own in self.families.items():
            distances = _distances(features.filter(regex=f"^{family}-").to_numpy() - own["means"], own["variances"])
            for name, distance in zip(features.index, distances, strict=True):
                if distance > own["limit"]:
                    found[name].append(
                        f"its {family} features are far off: {distance:.1f} SD on average, over the limit of "
                        f"{own['limit']:.1f}"
                    )
        for feature, (low, high, sd) in self.ranges.items():
            values = selected[feature]
            for name, value in values[(values < low - _BEYOND_SD * sd) | (values > high + _BEYOND_SD * sd)].items():
                found[name].append(f"{feature} is {value:.3g}, far from the training range of {low:.3g} to {high:.3g}")
        for name, share in selected.isna().mean(axis=1).items():
            found[name] += [f"{share:.0%} of the model's features are missing"] * (share > 0.5)
        return found
