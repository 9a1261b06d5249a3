"""What a slide feature measures, in words and with its unit."""

import re
from collections.abc import Mapping
from typing import Any

from pathomics.features.names import MEASUREMENTS, length_power

_STATISTICS = {
    "mean": "mean",
    "median": "median",
    "sd": "standard deviation",
    "q25": "lower quartile",
    "q75": "upper quartile",
}
_SHAPES = {
    "Area": "area",
    "BoundingBoxArea": "area of the enclosing upright rectangle",
    "Extent": "share of the enclosing rectangle that is filled",
    "EquivalentDiameter": "diameter of a circle of the same area",
    "Perimeter": "perimeter",
    "FormFactor": "roundness, 1 for a circle",
    "Compactness": "irregularity of outline, 1 for a circle",
    "ConvexArea": "area of the convex hull",
    "Solidity": "share of the convex hull that is filled",
    "EulerNumber": "1 less the number of holes",
    "MajorAxisLength": "length",
    "MinorAxisLength": "width",
    "Eccentricity": "elongation, 0 for a circle",
    "Orientation": "angle of the long axis, in degrees",
    "MaxFeretDiameter": "greatest calliper diameter",
    "MinFeretDiameter": "least calliper diameter",
    "MaximumRadius": "greatest depth from the edge",
    "MeanRadius": "mean depth from the edge",
    "MedianRadius": "median depth from the edge",
}
_BRIGHTNESS = {
    "Integrated": "summed",
    "Mean": "mean",
    "Std": "standard deviation of",
    "Min": "least",
    "Max": "greatest",
    "LowerQuartile": "lower quartile of",
    "Median": "median",
    "UpperQuartile": "upper quartile of",
    "MAD": "median absolute deviation of",
}
_TEXTURES = {
    "AngularSecondMoment": "uniformity",
    "InverseDifferenceMoment": "smoothness",
    "InfoMeas1": "first information measure",
    "InfoMeas2": "second information measure",
}
_DIRECTIONS = ("across", "along one diagonal", "down", "along the other diagonal")
_SPATIAL = (
    (r"lymphocytes_in_(\w+)_per_mm2", r"lymphocytes a mm² of the \1"),
    (r"lymphocytes_in_(\w+)_share", r"share of the lymphocytes that lie in the \1"),
    (r"tumour_within_(\d+)um_of_lymphocyte_share", r"share of tumour nuclei within \1 µm of a lymphocyte"),
    (r"(inflamed|excluded|desert)_share", r"share of the tumour's area that is immune-\1"),
    (r"(\w+)_area_share", r"share of the tissue that is \1"),
    (r"(\w+)_per_mm2", r"\1 nuclei a mm²"),
    (r"(\w+)_share", r"share of all nuclei that are \1"),
    (r"(\w+)_to_(\w+)_um", r"mean distance from a \1 nucleus to the nearest \2 one, in µm"),
    (r"mixing_(\d+)um", r"mixing of lymphocytes with tumour within \1 µm: 1 at random, 0 when apart"),
    (r"cross_L_(\d+)um", r"crowding of lymphocytes within \1 µm of tumour (Ripley's L less r), in µm: 0 at random"),
)


def describe_measurement(name: str, mpp: float) -> str:
    """One of `MEASUREMENTS`, taken on pixels of `mpp` microns."""
    kind, what, *more = name.split("_")
    unit = ("", f", in pixels of {mpp:g} µm", f", in pixels of {mpp**2:g} µm²")[length_power(name)]
    if kind == "Texture":
        words = _TEXTURES.get(what) or re.sub(r"(?<=.)([A-Z])", r" \1", what).lower()
        return f"chromatin texture: Haralick's {words}, {3 * mpp:g} µm {_DIRECTIONS[int(more[2])]}, on 256 grey levels"
    if what == "Zernike":
        return f"shape: Zernike moment {more[0]}, {more[1]} (no unit)"
    if kind == "AreaShape":
        return _SHAPES[what] + unit
    if what == "MassDisplacement":
        return f"offset of the brightness from the centre{unit}"
    statistic, _, edge = what.partition("Intensity")
    place = " on the edge" if edge else ""
    return f"{_BRIGHTNESS[statistic]} brightness{place} (0 is black, 1 white){unit.replace('in', 'over')}"


def describe_feature(feature: str, settings: Mapping[str, Any]) -> str:
    """Empty for a feature that is not from slides. `settings` are the extraction's."""
    family, _, rest = feature.partition("-")
    name, _, statistic = rest.partition("-")
    if family == "pNUC" and name in MEASUREMENTS:
        over = f"{_STATISTICS[statistic]} over {settings['pooling']['cell_type']} nuclei"
        return f"{describe_measurement(name, settings['target_mpp'])}; {over}"
    if family == "pMENV":
        return f"a pattern that {settings['encoder']['name']} sees in patches, averaged; it has no name or unit"
    if family == "pSCSD":
        return "a pattern that ResNet50 sees in the map of cell densities; it has no name or unit"
    for pattern, words in _SPATIAL if family == "pSPAT" else ():
        if found := re.fullmatch(pattern, name):
            return found.expand(words) + ("; standard deviation between tiles" if statistic else "")
    return ""
