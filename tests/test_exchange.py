"""Files for other tools, nuclei from them, and doctor."""

import json
import shutil

import anndata
import cv2
import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from PIL import Image

from pathomics import PathomicsError, api, load_features, measure_nuclei
from pathomics.nuclei.measurements.names import MEASUREMENTS
from pathomics.nuclei.settings import NucleiSettings
from pathomics.slides.annotations import read_annotations
from pathomics.slides.box import Box
from pathomics.slides.formats import open_source
from pathomics.study.exporting import export_slides
from scripts.support.slides import write_slide
from tests.support import discs, extract, lattice, mapped_slide, run, table


def test_the_patient_matrix(demo, tmp_path):
    run("export", f"features={demo}/features", f"cohort={demo}/cohort.csv", "format=csv", f"out={tmp_path}")
    matrix = table(tmp_path / "features.csv").set_index("patient")
    with load_features(demo / "features/synthetic-03.h5") as slide:
        pd.testing.assert_series_equal(matrix.loc["synthetic-03"], slide.summary, check_names=False)
    assert len(matrix) == 16


def test_nuclei_as_anndata(demo, tmp_path):
    api.export(source := demo / "features/synthetic-03.h5", tmp_path, format="anndata", measurements=["AreaShape_*"])
    cells = anndata.read_h5ad(tmp_path / "synthetic-03.h5ad")
    with load_features(source) as slide:
        nuclei = slide.nuclei
    pd.testing.assert_frame_equal(cells.to_df().reset_index(drop=True), nuclei.filter(like="AreaShape_"))
    assert cells.obs["type"].tolist() == nuclei["type"].tolist()
    assert len(cells.uns["type_colors"]) == len(cells.obs["type"].cat.categories) == nuclei["type"].nunique()
    np.testing.assert_array_equal(cells.obsm["spatial"], nuclei[["x", "y"]])
    np.testing.assert_allclose(cells.obsm["spatial_um"], nuclei[["x", "y"]] / 4)


def test_nuclei_as_parquet_and_geojson_and_features_for_stamp(demo, tmp_path):
    source = demo / "features/synthetic-03.h5"
    for kind in ("parquet", "geojson", "stamp"):
        run("export", f"features={source}", f"format={kind}", f"out={tmp_path}")
    with load_features(source) as slide, h5py.File(tmp_path / "synthetic-03.h5") as stamp:
        nuclei = slide.nuclei
        assert (stamp["feats"].dtype, stamp.attrs["unit"]) == (np.float16, "um")
        assert stamp.attrs["tile_size_um"] == pytest.approx(64)
        np.testing.assert_allclose(stamp["coords"], slide.coords * 0.25)
        np.testing.assert_allclose(stamp["feats"], slide.embeddings, rtol=1e-3, atol=1e-4)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "synthetic-03.parquet"), nuclei)
    features = json.loads((tmp_path / "synthetic-03.geojson").read_text(), parse_constant=pytest.fail)["features"]
    outlines = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert shapely.is_valid(outlines).all()
    np.testing.assert_allclose(shapely.get_coordinates(shapely.centroid(outlines)), nuclei[["x", "y"]], atol=1.5)
    assert [feature["properties"]["classification"]["name"] for feature in features] == nuclei["type"].tolist()
    assert features[5]["properties"]["measurements"]["AreaShape_Area"] == nuclei["AreaShape_Area"][5]


def test_export_never_writes_over_slide_files_or_rois(demo, tmp_path):
    shutil.copy(demo / "features/synthetic-03.h5", tmp_path)
    (tmp_path / "synthetic-03.geojson").write_text("a ROI")
    with pytest.raises(PathomicsError, match="is an input"):
        export_slides(tmp_path, "stamp", ["*"], tmp_path, overwrite=True)
    with pytest.raises(PathomicsError, match="already exists"):
        export_slides(tmp_path, "geojson", ["*"], tmp_path, overwrite=False)


