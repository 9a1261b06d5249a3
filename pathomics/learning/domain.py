"""What the training patients looked like, and how a new one differs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold
from sklearn.utils.extmath import randomized_svd

from pathomics.cohort.slide_features import Quality

# How far beyond the training patients is far: shares of their extremes, and SDs beyond their range.
_LESS_TISSUE, _LESS_SHARP, _OTHER_SCALE, _FARTHER, _BEYOND_SD = 0.5, 0.85, 1.25, 1.25, 3.0
# No one feature may decide a family's distance, and no one training patient the limits.
_LARGEST_SQUARE, _TAIL = 25.0, 0.01
# Another organ can lie within every feature's range, but not in the combinations that the training tissue shows.
_AXES, _PATIENTS_AN_AXIS, _FOLDS, _FEWEST_FOR_AXES = 20, 4, 5, 30


def _distances(deviations: NDArray, variances: NDArray) -> NDArray:
    """The root mean square of each row's standard scores, over the values that it has."""
    squares = np.minimum(deviations**2 / np.maximum(variances, 1e-300), _LARGEST_SQUARE)
    return np.sqrt(np.nansum(squares, axis=1) / np.maximum((~np.isnan(squares)).sum(axis=1), 1))


def _standard(deviations: NDArray, variances: NDArray) -> NDArray:
    scores = np.nan_to_num(deviations / np.sqrt(np.maximum(variances, 1e-300)))
    return scores.clip(-(_LARGEST_SQUARE**0.5), _LARGEST_SQUARE**0.5)


def _axes(scores: NDArray) -> NDArray:
    count = min(_AXES, len(scores) // _PATIENTS_AN_AXIS, scores.shape[1] // 2)
    return randomized_svd(scores, count, random_state=0)[2]


def _residuals(scores: NDArray, axes: NDArray) -> NDArray:
    return np.sqrt(((scores - scores @ axes.T @ axes) ** 2).mean(axis=1))


def _pattern(scores: NDArray, groups: NDArray) -> dict:
    """The principal axes, and how much of a new patient they may leave unexplained."""
    if len(scores) < _FEWEST_FOR_AXES or len(np.unique(groups)) < _FOLDS:
        return {}
    folds = GroupKFold(_FOLDS).split(scores, groups=groups)
    held_out = np.concatenate([_residuals(scores[new], _axes(scores[known])) for known, new in folds])
    return {"axes": _axes(scores), "residual_limit": float(_FARTHER * np.quantile(held_out, 1 - _TAIL))}


@dataclass(frozen=True)
class ApplicabilityDomain:
    """`ranges` has each selected feature's least, greatest and SD. `families` has means, variances and limits."""

    ranges: dict[str, list[float]] = field(default_factory=dict)
    families: dict[str, dict] = field(default_factory=dict)
    quality: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls, selected: pd.DataFrame, families: Mapping[str, pd.DataFrame], quality: list[Quality], groups: NDArray
    ) -> "ApplicabilityDomain":
        """From the training patients alone."""
        ranges = {
            name: [float(column.min()), float(column.max()), float(column.std())] for name, column in selected.items()
        }
        spreads = {}
        for family, values in families.items():
            count, means, variances = len(values), values.mean().to_numpy(), values.var(ddof=0).to_numpy()
            # Each training patient against the others, as a new one will be.
            deviations = (values.to_numpy() - means) * count / (count - 1)
            others = variances * count / (count - 1) - deviations**2 / count
            varying = np.where(variances > (1e-9 * means) ** 2, 1, np.nan)
            limit = _FARTHER * np.quantile(_distances(deviations * varying, others), 1 - _TAIL)
            spreads[family] = {"means": means * varying, "variances": variances, "limit": float(limit)}
            spreads[family] |= _pattern(_standard((values.to_numpy() - means) * varying, variances), groups)
        table = pd.DataFrame(quality, columns=list(Quality._fields), dtype=float)
        limits = table.quantile(_TAIL).to_dict() | {"mpp": table["mpp"].min(), "coarsest_mpp": table["mpp"].max()}
        return cls(ranges, spreads, {name: float(value) for name, value in limits.items()})

    def _of_slides(self, new: Quality) -> list[str]:
        usual, reasons = defaultdict(lambda: np.nan, self.quality), []
        if new.tumour_nuclei < _LESS_TISSUE * usual["tumour_nuclei"]:
            reasons.append(
                f"too little tumour: {new.tumour_nuclei:,.0f} nuclei, where training patients had "
                f"{usual['tumour_nuclei']:,.0f} or more"
            )
        elif new.area_mm2 < _LESS_TISSUE * usual["area_mm2"]:
            reasons.append(
                f"too little tissue: {new.area_mm2:.2g} mm², where training patients had {usual['area_mm2']:.2g} or "
                "more"
            )
        if new.sharpness < _LESS_SHARP * usual["sharpness"]:
            reasons.append(
                f"blurred: a sharpness of {new.sharpness:.2f}, where training slides had {usual['sharpness']:.2f} or "
                "more"
            )
        if new.mpp < usual["mpp"] / _OTHER_SCALE or new.mpp > usual["coarsest_mpp"] * _OTHER_SCALE:
            reasons.append(f"scanned at {new.mpp:.2f} µm/px, unlike any training slide")
        return reasons

    def reasons(
        self, selected: pd.DataFrame, features: pd.DataFrame, quality: Mapping[str, Quality]
    ) -> dict[str, list[str]]:
        """For each patient, why they lie outside the training data, if they do."""
        found = {
            name: self._of_slides(quality[name]) if self.quality and name in quality else [] for name in features.index
        }
        for family, spread in self.families.items():
            deviations = features.filter(regex=f"^{family}-").to_numpy() - spread["means"]
            distances, residuals = _distances(deviations, spread["variances"]), np.zeros(len(features))
            if "axes" in spread:
                residuals = _residuals(_standard(deviations, spread["variances"]), spread["axes"])
            for name, distance, residual in zip(features.index, distances, residuals, strict=True):
                if distance > spread["limit"]:
                    found[name].append(
                        f"its {family} features are far off: {distance:.2f} SD on average, over the limit of "
                        f"{spread['limit']:.2f}"
                    )
                elif residual > spread.get("residual_limit", np.inf):
                    found[name].append(
                        f"its {family} features combine as in no training patient, as another organ's or stain's do: "
                        f"{residual:.2f} SD is unexplained, over the limit of {spread['residual_limit']:.2f}"
                    )
        for feature, (low, high, sd) in self.ranges.items():
            values = selected[feature]
            for name, value in values[(values < low - _BEYOND_SD * sd) | (values > high + _BEYOND_SD * sd)].items():
                found[name].append(f"{feature} is {value:.3g}, far from the training range of {low:.3g} to {high:.3g}")
        return found
