"""A signal planted in one known square of each responder's slide, and traced back to it."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

from pathomics import api, load_features, predict
from pathomics.explain.tracing import trace, units_of
from pathomics.extraction.jobs import SlideJob
from scripts.support.networks import encode_maps
from scripts.support.slides import write_slide
from tests.study_support import in_browser
from tests.support import discs, extractor, lattice, run, table

SHAPE, SIDE = (512, 1536), 512
FAMILIES = ["pNUC", "pMENV", "pSCSD", "pSPAT"]


def planted_square(number):
    start = SIDE * (number // 2 % 3)
    return shapely.box(start, 0, start + SIDE, SIDE)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """In the square, tumour nuclei are larger and a third of the cells are lymphocytes."""
    folder = tmp_path_factory.mktemp("planted")
    extract = extractor(folder / "features", families=FAMILIES)
    for number in range(14):
        rng, centres = np.random.default_rng(number), np.array(lattice(SHAPE))
        centres += rng.integers(-2, 3, centres.shape)
        inside = shapely.contains_xy(planted_square(number), *centres.T) & bool(number % 2)
        large, small = discs(SHAPE, centres[inside], 15), discs(SHAPE, centres[~inside], 10)
        labels = np.where(large, large + 1000, small)
        kinds = 1 + np.where(large, large % 3 == 0, small % 40 == number)
        extract(SlideJob(write_slide(folder / f"p{number:02d}.svs", encode_maps(labels, kinds)), f"p{number:02d}"))
    names = [f"p{number:02d}" for number in range(14)]
    columns = {
        "patient": names,
        "slide": [f"{name}.svs" for name in names],
        "response": np.arange(14) % 2,
        "cohort": ["train"] * 12 + ["new"] * 2,
    }
    pd.DataFrame(columns).to_csv(folder / "cohort.csv", index=False)
    return folder


def train(cohort, out, **settings):
    quick = {
        "folds": 2,
        "repeats": 1,
        "compare": [],
        "threads": 1,
        "learner": {"members": ["lasso", "knn"], "n_selected": 4},
    }
    return api.train(cohort / "cohort.csv", features=cohort / "features", out=out, **quick | settings)


@pytest.mark.parametrize("family", ["pNUC", "pMENV", "pSPAT"])
def test_the_shares_add_up_and_lie_in_the_planted_square(cohort, tmp_path, no_figures, family):
    examples = train(cohort, tmp_path / "study", families=[family]).tables["tissue_examples"]
    assert set(examples["end"]) == {"highest", "lowest"}
    predict.run(
        predict.Config(
            tmp_path / "study", cohort=cohort / "cohort.csv", features=cohort / "features", patients=["p13"]
        ),
        tmp_path / "new",
    )
    shap = table(tmp_path / "new/shap.csv").set_index("patient").drop(columns="base_value").loc["p13"]
    tiles = json.loads((tmp_path / "new/patients/p13.geojson").read_text())["features"]
    shares = pd.DataFrame([tile["properties"]["measurements"] for tile in tiles])
    assert shares.sum().to_dict() == pytest.approx(shap.to_dict() | {"SHAP": shap.sum()}, abs=1e-12)
    inside = [planted_square(13).covers(shapely.geometry.shape(tile["geometry"])) for tile in tiles]
    assert shap.sum() > 0.1
    assert shares["SHAP"][inside].sum() > 0.7 * shap.sum()  # the square is a third of the slide


def test_every_feature_is_shared_whole_among_several_slides(cohort):
    with load_features(cohort / "features/p01.h5") as one, load_features(cohort / "features/p02.h5") as other:
        values = one.summary[[*one.summary.index[:2573:61], *one.summary.index[2573:]]].dropna()
        usual = (values * np.linspace(0.5, 1.5, len(values))).to_dict()
        traced = trace([one, other], pd.Series(1.0, values.index), values, usual)
        np.testing.assert_allclose(sum(own.shares.sum() for own in traced), np.ones(len(values)))
        assert all((own.shares >= 0).all(axis=None) and (own.corners < SHAPE[::-1]).all() for own in traced)
        for name in ("pNUC-AreaShape_Area-mean", "pMENV-7", "pSCSD-7", "pSPAT-mixing_50um"):
            (units,) = units_of([one], name)
            assert np.average(units.values, weights=units.weights) == pytest.approx(one.summary[name], rel=1e-5)


def test_without_the_slides_the_report_still_builds(cohort, tmp_path):
    shutil.copy(cohort / "cohort.csv", tmp_path)
    (tmp_path / "features").symlink_to(cohort / "features")
    result = train(tmp_path, tmp_path / "study", attention=True)
    assert result.tables["selection"]["feature"].str.match("pNUC|pMENV|pSCSD").all()
    assert "attention" in set(result.tables["comparisons"]["other"])
    assert len(list((tmp_path / "study/figures").glob("tissue_*.png"))) == 4
    assert "give slides=" in (tmp_path / "study/report.html").read_text()


def test_the_patients_page_in_a_browser(demo, chromium, tmp_path):
    page, _ = in_browser(chromium, demo / "prediction/patients/synthetic-responder.html", tmp_path / "browser")
    assert f"{table(demo / 'prediction/predictions.csv')['probability'][0]:.2f}" in page.header.text
    assert len(page.select(".pair img")) == 2
    assert len(page.select(".close img")) == len(page.select(".map b")) >= 3
    assert "outside the training data" not in page.text
    assert "How far to trust the model" in page.text


def test_slides_outside_the_training_data_are_marked(demo, tissue, tmp_path):
    usual = np.array(Image.open(demo / "new/synthetic-responder.png"))
    slides = {
        "usual": usual,
        "blurred": cv2.GaussianBlur(usual, (0, 0), 2.5),
        "small": usual[60:330, 60:330],
        "real": tissue[:768, :768],
    }
    for name, rgb in slides.items():
        write_slide(tmp_path / "slides" / f"{name}.svs", rgb)
    result = run("predict", f"model={demo}/study", f"slide={tmp_path}/slides", "min_tumour_nuclei=0", f"out={tmp_path}")
    why = table(tmp_path / "predictions.csv").set_index("patient")["why_outside"].fillna("")
    assert why["usual"] == ""
    for name, reason in (
        ("blurred", "blurred"),
        ("small", "too little tumour"),
        ("real", "pMENV features are far off"),
    ):
        assert reason in why[name]
        assert f"{name} lies outside" in result.stderr
        assert reason in (tmp_path / f"patients/{name}.html").read_text()
