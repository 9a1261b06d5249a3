"""Writes a region for QuPath and for ImageScope."""

import json
from xml.etree import ElementTree

import numpy as np
import shapely
from shapely import MultiPolygon

_CLASS = "Tissue"
_GREEN = "65280"


def as_geojson(region: MultiPolygon, origin: tuple[int, int]) -> str:
    """An annotation for each piece, so that one can be deleted alone. `origin` is where QuPath puts (0, 0)."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(piece),
            "properties": {"objectType": "annotation", "classification": {"name": _CLASS, "color": [0, 170, 60]}},
        }
        for piece in shapely.transform(region, lambda points: points - np.array(origin)).geoms
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def as_imagescope(region: MultiPolygon, mpp: float) -> str:
    """One layer of pen strokes, with holes as negative ones."""
    root = ElementTree.Element("Annotations", MicronsPerPixel=f"{mpp:.6f}")
    layer = ElementTree.SubElement(root, "Annotation", Id="1", Name=_CLASS, Type="4", LineColor=_GREEN, Visible="1")
    ElementTree.SubElement(layer, "Attributes")
    regions = ElementTree.SubElement(layer, "Regions")
    for piece in region.geoms:
        for hole, ring in enumerate(shapely.get_rings(piece)):
            number, negative = str(len(regions) + 1), str(min(hole, 1))
            stroke = ElementTree.SubElement(
                regions, "Region", Id=number, DisplayId=number, Type="0", Text="", NegativeROA=negative, Analyze="1"
            )
            vertices = ElementTree.SubElement(stroke, "Vertices")
            for x, y in ring.coords:
                ElementTree.SubElement(vertices, "Vertex", X=repr(x), Y=repr(y), Z="0")
    return ElementTree.tostring(root, "unicode")
