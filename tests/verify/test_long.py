"""Checks that take minutes, or another environment."""

import os
import subprocess
import sys
from collections import Counter

import cv2
import numpy as np
import pytest
import torch

from pathomics.learning.domain import ApplicabilityDomain
from pathomics.learning.preparation import Preparation
from pathomics.networks.weights import read_tensors
from pathomics.nuclei.hovernet import HoverNet
from pathomics.slides.samples import sharpness
from pathomics.study.data import gather_study
from pathomics.study.settings import StudySettings
from scripts.support import cohorts
from scripts.support.maps import agreement, ask_tiatoolbox, decode, draw, lite_maps
from scripts.support.networks import seeded_window
from scripts.support.nuclei_sets import read_whole_images
from scripts.support.places import ROOT
from tests.support import run, table

# Benign images rightly have hardly any tumour nuclei.
_EVERYONE = "min_tumour_nuclei=0"
_ALL_FAMILIES = "families=[pNUC,pMENV,pSCSD,pSPAT]"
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


@pytest.fixture(scope="module")
def glas(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("glas")
    run("extract", f"cohort={cohorts.glas(folder)}", "nuclei=pantissue", _ALL_FAMILIES, f"out={folder}/features")
    assert table(folder / "features/extraction.csv")["status"].tolist() == ["done"] * 165
    return folder


@pytest.mark.parametrize("options", [[], [_ALL_FAMILIES], ["learner=attention"]])
def test_glas_benign_against_malignant(glas, tmp_path, options):
    run("train", f"cohort={glas}/glas.csv", f"features={glas}/features", _EVERYONE, *options, f"out={tmp_path}")
    print("", (found := table(tmp_path / "metrics.csv").query("metric == 'auc'")).round(3), sep="\n")
    assert found["value"].iloc[0] > 0.7


def test_skin_is_marked_by_a_colon_model(data, glas, tmp_path):
    run(
        "train",
        f"cohort={glas}/glas.csv",
        f"features={glas}/features",
        _EVERYONE,
        "compare=[]",
        "repeats=1",
        f"out={tmp_path}/study",
    )
    run("predict", f"model={tmp_path}/study", f"slide={data}/slides/CMU-1-Small-Region.svs", f"out={tmp_path}")
    assert "another organ" in table(tmp_path / "predictions.csv")["why_outside"].item()


def test_glas_images_of_new_donors_are_seldom_marked_unless_blurred(glas):
    data = gather_study(StudySettings(glas / "glas.csv", features=glas / "features", min_tumour_nuclei=0))
    files, marked = table(glas / "glas.csv").set_index("patient")["slide"], Counter()
    for group in set(data.clinical.groups):
        known, new = (data.features[(data.clinical.groups == group) == side] for side in (False, True))
        chosen = known.columns[
            Preparation().fit(known.to_numpy(), data.clinical.labels[data.clinical.groups != group]).selected_
        ]
        families = {name: known[columns] for name, columns in data.sources.items()}
        domain = ApplicabilityDomain.of(
            known[chosen],
            families,
            [data.slides.quality[name] for name in known.index],
            data.clinical.groups[data.clinical.groups != group],
        )
        marked["as they are"] += sum(map(bool, domain.reasons(new[chosen], new, data.slides.quality).values()))
        for sigma_um in (0.5, 1):
            blurred = {}
            for name in new.index:
                rgb = cv2.resize(cv2.imread(files[name]), None, fx=2.48, fy=2.48, interpolation=cv2.INTER_CUBIC)
                patches = [
                    cv2.GaussianBlur(rgb[y : y + 256, x : x + 256], (0, 0), 4 * sigma_um)
                    for y in (256, 512)
                    for x in (256, 768)
                ]
                blurred[name] = data.slides.quality[name]._replace(sharpness=sharpness(patches))
            marked[sigma_um] += sum(
                "blurred" in " ".join(own) for own in domain.reasons(new[chosen], new, blurred).values()
            )
    print("\nof 165 images, marked:", marked)
    assert marked["as they are"] < 17
    assert marked[1] > 148


_SQUIDPY = """
import sys, numpy as np, scanpy as sc, squidpy as sq
cells = sc.read_h5ad(sys.argv[1])
sq.gr.spatial_neighbors_knn(cells)
assert (cells.obsp["spatial_connectivities"].sum(axis=1) == 6).all()
sq.gr.nhood_enrichment(cells, "type", n_perms=100, seed=0, show_progress_bar=False)
assert cells.uns["type_nhood_enrichment"]["zscore"].diagonal().max() > 10
sq.pl.spatial_scatter(cells, color="type", shape=None, size=4, save=sys.argv[2])
sc.pp.scale(cells)
sc.pp.pca(cells, 5)
assert np.isfinite(cells.obsm["X_pca"]).all()
"""


def test_scanpy_and_squidpy_work_on_the_export(glas, tmp_path):
    run("export", f"features={glas}/features/train_1.h5", "format=anndata", f"out={tmp_path}")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "--quiet", "squidpy"], check=True)
    arguments = [tmp_path / "train_1.h5ad", tmp_path / "types.png"]
    subprocess.run([tmp_path / "env/bin/python", "-c", _SQUIDPY, *arguments], check=True)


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
