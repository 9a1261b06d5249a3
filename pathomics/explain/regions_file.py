"""Shares of SHAP values as GeoJSON tiles, for QuPath's measurement maps."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pathomics.core.files import write_text
from pathomics.explain.tracing import SlideShares

_RING = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
_RAISES, _LOWERS = (
    {"name": "raises the score", "color": [213, 94, 0]},
    {"name": "lowers the score", "color": [0, 114, 178]},
)


def write_regions(path: Path, traced: SlideShares, origin: NDArray) -> None:
    names, lines = ["SHAP", *traced.shares.columns], []
    rings = (traced.corners[:, None] + _RING * traced.side_px - origin).round(2)
    for ring, row in zip(rings.tolist(), np.column_stack([traced.totals, traced.shares]).tolist(), strict=True):
        properties = {
            "objectType": "tile",
            "classification": _RAISES if row[0] > 0 else _LOWERS,
            "measurements": dict(zip(names, row, strict=True)),
        }
        feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": properties}
        lines.append(json.dumps(feature, separators=(",", ":")))
    write_text(path, '{"type": "FeatureCollection", "features": [\n' + ",\n".join(lines) + "\n]}\n")
