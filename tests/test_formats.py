"""Files written by a release, which every later one must open whole. Never write them again; add the next version's."""

from pathlib import Path

import numpy as np
import pytest

from pathomics import load_features, load_model
from pathomics.store.summary import summarise
from tests.support import table

FORMAT_1 = Path(__file__).parent / "reference/format1"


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
