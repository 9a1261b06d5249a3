"""TRIDENT's, CLAM's and STAMP's patch features as input."""

import json
import os

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
import torch

from pathomics import PathomicsError, api
from pathomics.explain.tracing import trace_patient
from scripts.support.peers import FOLDERS, grid, write_features
from scripts.support.slides import write_slide

COHORT = pd.DataFrame({"patient": [f"p{number:02d}" for number in range(12)], "response": np.arange(12) % 2})
QUICK = {"learner": "lasso", "learner.n_selected": 1, "folds": 2, "repeats": 1, "compare": [], "threads": 1}
CORNERS = grid(16, 128)


def values_of(number, width=6):
    """A responder's sixth patch stands out in channel 2. All are exact in half precision."""
    values = np.random.default_rng(number).integers(-32, 32, (16, width)) / 128
    values[5, 2] += 8 * (number % 2)
    return values


def write_all(tool, root):
    return [write_features(tool, root, name, values_of(n), CORNERS, 128) for n, name in enumerate(COHORT["patient"])]


@pytest.mark.parametrize("tool", FOLDERS)
def test_they_become_pmenv_and_are_traced_to_their_patch(tool, tmp_path, tissue, no_figures):
    write_all(tool, tmp_path / "theirs")
    write_slide(tmp_path / "slides/p01.svs", tissue[:768, :768])
    means = api.patient_features(tmp_path / "theirs")
    assert list(means) == [f"pMENV-{index}" for index in range(6)]
    np.testing.assert_allclose(means, [values_of(number).mean(axis=0) for number in range(12)])
    inputs = {"features": tmp_path / "theirs", "slides": tmp_path / "slides"}
    study = api.train(COHORT, **inputs, **QUICK, out=tmp_path / "study")
    assert study.tables["importance"]["feature"].tolist() == ["pMENV-2"]
    assert f"that {tool.upper()} had chosen" in study.report.methods[0]
    result = api.predict(tmp_path / "study", **inputs, cohort=COHORT[1:3], out=tmp_path / "new")
    assert result.trained_on == {"p01", "p02"}
    tiles = json.loads((tmp_path / "new/patients/p01.geojson").read_text())["features"]
    shares = [tile["properties"]["measurements"]["SHAP"] for tile in tiles]
    assert sum(shares) == pytest.approx(result.shap["pMENV-2"]["p01"])
    assert shapely.geometry.shape(tiles[np.argmax(shares)]["geometry"]).bounds == (*CORNERS[5], *CORNERS[5] + 128)
    with result.pages.slides.opened(result.pages.cohort.patients[0]) as files:
        picture, cell_px = trace_patient(result.model, files, result.explanation.of("p01"))[0].as_picture()
    assert np.abs(np.argwhere(picture == picture.max())[0, ::-1] * cell_px - CORNERS[5]).max() <= 16
    assert "no close-ups" not in (tmp_path / "new/patients/p01.html").read_text()
    assert "no close-ups" in (tmp_path / "new/patients/p02.html").read_text()
    # Without the slide, STAMP's microns cannot be turned into its pixels.
    assert (tmp_path / "new/patients/p02.geojson").exists() == (tool != "stamp")
    with pytest.raises(PathomicsError, match=f"patch features of {tool.upper()}"):
        api.predict(study, slide=tmp_path / "slides")


@pytest.mark.parametrize(
    ("tool", "odd", "message"),
    [
        ("trident", {"encoder": "conch_v15"}, "encoder uni_v1 against conch_v15"),
        ("stamp", {"encoder": "conch_v15"}, "encoder uni_v1 against conch_v15"),
        ("trident", {"values": values_of(0, 7)}, "width 7 against 6"),
        ("trident", {"side": 256}, "64 µm against 32"),
        ("stamp", {"side": 256}, "64 µm against 32"),
        ("clam", {"corners": grid(16, 256)}, "256 level-0 px against 128"),
        ("clam", {"values": np.abs(values_of(0))}, "negative values"),
        ("clam", {"values": values_of(0) * np.nan}, "not comparable|not all numbers"),
        ("trident", {"values": values_of(0) * np.nan}, "not all numbers"),
        ("clam", {"corners": CORNERS[1:]}, "16 patches but 15 places"),
        ("stamp", {"values": values_of(0)[0]}, "for each patch"),
    ],
)
def test_an_odd_one_among_them_is_refused(tool, odd, message, tmp_path):
    write_all(tool, tmp_path)
    write_features(tool, tmp_path, "z", **{"values": values_of(20), "corners": CORNERS, "side": 128} | odd)
    with pytest.raises(PathomicsError, match=message):
        api.patient_features(tmp_path)


