"""A slide file's contents in other tools' formats."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import shapely
from numpy.typing import NDArray

from pathomics.core.extras import optional
from pathomics.core.files import fingerprint
from pathomics.core.settings import PATCH_PX
from pathomics.nuclei.peer_files import tiatoolbox_storage
from pathomics.nuclei.types import OTHER_COLOUR, TYPE_COLOURS
from pathomics.slides import geojson
from pathomics.store.checked_file import CheckedFile
from pathomics.store.reader import SlideFile

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_READ = 16_384
_FACTS = ["x", "y", "type", "confidence"]


def _tables(slide: SlideFile, measurements: Sequence[str]) -> Iterator["pd.DataFrame"]:
    """Nuclei a few thousand at a time, indexed by their rows. A slide without any gives one empty table."""
    for start in range(0, max(len(slide.part("nuclei/type")), 1), _ROWS_A_READ):
        table = slide.nuclei_between(start, start + _ROWS_A_READ)[[*_FACTS, *measurements]]
        yield table.set_axis(table.index + start)


def _polygons(contours: list[NDArray]) -> NDArray:
    """Valid ones. Where a nucleus is one pixel wide its border doubles back, and is widened a little."""
    sizes = np.array(list(map(len, contours)), int)
    points, ends = np.concatenate([np.empty((0, 2)), *contours]).round(2), np.cumsum(sizes)
    closed, owners = np.insert(points, ends, points[ends - sizes], axis=0), np.arange(len(sizes)).repeat(sizes + 1)
    (outlines, lines), has_area = np.full((2, len(sizes)), None), sizes[owners] > 2
    shapely.linearrings(closed[has_area], indices=owners[has_area], out=outlines)
    thin = ~shapely.is_valid(outlines := shapely.polygons(outlines)) | (sizes < 3)
    shapely.linestrings(closed[thin[owners]], indices=owners[thin[owners]], out=lines)
    outlines[thin] = shapely.polygons(shapely.get_exterior_ring(shapely.buffer(lines[thin], 0.25, quad_segs=1)))
    return outlines


def _values_as_json(table: "pd.DataFrame") -> Iterator[str]:
    """Each row's defined values. One format for a whole row is several times faster than an encoder."""
    values, entries = table.to_numpy(), np.array([f'"{name}":%.7g' for name in table])
    whole = ",".join(entries)
    for row, defined in zip(values, np.isfinite(values), strict=True):
        yield "{" + (whole if defined.all() else ",".join(entries[defined])) % tuple(row[defined].tolist()) + "}"


def _outlined(
    slide: SlideFile, measurements: Sequence[str], shift: Any
) -> Iterator[tuple[NDArray, list, Iterator[str]]]:
    """Some nuclei at a time: their polygons, types and values."""
    for table in _tables(slide, measurements):
        if len(table):
            polygons = _polygons([contour + shift for contour in slide.contours(table.index.to_numpy())])
            yield polygons, table["type"].tolist(), _values_as_json(table[["confidence", *measurements]])


