"""Other inputs and interfaces, to find the slow ones. Wall time on all cores."""

import json
import time
from collections.abc import Callable

import numpy as np
import shapely
from PIL import Image

from pathomics import load_features, measure_nuclei, segment_nuclei
from pathomics.core.threads import default_threads
from scripts.bench.common import Scene, best_of, show
from scripts.support.slides import write_mosaic, write_slide


def _timed(what: str, work: Callable[[], object], per: float = 1, unit: str = "s") -> None:
    show(what, f"{best_of(2, work, time.perf_counter) / per:.3g} {unit}")


def other_inputs(scene: Scene) -> None:
    extract, folder = scene.extraction(["pNUC"], default_threads(), scene.replaying()), scene.folder
    half = np.asarray(Image.fromarray(scene.pattern).reduce(2))
    slides = {
        "40x JPEG": scene.slide(8000, 8000),
        "20x JPEG": write_mosaic(folder / "20x.svs", half, (4000, 4000), mpp=0.5),
        "40x JPEG without a pyramid": write_mosaic(folder / "one-level.svs", scene.pattern, (8000, 8000), levels=(1,)),
    }
    for what, slide in slides.items():
        _timed(f"without the network: {what}", lambda slide=slide: extract(slide), 4, "s a mm²")
    jpeg2000 = write_slide(
        folder / "j2k.svs",
        scene.pattern,
        levels=(1, 4, 16),
        compression=33005,
        compressionargs={"level": 38, "codecformat": "j2k"},
    )
    _timed("without the network: 40x JPEG 2000", lambda: extract(jpeg2000), 1, "s a mm²")
    angles = np.linspace(0, 2 * np.pi, 200_000, endpoint=False)
    outline = shapely.Polygon(
        4000 + (3700 + 150 * np.sin(300 * angles))[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    )
    (roi := folder / "roi.geojson").write_text(json.dumps(shapely.geometry.mapping(outline)))
    _timed(
        "without the network: a ROI of 200,000 vertices",
        lambda: extract(slides["40x JPEG"], roi),
        outline.area / 16e6,
        "s a mm²",
    )

    with load_features(extract(slides["40x JPEG"])) as file:
        _timed(f"load_features(...).nuclei, {len(file.nuclei):,} rows", lambda: file.nuclei)
    for side in (256, 1000, 4000):
        rgb = scene.pattern[:side, :side]
        _timed(f"segment_nuclei, {side} px square", lambda rgb=rgb: segment_nuclei(rgb, device="cpu"))
    dense = segment_nuclei(scene.pattern, device="cpu").labels
    for what, labels in (
        ("dense", dense),
        ("sparse", dense * (dense % 100 == 0)),
        ("one huge object", np.ones((1000, 1000), int)),
    ):
        rgb = scene.pattern[: len(labels), : len(labels)]
        _timed(
            f"measure_nuclei, {len(labels)} px square, {what}",
            lambda rgb=rgb, labels=labels: measure_nuclei(rgb, labels),
        )
