"""The Dockerfile, built by buildah on a Debian base that mmdebstrap makes, so that no engine or registry is needed."""

import json
import os
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest

from pathomics import load_features
from scripts.support.places import ROOT
from scripts.support.slides import write_slide
from tests.support import run, table

pytestmark = [
    pytest.mark.verify,
    pytest.mark.skipif(
        os.geteuid() != 0 or not (shutil.which("buildah") and shutil.which("mmdebstrap")),
        reason="needs root, and Debian's buildah and mmdebstrap",
    ),
]
STRANGER = 54321


def shell(*arguments, **options):
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    return result.stdout.strip()


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Like python:slim, it has Python's headers and no compiler."""
    root = tmp_path_factory.mktemp("base") / "root"
    shell("mmdebstrap", "--variant=minbase", "--include=python3-venv,libpython3-dev,ca-certificates", "forky", root)
    assert not (root / "usr/bin/gcc").exists()
    # It trusts what this machine does, for the sake of mirrors and proxies.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/ssl/certs/ca-certificates.crt")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/ssl/certs/ca-certificates.crt\ntimeout = 180\n")
    return root


@pytest.fixture
def buildah(base, tmp_path):
    def call(*arguments):
        storage = ["--storage-driver=vfs", f"--root={tmp_path}/storage", f"--runroot={tmp_path}/run"]
        return shell("buildah", *storage, *arguments, env=os.environ | {"BUILDAH_ISOLATION": "chroot"})

    call("copy", container := call("from", "scratch"), base, "/")
    call("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    call("commit", "--rm", container, "base")
    yield call
    shutil.rmtree(tmp_path / "storage")


@pytest.fixture
def work(tissue, tmp_path):
    """A user's folder, with a slide, the weights, and code that must never be imported."""
    write_slide((folder := tmp_path / "work") / "a.svs", tissue[:512, :512])
    for name in ("pathomics", "numpy"):
        (folder / f"{name}.py").write_text("raise SystemExit('imported from the working folder')")
    environment = os.environ | {"HF_HOME": str(folder / "weights")}
    run("extract", "slide=work/a.svs", "nuclei=lite", "out=expected", cwd=tmp_path, env=environment)
    shell("chown", "-R", STRANGER, folder)
    return folder


def assert_as_expected(path, tmp_path):
    with load_features(path) as slide, load_features(tmp_path / "expected/a.h5") as expected:
        assert slide.type_counts == expected.type_counts
        assert slide.summary.to_dict() == pytest.approx(expected.summary.to_dict(), rel=1e-3, abs=1e-4)


# The second takes torch from an index of its own, as the CUDA 12.6 build does.
@pytest.mark.parametrize(("flavour", "index"), [("core", ""), ("full", "https://pypi.org/simple"), ("tiatoolbox", "")])
def test_each_flavour_builds_and_extracts_as_an_unknown_user_offline(buildah, work, tmp_path, flavour, index):
    arguments = [
        f"--build-arg={pair}" for pair in ("BASE=localhost/base", f"FLAVOUR={flavour}", f"TORCH_INDEX={index}")
    ]
    files = [f"--file={ROOT}/docker/Dockerfile", f"--ignorefile={ROOT}/docker/Dockerfile.dockerignore"]
    buildah("bud", "--pull-never", *arguments, *files, "--tag=pathomics", ROOT)
    entry = json.loads(buildah("inspect", "--type=image", "pathomics"))["OCIv1"]["config"]["Entrypoint"]
    container = buildah("from", "--pull-never", "pathomics")

    def inside(*command):
        mounts = [f"--volume={work}:/data", f"--volume={work}/weights:/weights:ro"]
        storage = ["--storage-driver=vfs", f"--root={tmp_path}/storage", f"--runroot={tmp_path}/run"]
        start = ["unshare", "--net", "buildah", *storage, "run", "--isolation=chroot", f"--user={STRANGER}:{STRANGER}"]
        return shell(*start, *mounts, container, "--", *entry, *command)

    assert "reads known pixels exactly" in inside("doctor")
    inside("extract", "slide=a.svs", "nuclei=lite", "out=out")
    assert_as_expected(work / "out/a.h5", tmp_path)
    if flavour == "full":
        inside("extract", "slide=a.svs", "nuclei=lite", "families=[pNUC]", "compile=true", "out=compiled")
        assert table(work / "compiled/extraction.csv")["nuclei"].tolist() == pytest.approx(
            table(work / "out/extraction.csv")["nuclei"].tolist(), abs=1
        )
    if flavour == "tiatoolbox":
        inside("export", "features=out", "format=tiatoolbox", "out=stores")
        inside("extract", "slide=a.svs", "nuclei=imported", "nuclei.files=stores", "families=[pNUC]", "out=again")
        with load_features(work / "again/a.h5") as restored, load_features(work / "out/a.h5") as first:
            assert restored.type_counts["tumour"] == first.type_counts["tumour"]
            areas = [one.nuclei["AreaShape_Area"].sum() for one in (restored, first)]
            assert areas[0] == pytest.approx(areas[1], rel=1e-3)
    if flavour == "core" and shutil.which("apptainer"):
        buildah("push", "--disable-compression", "pathomics", f"docker-archive:{tmp_path}/image.tar")
        uncompressed = "--mksquashfs-args=-noD -noF"  # compressing takes longer than all the rest
        shell("apptainer", "build", uncompressed, work / "pathomics.sif", f"docker-archive:{tmp_path}/image.tar")
        (work / "cohort.csv").write_text("slide\na.svs\n")
        # As on a cluster, by an ordinary user, who cannot enter pytest's folders. Unpacking needs no FUSE.
        with tempfile.TemporaryDirectory() as home:
            shutil.copytree(work, home, dirs_exist_ok=True)
            script = shutil.copy(ROOT / "docker/extract.sbatch", home)
            shell("chown", "-R", "nobody", home)
            job = {"SLURM_ARRAY_TASK_ID": "0", "SLURM_ARRAY_TASK_COUNT": "1", "APPTAINER_UNSQUASH": "1"}
            environment = {"PATH": os.environ["PATH"], "HOME": home, "PYTHONPATH": home} | job
            user = {"user": "nobody", "group": "nogroup", "extra_groups": []}
            shell("bash", script, "cohort.csv", "batch", "nuclei=lite", cwd=home, env=environment, **user)
            assert_as_expected(Path(home, "batch/a.h5"), tmp_path)
