import cv2
import numpy as np
import pytest
import torch

from pathomics import PathomicsError
from pathomics.slides.samples import sharpness
from pathomics.slides.stain import StainNormaliser
from scripts.support.slides import write_slide
from tests.support import extract

STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
OTHER_STAINS = np.array([[0.50, 0.75, 0.43], [0.25, 0.85, 0.46]])


def stained(stains, strengths=(1, 1)):
    """By Beer and Lambert, with a tenth of the pixels holding each stain alone."""
    amounts = np.random.default_rng(0).uniform(0.3, 1.2, (200, 200, 2))
    amounts[:20, :, 0] = amounts[-20:, :, 1] = 0
    return np.rint(240 * np.exp(-amounts * strengths @ stains)).astype(np.uint8)


def test_known_stains_are_recovered_and_two_stainings_become_one(device):
    one, other = stained(STAINS), stained(OTHER_STAINS, (0.7, 1.5))
    normalisers = [StainNormaliser([rgb], device, "a") for rgb in (one, other)]
    for normaliser, stains in zip(normalisers, (STAINS, OTHER_STAINS), strict=True):
        np.testing.assert_allclose(normaliser.stains.cpu(), stains / np.linalg.norm(stains, axis=1)[:, None], atol=0.02)
    assert (
        np.abs(normalisers[0](one).astype(int) - normalisers[1](other)).mean()
        < 2
        < 15
        < np.abs(one.astype(int) - other).mean()
    )
    assert normalisers[0](np.full((1, 1, 3), 240, np.uint8)).tolist() == [[[240] * 3]]


@pytest.mark.parametrize("rgb", [stained(STAINS, (1, 0)), np.full((99, 99, 3), 238, np.uint8)])
def test_one_stain_or_none_is_refused(rgb):
    with pytest.raises(PathomicsError, match="two stains"):
        StainNormaliser([rgb], torch.device("cpu"), "a")


def test_it_narrows_the_drift_of_features_and_is_part_of_the_settings(tissue, tmp_path):
    rgb = tissue[:512, :512]
    slides = [
        write_slide(tmp_path / f"{name}.svs", own)
        for name, own in (("a", rgb), ("b", (240 * (rgb / 255) ** 0.6).astype(np.uint8)))
    ]
    drifts = []
    for stain in (None, "macenko"):
        with (
            extract(slides[0], tmp_path / str(stain), families=["pMENV"], stain=stain) as one,
            extract(slides[1], tmp_path / str(stain), families=["pMENV"], stain=stain) as other,
        ):
            drifts.append(np.linalg.norm(one.summary - other.summary))
    assert drifts[1] < 0.75 * drifts[0]
    with pytest.raises(PathomicsError, match="stain macenko against None"):
        extract(slides[0], tmp_path / "macenko", families=["pMENV"])


def test_sharpness_falls_with_blur_and_not_with_paleness(tissue):
    sharp = sharpness([tissue])
    assert sharpness([255 - (255 - tissue) // 2]) == pytest.approx(sharp, rel=0.02)
    assert (
        sharp
        > 1.1 * sharpness([cv2.GaussianBlur(tissue, (0, 0), 2)])
        > 1.2 * sharpness([cv2.GaussianBlur(tissue, (0, 0), 4)])
    )
