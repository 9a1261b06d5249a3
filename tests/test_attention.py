"""`learner=attention`, on bags whose means say nothing."""

import json
import tracemalloc
import urllib.request

import numpy as np
import pandas as pd
import pytest
import shapely

from pathomics import PathomicsError, api, load_model
from pathomics.cohort import bags
from pathomics.cohort.patients import patients_of
from pathomics.cohort.slide_features import FeatureFolder
from pathomics.tables.slide_rows import Columns
from scripts.support.peers import grid, write_features

COUNT, PATCHES = 60, 49
QUICK = {"learner": "attention", "folds": 2, "repeats": 1, "threads": 1}
TASKS = {
    "binary": {"label": "response"},
    "multiclass": {"label": "kind"},
    "regression": {"label": "amount"},
    "survival": {"endpoints": {"OS": ["months", "died"]}},
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The first three patches tell the kind, of which the last responds, has the most and dies first."""
    folder, rng, kinds = tmp_path_factory.mktemp("bags"), np.random.default_rng(0), np.arange(COUNT) % 3
    for number, kind in enumerate(kinds):
        values = rng.standard_normal((PATCHES, 12))
        values[:3, 4 * kind : 4 * kind + 4] += 8
        write_features("trident", folder, f"p{number:02d}", values - values.mean(axis=0), grid(PATCHES))
    patients = pd.DataFrame(
        {"patient": [f"p{number:02d}" for number in range(COUNT)], "kind": np.array([*"abc"])[kinds]}
    )
    patients = patients.assign(response=1 * (kinds == 2), amount=100 * kinds + rng.normal(0, 20, COUNT), died=1)
    return folder, patients.assign(
        months=30 - 11 * kinds + rng.uniform(0, 5, COUNT), cohort=["train"] * 54 + ["new"] * 6
    )


@pytest.mark.parametrize("task", TASKS)
def test_it_is_validated_saved_and_traced_to_the_telling_patches(cohort, task, tmp_path, no_figures):
    folder, patients = cohort
    study = api.train(patients, features=folder, task=task, **TASKS[task], **QUICK, out=tmp_path / "study")
    target, found = study.model.target, study.metrics.query("cohort == 'train'").set_index(["model", "metric"])
    assert found["value"]["attention", target.metric] > (0.7 if task == "survival" else 0.85)
    assert task == "survival" or found["low"]["ridge", target.metric] < target.chance + 0.1
    result = api.predict(tmp_path / "study", features=folder, cohort=patients[["patient"]][53:], out=tmp_path / "new")
    columns = study.predictions.columns.intersection(result.predictions.columns).drop("cohort")
    pd.testing.assert_frame_equal(result.predictions[columns][1:], study.predictions[columns][54:])
    assert result.trained_on == {"p53"}
    tiles = json.loads((tmp_path / "new/patients/p59.geojson").read_text())["features"]
    shares, part = (
        np.array([tile["properties"]["measurements"]["SHAP"] for tile in tiles]),
        result.explanation.of("p59"),
    )
    assert len(shares) == PATCHES
    assert shares.sum() + part.base_value == pytest.approx(result.predictions[target.score_columns[part.place]]["p59"])
    # With two outcomes, it is enough to look for the patches of either.
    tiles += json.loads((tmp_path / "new/patients/p57.geojson").read_text())["features"]
    strongest = max(tiles, key=lambda tile: abs(tile["properties"]["measurements"]["SHAP"]))
    assert shapely.geometry.shape(strongest["geometry"]).bounds[:2] in map(tuple, grid(PATCHES)[:3])
    if task == "multiclass":
        with api.view(folder, tmp_path / "corrections", model=tmp_path / "study", port=0, browser=False) as viewer:
            root = viewer.url.partition("?")[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
            opener.open(viewer.url).close()
            for path in ("slides", "slides/p59", "slides/p59/corrections", "thumbnails/p59", "slides/p59/shap/-3/0/0"):
                opener.open(f"{root}api/{path}").close()
            with opener.open(f"{root}api/slides/p59/hotspots") as answer:
                assert json.load(answer)["hotspots"][0]["share"] == pytest.approx(shares.max())
        with pytest.raises(PathomicsError, match="reads patches"):
            load_model(tmp_path / "study").predict(api.patient_features(folder))


def test_no_held_out_label_or_patch_informs_a_prediction_and_the_comparison_is_the_same_network(cohort, tmp_path):
    folder, patients = cohort
    patients = patients.assign(response=np.random.default_rng(1).permutation(COUNT) % 2)[:36].drop(columns="cohort")
    folds = patients[["patient"]].assign(fold=np.arange(36) % 2)
    study = api.train(patients, features=folder, fold_table=folds, **QUICK)
    auc = study.metrics.query("cohort == 'train' and model == 'attention' and metric == 'auc'").iloc[0]
    assert auc["low"] < 0.5 < auc["high"]
    flipped = patients.assign(response=patients["response"] ^ (folds["fold"] == 0))
    again = api.train(flipped, features=folder, fold_table=folds, **QUICK | {"threads": 2})
    pd.testing.assert_frame_equal(*(one.predictions[::2].drop(columns="response") for one in (study, again)))
    other = api.train(patients, features=folder, fold_table=folds, **QUICK | {"learner": "lasso", "attention": True})
    assert other.metrics.query("model == 'attention' and metric == 'auc'")["value"].item() == auc["value"]


def test_samples_are_of_the_patients_own_patches_and_are_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(bags, "SAMPLED_PATCHES", 300)
    monkeypatch.setattr(bags, "_PATCHES_A_READ", 128)
    for number in range(30):
        write_features(
            "clam", tmp_path, f"p{number}", np.arange(400.0)[:, None] + np.full(256, 1000 * number), grid(400)
        )
    cohort = patients_of(None, Columns(), list((folder := FeatureFolder.at(tmp_path)).files))
    _, slides = folder.read(cohort, folder.provenance_of(cohort, None, 0), "")
    tracemalloc.start()
    with bags.Bags.of(slides, cohort.patients).sampled(cohort.names, 0) as sampled:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 6 * 300 * 256 * 4
        drawn = sampled.draw("p7", 300, 0.9)[:, 0]
        assert len(set(drawn) & set(range(7000, 7400))) == 300
        assert set(sampled.draw("p7", 50, 0.9)[:, 0]) == set(drawn[:50])
    assert not sampled.samples["p7"][0].exists()
