"""Writes GeoJSON for QuPath."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any


def feature(geometry: Any, kind: str, name: str, colour: Sequence[int], /, **properties: Any) -> dict[str, Any]:
    """`kind` is QuPath's type of object, and `name` its class."""
    described = {"objectType": kind, "classification": {"name": name, "color": colour}}
    return {"type": "Feature", "geometry": geometry, "properties": described | properties}


def polygon(ring: list[list[float]]) -> dict[str, Any]:
    return {"type": "Polygon", "coordinates": [ring]}


def collection(features: Iterable[dict[str, Any]]) -> Iterator[str]:
    """The text, a feature at a time. Parts may be JSON already, as rapidjson's `RawJSON`."""
    import rapidjson

    yield '{"type": "FeatureCollection", "features": ['
    for number, one in enumerate(features):
        yield (",\n" if number else "\n") + rapidjson.dumps(one)
    yield "\n]}\n"
