"""Features through the command and through Python, on a small and a large input each, to find the slow ones."""

import logging
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from pathomics import api
from scripts.bench.common import Scene, command_cost, show
from scripts.support.places import DATA

_SLIDES = {"small": DATA / "slides/CMU-1-Small-Region.svs", "large": DATA / "slides/gastric_biopsy.svs"}
_PATIENTS = {"small": 60, "large": 600}


def _both(what: str, command: str, out: Path, **settings: object) -> None:
    """The command's time includes its start-up."""
    shutil.rmtree(out, ignore_errors=True)
    cost = command_cost(command, *(f"{key}={value}" for key, value in settings.items()), f"out={out}")
    shutil.rmtree(out)
    started = time.perf_counter()
    getattr(api, command)(**settings, out=out)
    show(what, f"command {cost.seconds:.1f} s, {cost.peak_gb:.2f} GB; Python {time.perf_counter() - started:.1f} s")


def _patients(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((count, 40))).add_prefix("f")
    signal = table["f0"] + table["f1"] + rng.standard_normal(count)
    people = {
        "patient": [f"{seed}-{row}" for row in range(count)],
        "group": np.arange(count) // 2,
        "site": np.arange(count) // 2 % 3,
    }
    return table.assign(**people, response=1 * (signal > 0), amount=signal, kind=pd.qcut(signal, 4, list("abcd")))


def interfaces(scene: Scene) -> None:
    (folder := scene.folder / "interfaces").mkdir(exist_ok=True)
    logging.getLogger("pathomics").setLevel(logging.ERROR)
    out = folder / "out"
    for size, slide in _SLIDES.items():
        _both(f"{size}: mask and quality control", "extract", out, slide=slide, stage="tissue")
        command_cost("extract", f"slide={slide}", "nuclei=pantissue", "precision=fast", f"out={folder / size}")
        for kind in ("clam", "trident", "geojson", "anndata"):
            _both(f"{size}: export format={kind}", "export", out, features=folder / size, format=kind)
    for size, side in (("small", 1000), ("large", 8000)):
        scale = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
        rgb = np.tile(scene.pattern, (2, 2, 1))[:side, :side]
        tifffile.imwrite(slide := folder / "a.ome.tif", rgb, tile=(512, 512), compression="jpeg", metadata=scale)
        _both(f"{size}: the mask of an OME-TIFF without a pyramid", "extract", out, slide=slide, stage="tissue")
    for size, count in _PATIENTS.items():
        _patients(count, 0).to_excel(known := folder / "known.xlsx", index=False)
        _patients(count, 1).to_csv(new := folder / "new.csv", index=False)
        for task, label in (("binary", "response"), ("multiclass", "kind"), ("regression", "amount")):
            given = {"cohort": known, "clinical": "f*", "task": task, "label": label, "repeats": 1}
            _both(f"{size}: train task={task} repeats=1, groups and sites", "train", folder / "study", **given)
            _both(f"{size}: predict, with a validation report", "predict", out, model=folder / "study", cohort=new)