@pytest.mark.parametrize(("mpp", "side"), [(0.25, 256), (0.5, 128)])
def test_clam_and_trident_each_get_the_patch_size_in_their_own_unit(tmp_path, mpp, side):
    with extract(mapped_slide(tmp_path / "a.svs", mpp=mpp), tmp_path, families=["pMENV"]) as slide:
        embeddings, coords = slide.embeddings, slide.coords
    for kind in ("clam", "trident"):
        export_slides(tmp_path, kind, [], tmp_path / kind, overwrite=False)
    for name in ("a.h5", "trident/a.h5", "clam/patches/a.h5", "clam/h5_files/a.h5"):
        with h5py.File(tmp_path / name) as file:
            facts = dict(file["coords"].attrs)
            np.testing.assert_array_equal(file["coords"], coords)
            if "patches" not in name:
                np.testing.assert_array_equal(file["features"], embeddings)
        if "clam" not in name:
            assert facts["patch_size"] * facts["level0_magnification"] / facts["target_magnification"] == side
        if "patch_level" in facts or "patches" in name:
            assert (facts["patch_level"], facts["patch_size"]) == (0, side)
    np.testing.assert_array_equal(torch.load(tmp_path / "clam/pt_files/a.pt"), embeddings)


def imported(slide, out, files, **more):
    return extract(slide, out, families=["pNUC"], nuclei=NucleiSettings("imported", files=str(files), **more), mpp=0.25)


@pytest.fixture
def outlined(tissue, tmp_path):
    """A slide of two blocks, discs on it, and their contours."""
    rgb = np.tile(tissue[:300], (1, 2, 1))
    labels = discs(rgb.shape[:2], lattice(rgb.shape[:2], 50))
    contours = [
        cv2.findContours((labels == n).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0][
            :, 0
        ].tolist()
        for n in range(1, labels.max() + 1)
    ]
    return write_slide(tmp_path / "a.svs", rgb), measure_nuclei(rgb, labels), contours


@pytest.mark.parametrize("tool", ["hover_net", "cellvit", "cellvit geojson"])
def test_imported_nuclei_are_measured_on_the_slides_pixels(outlined, tmp_path, tool):
    slide, expected, contours = outlined
    cells = [{"contour": contour, "type": 5 if n % 4 else 1, "type_prob": 0.5} for n, contour in enumerate(contours)]
    names = {1: "Neoplastic", 5: "Epithelial"}
    documents = {
        "hover_net": {"mag": 20, "nuc": dict(enumerate(cells))},
        "cellvit": {"type_map": names, "cells": cells},
        "cellvit geojson": [
            {
                "geometry": {
                    "type": "MultiPolygon",
                    "coordinates": [[c["contour"]] for c in cells if c["type"] == kind],
                },
                "properties": {"classification": {"name": name}},
            }
            for kind, name in names.items()
        ],
    }
    (tmp_path / "a.json").write_text(json.dumps(documents[tool]))
    with imported(slide, tmp_path / "out", tmp_path, types="pannuke" if tool == "hover_net" else None) as file:
        nuclei = file.nuclei.sort_values(["y", "x"])
    np.testing.assert_allclose(nuclei[list(MEASUREMENTS)], expected, rtol=1e-6, atol=1e-7)
    assert nuclei["type"].tolist() == ["epithelium" if n % 4 else "tumour" for n in range(len(cells))]


def test_cellvits_folder_on_a_slide_with_bounds(outlined, tmp_path, monkeypatch):
    def with_bounds(path):
        source = open_source(path)
        source.bounds = Box(1000, 0, 1000, 300)
        return source

    monkeypatch.setattr("pathomics.slides.reader.open_source", with_bounds)
    slide, expected, contours = outlined
    inside = [np.min(contour, axis=0)[0] > 1000 for contour in contours]
    cells = [{"contour": (np.array(contours[n]) - (1000, 0)).tolist(), "type": 1} for n in np.flatnonzero(inside)]
    (tmp_path / "a").mkdir()
    (tmp_path / "a/cells.json").write_text(json.dumps({"type_map": {1: "Neoplastic"}, "cells": cells}))
    (tmp_path / "a/cells.geojson").write_text("[]")
    with imported(slide, tmp_path / "out", tmp_path) as file:
        nuclei = file.nuclei.sort_values(["y", "x"])
    np.testing.assert_allclose(nuclei[list(MEASUREMENTS)], expected[inside], rtol=1e-6, atol=1e-7)


