"""The package with its optional peers, on SLURM, and as the Docker image holds it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

from pathomics import load_features
from pathomics.nuclei.hovernet import HoverNet
from scripts.support.networks import seeded_hovernet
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
    weights = seeded_hovernet()
    # Shifted so that the random maps have both a foreground and a background.
    with torch.inference_mode():
        logit, _, _ = HoverNet(weights)(torch.from_numpy(tissue[None, :256, :256]).permute(0, 3, 1, 2) / 255)
    weights["decoder.np.u0.conv.bias"][0] += float(logit.quantile(0.2))
    torch.save(weights, tmp_path / "w.pth")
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


@as_root
@pytest.mark.parametrize("flavour", ["core", "full", "tiatoolbox"])
def test_the_images_install_runs_unprivileged_read_only_and_offline(tissue, flavour):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        source = shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "outputs"))
        # A Python of its own, like the image's: another user can reach it, and its SQLite loads extensions.
        python = [os.environ.get("CONDA", "micromamba"), "create", "-qy", "-c", "conda-forge", "python=3.11", "pip"]
        subprocess.run([*python, "--always-copy", "-p", folder / "env"], check=True)
        environment = os.environ | {"PATH": f"{folder}/env/bin:{os.environ['PATH']}", "HF_HOME": f"{folder}/weights"}
        for step in (
            ["sh", "docker/install.sh", "dependencies", flavour],
            ["sh", "docker/install.sh", "package"],
            ["pip", "check"],
        ):
            subprocess.run(step, cwd=source, env=environment, check=True, stdout=subprocess.DEVNULL)
        # Its status is not checked: HoVer-Net's download may be refused, and lite is used below.
        subprocess.run(["pathomics", "doctor", "download=true"], env=environment, check=False, capture_output=True)
        write_slide(folder / "a.svs", tissue[:512, :512])
        (folder / "out").mkdir()
        os.chown(folder / "out", 54321, 54321)
        stranger = ["unshare", "--net", "setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", "pathomics"]
        bare = {"PATH": environment["PATH"], "HF_HOME": environment["HF_HOME"], "HOME": str(folder / "source")}
        for arguments, expected in (
            (["doctor"], "set NUMBA_CACHE_DIR"),
            (["extract", "slide=a.svs", "nuclei=lite", "out=out"], "done"),
        ):
            result = subprocess.run(
                [*stranger, *arguments], cwd=folder, env=bare, capture_output=True, text=True, check=False
            )
            assert (result.returncode, expected in result.stdout) == (0, True), result.stderr
        with load_features(folder / "out/a.h5") as slide:
            assert len(slide.summary) == 2573
            expected = slide.nuclei
        if flavour == "tiatoolbox":
            imported = ["slide=a.svs", "nuclei=imported", "nuclei.files=stores", "families=[pNUC]", "out=again"]
            for arguments in (["export", "features=out", "format=tiatoolbox", "out=stores"], ["extract", *imported]):
                subprocess.run(["pathomics", *arguments], cwd=folder, env=environment, check=True)
            with load_features(folder / "again/a.h5") as restored:
                assert restored.type_counts["tumour"] == (expected["type"] == "tumour").sum()
                assert restored.nuclei["AreaShape_Area"].sum() == pytest.approx(
                    expected["AreaShape_Area"].sum(), rel=1e-3
                )
