"""Checks that take minutes, or another environment."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from pathomics.core.weights import read_tensors
from pathomics.nuclei.hovernet import HoverNet
from scripts.lite.datasets import read_whole_images
from scripts.support import cohorts
from scripts.support.maps import agreement, ask_tiatoolbox, decode, draw, lite_maps
from scripts.support.networks import seeded_window
from scripts.support.places import ROOT
from tests.support import auc_of, run, table

pytestmark = pytest.mark.verify


def test_our_network_equals_tiatoolboxs_on_the_file_that_it_saved(data, tmp_path):
    ask_tiatoolbox("network", tmp_path)
    expected = np.load(tmp_path / "network.npz")["maps"]
    with torch.inference_mode():
        window = torch.from_numpy(seeded_window())[None].permute(0, 3, 1, 2) / 255
        logit, distances, types = HoverNet(read_tensors(tmp_path / "weights.pth"))(window)
    error = (
        np.abs(torch.cat([logit[:, None], distances, types], 1)[0].numpy() - expected).max() / np.abs(expected).max()
    )
    print(f"\nlargest difference from TIAToolbox's outputs, relative: {error:.1e}")
    assert error < 1e-4


def test_our_nuclei_equal_tiatoolboxs(data, tmp_path):
    kinds, distances = lite_maps([image.rgb for image in read_whole_images(data / "consep/test")])
    np.savez(tmp_path / "maps.npz", kinds=kinds, distances=distances)
    ask_tiatoolbox("decode", tmp_path)
    theirs = np.load(tmp_path / "nuclei.npz")
    ours = (draw(decode(*maps), maps[0].shape) for maps in zip(kinds, distances, strict=True))
    quality, same_type = np.min(
        [agreement(*pair) for pair in zip(ours, zip(theirs["labels"], theirs["types"], strict=True), strict=True)],
        axis=0,
    )
    print(f"\nagainst TIAToolbox's nuclei, the worst image: PQ {quality:.4f}, same type {same_type:.4f}")
    assert quality >= 0.99
    assert same_type == 1


def test_glas_benign_against_malignant(data, tmp_path):
    cohort = f"cohort={cohorts.glas(tmp_path)}"
    run("extract", cohort, "nuclei=lite", f"out={tmp_path}/features")
    assert table(tmp_path / "features/extraction.csv")["status"].tolist() == ["done"] * 165
    choices = ["[pNUC]", "[pMENV]", "[pSCSD]", "[pNUC,pMENV,pSCSD]"]
    lines = run(
        "train", "-m", cohort, f"features={tmp_path}/features", f"families={','.join(choices)}", f"out={tmp_path}"
    ).stderr
    print("", *choices, lines, sep="\n")
    assert auc_of(tmp_path / f"families={choices[-1]}") > 0.7


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_elsewhere(tmp_path, source):
    target = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True)
        (target,) = tmp_path.glob("*.whl")
    python = os.environ.get(f"PYTHON_FOR_{source.upper()}", sys.executable)  # to try another version
    subprocess.run([python, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "--quiet", target], check=True)
    subprocess.run([tmp_path / "env/bin/pathomics", "demo", "slides=16"], check=True, cwd=tmp_path)
    assert len(table(tmp_path / "outputs/demo/prediction/predictions.csv")) == 1