def test_drawn_nuclei_and_a_map_of_their_names(data, tmp_path):
    slide, outlines = data / "slides/A9K0_1.svs", read_annotations(data / "slides/A9K0_1.xml").outlines
    arguments = [f"slide={slide}", "nuclei=imported", f"nuclei.files={slide.parent}", "families=[pNUC]", "out=out"]
    assert "nuclei.type_map=" in run("extract", *arguments, cwd=tmp_path, fails=True).stderr
    run("extract", *arguments, "nuclei.types=monusac", "nuclei.type_map=[macrophage=stroma]", cwd=tmp_path)
    with load_features(tmp_path / "out/A9K0_1.h5") as file:
        for ours, theirs in (("tumour", "Epithelial"), ("stroma", "Macrophage")):
            drawn = [outline.area.area * (file.mpp / 0.25) ** 2 for outline in outlines if outline.kind == theirs]
            areas = file.nuclei["AreaShape_Area"][file.nuclei["type"] == ours]
            assert (len(areas), areas.sum()) == (len(drawn), pytest.approx(sum(drawn), rel=0.03))


def test_hover_nets_coordinates_are_scaled_by_objective_power(tmp_path):
    slide = mapped_slide(tmp_path / "a.svs", mpp=0.5)
    cell = {"contour": [[400, 600], [419, 600], [419, 619], [400, 619]], "type": 1}
    (tmp_path / "a.json").write_text(json.dumps({"mag": 40, "nuc": {"1": cell}}))
    with extract(
        slide, tmp_path, families=["pNUC"], nuclei=NucleiSettings("imported", files=str(tmp_path), types="pannuke")
    ) as file:
        assert file.nuclei.loc[0, ["x", "y", "AreaShape_Area"]].tolist() == [205, 305, 400]


def test_real_files_of_other_tools(data, tmp_path):
    folder = data / "nuclei_files"
    slide = write_slide(tmp_path / "a.svs", np.array(Image.open(folder / "demo_HNE.png")))
    theirs = json.loads((folder / "demo_HNE.json").read_text())["nuc"].values()
    with imported(slide, tmp_path / "1", folder / "demo_HNE.json", types="pannuke") as file:
        np.testing.assert_allclose(file.nuclei[["x", "y"]] - 0.5, [cell["centroid"] for cell in theirs], atol=0.5)
    with imported(slide, tmp_path / "2", folder / "empty_result.json") as file:
        assert file.summary.isna().all()
    for name, more, message in (
        ("demo_HNE.json", {}, "nuclei.types="),
        ("demo_HNE.json", {"types": "pannuke", "mpp": 1}, "Check the pairing"),
        ("JP2K-33003-2_cell_detection.geojson", {}, "measurements need outlines"),
    ):
        with pytest.raises(PathomicsError, match=message):
            imported(slide, tmp_path / "3", folder / name, **more)


def test_doctor_reports_and_checks_weights_on_a_slide(tissue, tmp_path):
    slide = write_slide(tmp_path / "slides/a.svs", tissue[:400, :400])
    report = run(
        "doctor", f"slide={slide}", "nuclei=lite", "nuclei.window_px=256", "precision=float16", cwd=tmp_path
    ).stdout
    verdicts = {line[:20].strip(): line[20:29].strip() for line in report.splitlines()}
    assert verdicts.keys() >= {"GPU", "HoVer-Net", "ResNet50"}
    assert [verdicts[topic] for topic in ("OpenSlide", "kernel cache", "nuclei", "lower precision")] == ["ok"] * 4
    assert [path.name for path in tmp_path.iterdir()] == ["slides"]