def test_clams_patches_are_compared_in_microns_where_the_pixel_sizes_are_known(tmp_path):
    for number, side in enumerate((128, 128, 256)):
        write_features("clam", tmp_path, f"p{number}", values_of(number), grid(16, side))
    slides = pd.DataFrame({"patient": ["p0", "p1", "p2"], "slide_id": ["p0", "p1", "p2"], "mpp": [0.5, 0.46, 0.25]})
    assert len(api.patient_features(tmp_path, slides)) == 3
    with pytest.raises(PathomicsError, match="32 µm against 64"):
        api.patient_features(tmp_path, slides.assign(mpp=[0.5, 0.25, 0.25]))


def test_one_of_several_encoders_must_be_chosen_and_damage_is_named(tmp_path):
    first, *_ = write_all("trident", tmp_path)
    with pytest.raises(PathomicsError, match="no embeddings of conch_v15, but of uni_v1"):
        api.train(COHORT, features=tmp_path, encoder="conch_v15", **QUICK)
    write_features("trident", tmp_path, "p00", values_of(0), CORNERS, 128, "conch_v15")
    with pytest.raises(PathomicsError, match="several sets"):
        api.train(COHORT, features=tmp_path, **QUICK)
    assert (
        len(api.predict(api.train(COHORT, features=tmp_path, encoder="uni_v1", **QUICK), features=tmp_path).shap) == 12
    )
    first.write_bytes(first.read_bytes()[:3000])
    with pytest.raises(PathomicsError, match=r"p00\.h5 is damaged"):
        api.patient_features(first.parent)


def test_clams_tensors_are_read_and_no_pickle_is_run(tmp_path, no_figures):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (folder := tmp_path / "clam/pt_files").mkdir(parents=True)
    for number, name in enumerate(COHORT["patient"]):
        torch.save(torch.tensor(values_of(number), dtype=torch.float32), folder / f"{name}.pt")
    study = api.train(COHORT, features=folder.parent, **QUICK)
    assert any("size in µm is not known" in text for text in study.report.cautions)
    api.predict(study, features=folder / "p01.pt", out=tmp_path / "new")
    assert "no coordinates" in (tmp_path / "new/patients/p01.html").read_text()
    torch.save(Trap(), folder / "p00.pt")
    with pytest.raises(PathomicsError, match=r"p00\.pt"):
        api.patient_features(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("tool", FOLDERS)
def test_our_own_exports_come_back(demo, tool, tmp_path):
    api.export(demo / "features", tmp_path, format=tool)
    ours = api.patient_features(demo / "features", families=["pMENV"])
    np.testing.assert_allclose(api.patient_features(tmp_path), ours, rtol=1e-3, atol=1e-6)


def test_they_are_joined_with_our_nuclei_and_nothing_is_encoded_again(demo, tmp_path, no_figures):
    cohort, theirs = pd.read_csv(demo / "cohort.csv"), tmp_path / "theirs"
    for number, (slide, response) in enumerate(cohort[["slide", "response"]].to_numpy()):
        name = os.path.basename(slide).removesuffix(".png")  # noqa: PTH119
        write_features("trident", theirs, name, values_of(2 * number + int(response in (1, "responder"))), CORNERS, 128)
    inputs = {"features": demo / "features", "embeddings": theirs, "families": ["pNUC", "pMENV"]}
    values = api.patient_features(**inputs)
    assert values.shape == (16, 525 + 6)
    study = api.train(demo / "cohort.csv", **inputs, **QUICK | {"learner.n_selected": None})
    new = {"slide": demo / "new/synthetic-responder.png", "mpp": 0.25, "out": tmp_path / "new"}
    with pytest.raises(PathomicsError, match="as embeddings="):
        api.predict(study, **new)
    path = write_features("trident", tmp_path / "more", "synthetic-responder", values_of(99), CORNERS, 128)
    result = api.predict(study, **new, embeddings=tmp_path / "more")
    assert result.tables["feature_values"]["pMENV-2"].item() == pytest.approx(values_of(99)[:, 2].mean())
    tiles = json.loads((tmp_path / "new/patients/synthetic-responder.geojson").read_text())["features"]
    assert sum(tile["properties"]["measurements"]["SHAP"] for tile in tiles) == pytest.approx(
        result.shap.iloc[0, 2:].sum()
    )
    with h5py.File(tmp_path / "new/features/synthetic-responder.h5") as file:
        assert "embeddings" not in file
    with h5py.File(path, "r+") as file:
        file["coords"].attrs.update(level0_width=9000, level0_height=9000)
    with pytest.raises(PathomicsError, match="slide of another size"):
        api.predict(study, **new, embeddings=tmp_path / "more")