def write_parquet(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(table, preserve_index=False) for table in _tables(slide, measurements))
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema, use_dictionary=["type"]) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_anndata(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    """There is no `uns["spatial"]`, which would make squidpy take the nuclei for Visium's grid of spots."""
    import pandas as pd

    anndata, centroids = optional("anndata", "anndata"), slide.centroids
    values, name = np.empty((len(centroids), len(measurements)), np.float32), slide.path.stem
    for place, measurement in enumerate(measurements):
        values[:, place] = slide.measurement(measurement)
    kinds = pd.Categorical.from_codes(slide.types, pd.Index(slide.type_names, object)).remove_unused_categories()
    facts = {"type": kinds, "confidence": slide.part("nuclei/confidence")[:]}
    facts["slide"] = pd.Categorical.from_codes(np.zeros(len(kinds), np.int8), pd.Index([name], object))
    colours = [bytes(TYPE_COLOURS.get(kind, OTHER_COLOUR)).hex() for kind in kinds.categories]
    table = anndata.AnnData(
        values,
        pd.DataFrame(facts, pd.Index([f"{name}-{row}" for row in range(len(kinds))], object)),
        pd.DataFrame(index=pd.Index(measurements, object)),
        {
            "type_colors": [f"#{code}" for code in colours],
            "mpp": slide.mpp,
            "measured_mpp": slide.settings["target_mpp"],
        },
        obsm={"spatial": centroids, "spatial_um": centroids * slide.mpp_xy},
    )
    with CheckedFile(path, "w+") as disk, h5py.File(disk, "w") as file:
        anndata.io.write_elem(file, "/", table)
    disk.check()


def write_geojson(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    """Detections for QuPath."""
    from rapidjson import RawJSON

    features = (
        geojson.feature(
            RawJSON(outline), "detection", kind, TYPE_COLOURS.get(kind, OTHER_COLOUR), measurements=RawJSON(values)
        )
        for polygons, *facts in _outlined(slide, measurements, -slide.qupath_origin.astype(float))
        for outline, kind, values in zip(shapely.to_geojson(polygons), *facts, strict=True)
    )
    with path.open("w", encoding="utf-8") as file:
        file.writelines(geojson.collection(features))


def write_store(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    """In TIAToolbox's coordinates, where a pixel's centre is a whole number."""
    storage = tiatoolbox_storage()
    store = storage.SQLiteStore(path)
    store.append_many(
        storage.Annotation(outline, {"type": kind, **json.loads(values, parse_int=float)})
        for part in _outlined(slide, measurements, np.full(2, -0.5))
        for outline, kind, values in zip(*part, strict=True)
    )
    store.close()


def write_stamp(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    """STAMP's features: half precision, with corners in microns."""
    sizes = slide.file.attrs["mpp_xy"]
    with CheckedFile(path, "w+") as disk, h5py.File(disk, "w") as file:
        file["feats"], file["coords"] = slide.embeddings.astype(np.float16), slide.coords * sizes
        file.attrs.update(
            stamp_version="2.0.0",
            extractor=f"pathomics-{slide.encoder}",
            unit="um",
            tile_size_um=PATCH_PX * 10 / slide.file["coords"].attrs["target_magnification"],
            tile_size_px=PATCH_PX,
            code_hash=fingerprint({name: stage.settings for name, stage in slide.stages.items()})[:8],
            feat_type="tile",
        )
    disk.check()


def _write_patches(slide: SlideFile, path: Path, attributes: dict[str, Any], *, features: bool = True) -> None:
    with CheckedFile(path, "w+") as disk, h5py.File(disk, "w") as file:
        file.create_dataset("coords", data=slide.coords).attrs.update(attributes)
        if features:
            slide.file.copy(slide.patch_embeddings, file, "features")
    disk.check()


def write_trident(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    """TRIDENT counts `patch_size` at the target magnification."""
    stored = {name: value for name, value in slide.patches().attrs.items() if name != "patch_level"}
    _write_patches(slide, path, stored | {"patch_size": PATCH_PX})


def write_clam_patches(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    _write_patches(slide, path, slide.clam_attributes(slide.patches().attrs["patch_size_level0"]), features=False)


def write_clam_features(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    _write_patches(slide, path, {})


def write_clam_tensor(slide: SlideFile, path: Path, measurements: Sequence[str]) -> None:
    import torch

    with path.open("wb") as file:
        torch.save(torch.from_numpy(slide.embeddings), file)


#: By format: each of a slide's files, with {} for its id, and what writes it.
WRITERS: dict[str, dict[str, Callable[[SlideFile, Path, Sequence[str]], None]]] = {
    "parquet": {"{}.parquet": write_parquet},
    "anndata": {"{}.h5ad": write_anndata},
    "geojson": {"{}.geojson": write_geojson},
    "tiatoolbox": {"{}.db": write_store},
    "stamp": {"{}.h5": write_stamp},
    "trident": {"{}.h5": write_trident},
    "clam": {
        "patches/{}.h5": write_clam_patches,
        "h5_files/{}.h5": write_clam_features,
        "pt_files/{}.pt": write_clam_tensor,
    },
}
