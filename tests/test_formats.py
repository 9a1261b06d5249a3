"""Files written by a release, which every later one must open whole. Never write them again; add the next version's."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pathomics import load_features, load_model
from pathomics.core.errors import PathomicsError
from pathomics.explain.shapley import explain
from pathomics.explain.tracing import trace
from pathomics.families import FAMILIES, summarise
from pathomics.learning.model_file import save_model
from pathomics.slides.reader import ScaledSlide, Slide
from pathomics.store.writer import SlideWriter
from tests.support import extract, mapped_slide, run, table

FORMAT_1 = Path(__file__).parent / "reference/format1"
FORMAT_2 = FORMAT_1.with_name("format2")
# Those in `learners` were saved under scikit-learn 1.9, and so was `ridge`.
LEARNERS, NEW_PATIENTS = sorted(FORMAT_1.glob("*/*.skops")), FORMAT_1 / "learners/patients.csv"


def test_a_version_1_slide_file():
    # Made from a 256 px slide with 36 tumour discs of radius 10, which hold 317 pixels each.
    with load_features(FORMAT_1 / "discs.h5") as slide:
        assert (slide.families, slide.type_counts["tumour"], slide.density.sum()) == (
            ["pNUC", "pMENV", "pSCSD"],
            36,
            36,
        )
        assert (slide.nuclei["AreaShape_Area"] == 317).all()
        assert (slide.region.outline.area, slide.embeddings.shape) == (256**2, (1, 1024))
        assert len(slide.contours(np.arange(36))) == 36
        assert summarise([slide], slide.families) == pytest.approx(slide.summary.to_dict())


def test_a_version_1_model_predicts_what_it_did_when_saved():
    patients = table(FORMAT_1 / "patients.csv")
    predictions = load_model(FORMAT_1).predict(patients)
    np.testing.assert_allclose(predictions, patients[list(predictions)], atol=1e-12)


def test_a_version_1_slide_file_can_be_traced_and_added_to(tmp_path):
    with load_features(FORMAT_1 / "discs.h5") as slide:
        values = slide.summary[["pNUC-AreaShape_Area-mean", "pMENV-0", "pSCSD-0"]]
        (traced,) = trace([slide], pd.Series(1.0, values.index), values, (values / 2).to_dict())
        assert traced.shares.sum().to_dict() == pytest.approx({"pNUC-AreaShape_Area-mean": 1, "pMENV-0": 1})
        with (
            Slide.open(mapped_slide(tmp_path / "a.svs", shape=(256, 256))) as source,
            SlideWriter(tmp_path / "a.h5", "a", ScaledSlide(source, 0.25), tmp_path / "a.svs") as copy,
        ):
            copy.record(slide.stages, slide.settings)
            copy.copy_stages(slide, slide.stages)
            copy.link_encoder()
            assert summarise([copy], slide.families) == pytest.approx(slide.summary.to_dict())


@pytest.mark.parametrize("name", ["counts", "survival"])
def test_version_1_models_of_counts_and_of_survival(name):
    # Boosting behind ComBat-seq and the VST, and a forest of 10 trees, both on simulated counts.
    patients = table(FORMAT_1 / f"{name}.csv")
    predictions = load_model(FORMAT_1 / f"{name}.skops").predict(patients)
    np.testing.assert_allclose(predictions, patients[list(predictions)], atol=1e-9)


@pytest.mark.parametrize("path", LEARNERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_version_1_models_of_every_learner_score_the_same_and_survive_saving(path, tmp_path):
    expected, patients = table(path.with_name("predictions.csv")).query("learner == @path.stem"), table(NEW_PATIENTS)
    predictions = (model := load_model(path)).predict(patients)
    np.testing.assert_allclose(predictions, expected[list(predictions)], atol=1e-9)
    explanation = explain(model, patients).parts[0]
    np.testing.assert_allclose(explanation.base_value + explanation.values.sum(axis=1), expected["score"], atol=1e-6)
    save_model(model, tmp_path)
    assert load_model(tmp_path).predict(patients.iloc[:, ::-1]).equals(predictions)


@pytest.mark.parametrize("path", sorted(FORMAT_2.glob("*.skops")), ids=lambda path: path.stem)
def test_version_2_models_score_as_the_version_1_models_that_they_were_saved_from(path):
    (old,) = (file for file in (FORMAT_1 / path.name, FORMAT_1 / "learners" / path.name) if file.exists())
    patients = table(old.with_suffix(".csv") if old.parent == FORMAT_1 else NEW_PATIENTS)
    if path.stem == "field":
        with load_features(FORMAT_1 / "field.h5") as slide:
            patients = slide.summary.to_frame().T
    model, former = load_model(path), load_model(old)
    assert model.predict(patients).equals(former.predict(patients))
    assert (model.classes, model.target.event, model.domain.ranges) == (
        former.classes,
        former.target.event,
        former.domain.ranges,
    )
    assert (model.provenance, model.tables) == (former.provenance, former.tables)
    with zipfile.ZipFile(path) as archive:
        assert not re.search(r"sklearn|pathomics\.[a-z]|NaN", archive.read("pathomics.json").decode())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "Upgrade"),
        ({"members": {"mine": {"form": "mine"}}}, "needs the learner mine"),
        ({"members": {"lasso": {"form": "linear"}}}, "damaged"),
        ({"background": {"$array": "0.npy"}}, "damaged"),
    ],
)
def test_strange_model_files_are_refused(tmp_path, change, message):
    with zipfile.ZipFile(FORMAT_2 / "ensemble.skops") as source, zipfile.ZipFile(tmp_path / "model.skops", "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, json.dumps(json.loads(content) | change) if name.endswith("json") else content)
    with pytest.raises(PathomicsError, match=message):
        load_model(tmp_path)


def test_a_model_from_before_quality_control_extracts_and_scores_as_it_did(tmp_path):
    # The field is 600 x 400 px, so CLAM's test lets in patches that overhang it.
    run("predict", f"model={FORMAT_1}/field.skops", f"slide={FORMAT_1}/field.png", f"out={tmp_path}")
    assert table(tmp_path / "predictions.csv")["score"][0] == pytest.approx(
        table(FORMAT_1 / "field.csv")["score"][0], abs=0.01
    )
    with load_features(tmp_path / "features/field.h5") as new, load_features(FORMAT_1 / "field.h5") as old:
        assert new.stages == old.stages
        assert new.region.outline.equals(old.region.outline)
        np.testing.assert_array_equal(new.coords, old.coords)
        np.testing.assert_allclose(new.embeddings, old.embeddings, atol=1e-4)


def test_files_from_before_quality_control_are_tissue_clams_and_do_not_mix(tmp_path):
    shutil.copy(FORMAT_1 / "field.h5", tmp_path)
    slide = [f"slide={FORMAT_1}/field.png", "nuclei=lite", "out=."]
    assert "1 skipped" in run("extract", *slide, "tissue=clam", cwd=tmp_path).stderr
    both_ways = "extract with tissue=clam.*overwrite=true"
    assert re.search(both_ways, run("extract", *slide, cwd=tmp_path, fails=True).stderr)
    extract(
        shutil.copy(FORMAT_1 / "field.png", tmp_path / "new.png"), tmp_path, finder="lite", families=list(FAMILIES)
    ).close()
    for arguments in (["export", "features=."], ["predict", f"model={FORMAT_1}/field.skops", "features=."]):
        assert re.search(both_ways, run(*arguments, cwd=tmp_path, fails=True).stderr)
