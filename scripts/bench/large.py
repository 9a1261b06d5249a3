"""Real sizes: a slide of 200 mm² through every command, scattered tissue, and 5,000 patients."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.bench.common import Scene, command_cost, cost_of, show
from scripts.support import cohorts, large, peers

_SCATTERED = """
import numpy as np, shapely, torch
from pathomics.networks.encoder import ComputeSettings, EncoderSettings, load_encoder
from pathomics.nuclei.density import CHANNELS, count_nuclei, embed_density
corners = np.argwhere(np.ones((4, 5))) * (65_000, 69_000)
region = shapely.MultiPolygon(list(shapely.box(*corners.T, *(corners + 4000).T)))
points = (corners[:, None] + np.random.default_rng(0).uniform(0, 4000, (10_000, 2))).reshape(-1, 2)
density = count_nuclei(points, np.arange(len(points)) % 3, 3, region, np.full(2, 64.0))
encoder = load_encoder(EncoderSettings(), torch.device("cpu"), ComputeSettings())
embed_density(density, density.picture(CHANNELS, 8), encoder)
"""


def _within_memory(what: str, *arguments: object) -> None:
    cost = command_cost(*arguments)
    show(what, f"{cost.seconds:.0f} s, {cost.peak_gb:.2f} GB", cost.peak_gb < 3, "3 GB")


def prepared(scene: Scene) -> Path:
    """The folder of `scripts.support.large`, with `features` and a `study` that uses every feature."""
    if not (folder := scene.folder / "large").exists():
        large.write_inputs(folder, scene.pattern)
        files = [f"cohort={folder}/cohort.csv", f"nuclei.files={folder}/nuclei", f"out={folder}/features"]
        _within_memory("extract, with two million imported nuclei", "extract", *files, *large.IMPORTED)
        large.add_embeddings(folder)
        study = [files[0], f"features={folder}/features", f"out={folder}/study", "min_tumour_nuclei=0"]
        _within_memory("train experiment=paper", "train", *study, "experiment=paper", "repeats=1", "compare=[]")
    return folder


def large_slide(scene: Scene) -> None:
    folder = prepared(scene)
    features, out = f"features={folder}/features/large.h5", folder / "predicted"
    _within_memory("predict, tracing 2,573 features", "predict", f"model={folder}/study", features, f"out={out}")
    sizes = [(out / f"patients/large.{kind}").stat().st_size / 1e6 for kind in ("html", "geojson")]
    show("the patient's page and GeoJSON", "{:.1f} and {:.1f} MB".format(*sizes), sum(sizes) < 20, "20 MB")
    for kind in ("parquet", "trident", "anndata", "geojson"):
        _within_memory(f"export format={kind}", "export", features, f"format={kind}", f"out={folder / kind}")
        shutil.rmtree(folder / kind)
    labels = [f"slide={folder}/slides/large.svs", f"labels={folder}/features/large.h5", "nuclei=pantissue", "steps=5"]
    _within_memory("adapt from its nuclei, five steps", "adapt", *labels, f"out={folder}/adapted")
    cost = cost_of([sys.executable, "-c", _SCATTERED])
    show(
        "pSCSD of 20 mm² spread over 50 x 70 mm",
        f"{cost.seconds:.0f} s, {cost.peak_gb:.2f} GB",
        cost.peak_gb < 3,
        "3 GB",
    )


def large_cohort(scene: Scene) -> None:
    costs = [
        command_cost("train", *cohorts.noise(scene.folder, count, signal=0.5), f"out={scene.folder}/cohort-{count}")
        for count in (500, 5000)
    ]
    figures = " and ".join(f"{cost.cpu_seconds:.0f} CPU-s, {cost.peak_gb:.2f} GB" for cost in costs)
    show("train on 500 and 5,000 x 2,573", figures, costs[1].cpu_seconds <= 10 * costs[0].cpu_seconds, "linear")


def attention(scene: Scene) -> None:
    """One patch in a hundred of each responder is shifted by one SD in a tenth of the channels."""
    folder, rng = scene.folder / "bags", np.random.default_rng(0)
    patients = pd.DataFrame({"patient": [f"p{number:03d}" for number in range(300)], "response": np.arange(300) % 2})
    pool = rng.standard_normal((60_000, 1024), np.float32)
    for name, response in patients.to_numpy():
        values = pool[rng.choice(len(pool), 10_000, replace=False)]
        values[:100, :102] += response
        peers.write_features("trident", folder / "features", name, values, peers.grid(10_000))
    for count in (40, 300):
        patients[:count].to_csv(folder / "cohort.csv", index=False)
        given = (
            f"{key}={folder / name}"
            for key, name in (("cohort", "cohort.csv"), ("features", "features"), ("out", "study"))
        )
        cost = command_cost("train", *given, "learner=attention")
        found = pd.read_csv(folder / "study/metrics.csv").query("cohort == 'train' and metric == 'auc'")["value"]
        figures = (
            f"{cost.seconds:.0f} s, {cost.peak_gb:.2f} GB; AUC {found.iloc[0]:.3f}, and {found.iloc[1]:.3f} by ridge"
        )
        show(f"train learner=attention, {count} x 10,000 x 1,024", figures, cost.seconds <= 900, "900 s")
    shutil.rmtree(folder)
