"""The package with its optional peers, and on SLURM."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import torch

from pathomics import load_features
from scripts.support.networks import centred_hovernet
from scripts.support.places import ROOT, TIATOOLBOX_PYTHON
from scripts.support.slides import write_slide
from tests.support import command, mapped_slide, run, table

pytestmark = pytest.mark.verify
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def with_tiatoolbox(*arguments, cwd):
    result = subprocess.run([TIATOOLBOX_PYTHON, *arguments], cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_extra_reads_further_formats(tissue, tmp_path):
    rgb = tissue[:512, :768]
    write_slide(tmp_path / "slides/plain.svs", rgb)
    sizes = {"axes": "YXS", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    tifffile.imwrite(tmp_path / "slides/a.ome.tif", rgb, tile=(256, 256), photometric="rgb", metadata=sizes)
    np.save(tmp_path / "rgb.npy", rgb)
    with_tiatoolbox(ROOT / "scripts/peers/other_formats.py", "rgb.npy", "slides", cwd=tmp_path)
    (tmp_path / "t.csv").write_text(
        "slide,mpp\nslides/plain.svs,\nslides/a.ome.tif,\nslides/b.zarr,\nslides/c.jp2,0.25\n"
    )
    with_tiatoolbox(
        "-m", "pathomics.extract", "cohort=t.csv", "nuclei=lite", "families=[pNUC]", "out=out", cwd=tmp_path
    )
    with load_features(tmp_path / "out/plain.h5") as plain:
        expected = plain.nuclei
    for name in ("a.ome", "b", "c"):
        with load_features(tmp_path / f"out/{name}.h5") as other:
            assert other.nuclei.equals(expected), name
    assert "tiatoolbox extra" in run("extract", "slide=slides/c.jp2", "out=none", cwd=tmp_path, fails=True).stderr


def test_doctor_compares_weights_with_tiatoolbox(tissue, tmp_path):
    torch.save(centred_hovernet(tissue[:256, :256]), tmp_path / "w.pth")
    write_slide(tmp_path / "a.svs", tissue)
    report = with_tiatoolbox("-m", "pathomics.doctor", "slide=a.svs", "nuclei.weights=w.pth", cwd=tmp_path)
    print(report)
    assert "against TIAToolbox  ok" in report


def test_a_real_slides_region_agrees_with_cellprofiler(data):
    arguments = [
        sys.executable,
        "-m",
        "scripts.check_cellprofiler",
        data / "slides/A9K0_1.svs",
        "100",
        "100",
        "--side=800",
    ]
    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=False)
    print(result.stdout)
    assert "116 of 116" in result.stdout, result.stderr


@as_root
@pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs Debian's slurm-wlm and munge")
def test_on_slurm_a_failed_slide_is_a_failed_job(tmp_path):
    for name in "abc":
        mapped_slide(tmp_path / f"slides/{name}.svs")
    (tmp_path / "slides/bad.svs").write_text("not a slide")
    sweep = command("extract", "slide=slides", "families=[pMENV]", "out=out", "cluster=slurm", "shard=all/2")
    node = ["hydra.launcher.gres=null", "hydra.launcher.cpus_per_task=1"]
    script = (
        '"$@" >&2; echo status $?; while [ -n "$(squeue -h)" ]; do sleep 1; done; squeue -h --states=all --format=%T'
    )
    arguments = [ROOT / "scripts/one_node_slurm.sh", "sh", "-c", script, "sh", *sweep, *node]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False, timeout=200)
    assert sorted(result.stdout.splitlines()) == ["COMPLETED", "FAILED", "status 1"], result.stderr
    assert table(tmp_path / "out/extraction.csv")["status"].tolist() == ["done", "done", "failed", "done"]
