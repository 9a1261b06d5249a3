"""Reads the outlines that ImageScope, HALO, ASAP and QuPath save."""

import gzip
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from pathomics.core.errors import PathomicsError
from pathomics.slides.tissue import polygons_of

MAX_BYTES = 200_000_000
_FARTHEST_PX = 1e8
_IMAGESCOPE_SHAPES = {"0": "polygon", "1": "rectangle", "2": "ellipse", "3": "arrow", "4": "ruler"}
_AREAS = {"polygon", "rectangle", "ellipse", "spline", "area"}
_ELLIPSE_VERTICES = 720
# A stroke whose ends are farther apart than this share of its length was hardly meant to close.
_WIDE_GAP = 0.25
_QUPATH_ANNOTATIONS = {"annotation", "PathAnnotationObject"}


@dataclass(frozen=True)
class Outline:
    """An area with every name by which it can be chosen. A negative one is cut out of its layer."""

    area: MultiPolygon
    names: tuple[str, ...]
    layer: int = 0
    negative: bool = False


@dataclass
class Annotations:
    """`passed_over` counts, by kind, what encloses no area. QuPath may count from the corner of the slide's bounds."""

    outlines: list[Outline] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    wide_gaps: int = 0
    mpp: float | None = None
    from_qupath: bool = False

    def add(self, geometry: shapely.Geometry, names: list[Any], layer: int = 0, *, negative: bool = False) -> None:
        if not (np.abs(shapely.get_coordinates(geometry)) < _FARTHEST_PX).all():
            raise ValueError("a coordinate is not a position on a slide")
        # Unlike the default repair, this keeps ground that a stroke has circled twice.
        repaired = geometry if geometry.is_valid else shapely.make_valid(geometry, method="structure")
        area = polygons_of(repaired)
        if area.is_empty:
            self.passed_over[geometry.geom_type if shapely.get_dimensions(geometry) < 2 else "empty outline"] += 1
        else:
            texts = (str(name).strip() for name in names if name)
            self.outlines.append(Outline(area, tuple(dict.fromkeys(filter(None, texts))), layer, negative))

    def add_drawn(
        self, shape: str, points: NDArray, names: list[Any], layer: int = 0, *, negative: bool = False
    ) -> None:
        if shape not in _AREAS:
            self.passed_over[shape] += 1
            return
        if len(points) == 2 and shape == "rectangle":
            points = np.array([points[0], (points[1, 0], points[0, 1]), points[1], (points[0, 0], points[1, 1])])
        elif len(points) == 2 and shape == "ellipse":
            angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
            points = points.mean(axis=0) + (points[1] - points[0]) / 2 * np.column_stack(
                [np.cos(angles), np.sin(angles)]
            )
        elif len(points) > 8:
            self.wide_gaps += (
                np.hypot(*(points[0] - points[-1])) > _WIDE_GAP * np.hypot(*np.diff(points, axis=0).T).sum()
            )
        self.add(shapely.Polygon(points if len(points) > 2 else None), names, layer, negative=negative)


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it declares a DOCTYPE, and XML entities are never expanded")


def _number(text: str) -> float:
    """ASAP and ImageScope write the decimal mark of the computer's language."""
    return float(text.replace(",", "."))


def _points(vertices: list[ElementTree.Element]) -> NDArray[np.float64]:
    return np.array([(_number(vertex.attrib["X"]), _number(vertex.attrib["Y"])) for vertex in vertices]).reshape(-1, 2)


def _attribute_names(element: ElementTree.Element) -> list[str | None]:
    """An attribute carries a class as its value or, when it has none, as its name."""
    texts = [item.get("Value") or item.get("Name") for item in element.iterfind("Attributes/Attribute")]
    return [text for text in texts if text != "Description" and not (text or "").isdecimal()]


def _read_layers(root: ElementTree.Element) -> Annotations:
    """ImageScope's XML, and HALO's dialect of it."""
    found = Annotations(mpp=_number(root.get("MicronsPerPixel") or "0") or None)
    for number, layer in enumerate(root.iterfind("Annotation")):
        for region in layer.iterfind("Regions/Region"):
            # Scripts that convert from QuPath put the shape in GeoShape and use Type for something else.
            kind = region.get("GeoShape") or region.get("Type", "0")
            shape = _IMAGESCOPE_SHAPES.get(kind, f"type {kind}" if kind.isdecimal() else kind.lower())
            found.add_drawn(
                "open line" if region.get("HasEndcaps") == "1" else shape,
                _points(region.findall("Vertices/*")),
                [layer.get("Name"), *_attribute_names(layer), region.get("Text"), *_attribute_names(region)],
                number,
                negative=region.get("NegativeROA", "0").lower() in ("1", "true"),
            )
    return found


def _read_asap(root: ElementTree.Element) -> Annotations:
    found = Annotations()
    for annotation in root.iterfind("Annotations/Annotation"):
        vertices = sorted(annotation.iterfind("Coordinates/Coordinate"), key=lambda vertex: int(vertex.get("Order", 0)))
        names = [annotation.get("PartOfGroup"), annotation.get("Name")]
        found.add_drawn(annotation.get("Type", "polygon").lower(), _points(vertices), names)
    return found


def _features(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for child in node:
            yield from _features(child)
    elif node["type"] == "FeatureCollection":
        yield from _features(node["features"])
    elif node["type"] == "Feature":
        yield node
        yield from _features((node.get("properties") or {}).get("childObjects", []))
    else:
        yield {"geometry": node}


def _read_geojson(document: Any) -> Annotations:
    found = Annotations(from_qupath=True)
    for feature in _features(document):
        properties, old_kind = feature.get("properties") or {}, str(feature.get("id"))
        kind = properties.get("objectType") or properties.get("object_type")
        kind = kind or (old_kind if old_kind.startswith(("Path", "TMA")) else "annotation")
        if kind not in _QUPATH_ANNOTATIONS or not feature.get("geometry"):
            found.passed_over[f"{kind} (not an annotation's outline)"] += 1
            continue
        label = properties.get("classification") or {}
        parts = label.get("names", []) if isinstance(label, dict) else []
        names = [
            label.get("name") if isinstance(label, dict) else label,
            ": ".join(parts),
            *parts,
            properties.get("name"),
        ]
        found.add(shapely.geometry.shape(feature["geometry"]), names)
    return found


def read_annotations(path: Path) -> Annotations:
    zipped = path.suffix.lower() == ".gz"
    try:
        with gzip.open(path) if zipped else path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES or len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise ValueError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
        if Path(path.stem if zipped else path.name).suffix.lower() in (".json", ".geojson"):
            return _read_geojson(json.loads(content))
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_NoDoctype()))
        if root.tag not in ("Annotations", "ASAP_Annotations"):
            raise ValueError(f"its root element is {root.tag}")
        return _read_layers(root) if root.tag == "Annotations" else _read_asap(root)
    except (
        *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, RecursionError),
        *(ElementTree.ParseError, shapely.errors.ShapelyError),
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise PathomicsError(
            f"The annotation file {path} cannot be read: {cause}. Export the regions alone again, as ImageScope, "
            "ASAP or HALO XML, or as QuPath GeoJSON."
        ) from error
