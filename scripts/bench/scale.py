"""Memory, growth with the slide's size, and start-up, through the command line."""

import subprocess
import sys
import time
from pathlib import Path

import torch

from scripts.bench.common import Cost, Scene, best_of, command_cost, show
from scripts.support.networks import seeded_hovernet
from scripts.support.slides import write_mosaic


def _extract(scene: Scene, slide: Path, *options: str) -> Cost:
    return command_cost(
        "extract", f"slide={slide}", f"out={scene.folder / 'scale'}", "overwrite=true", "device=cpu", *options
    )


def memory(scene: Scene) -> None:
    _extract(scene, scene.slide(256, 256), "nuclei=lite")
    start = _extract(scene, scene.slide(256, 256), "nuclei=lite")
    one, ten = (_extract(scene, scene.slide(*size), "nuclei=lite") for size in ((4000, 4000), (20_000, 8000)))
    show(
        "peak memory with lite, 1 and 10 mm²",
        f"{one.peak_gb:.2f} and {ten.peak_gb:.2f} GB",
        ten.peak_gb < min(3, 1.25 * one.peak_gb),
        "3 GB and 1.25x",
    )
    rates = (one.seconds - start.seconds, (ten.seconds - start.seconds) / 10)
    show(
        "seconds a mm², less start-up, at 1 and 10 mm²",
        f"{rates[0]:.1f} and {rates[1]:.1f}",
        rates[1] < 1.15 * rates[0],
        "linear",
    )
    show("file size a mm²", f"{(scene.folder / 'scale/mosaic-20000x8000.h5').stat().st_size / 1e7:.1f} MB")
    torch.save(seeded_hovernet(), weights := scene.folder / "seeded.pth")
    hovernet = _extract(scene, scene.slide(656, 492), f"nuclei.weights={weights}")
    show("peak memory with HoVer-Net, 12 windows", f"{hovernet.peak_gb:.2f} GB", hovernet.peak_gb < 3, "3 GB")


def glass(scene: Scene) -> None:
    size, tissue = (100_000, 100_000), (4000, 4000)
    pyramid = write_mosaic(scene.folder / "pyramid.svs", scene.pattern, size, tissue, levels=(1, 4, 16, 32))
    alone, amid = (_extract(scene, slide, "nuclei=lite") for slide in (scene.slide(*tissue), pyramid))
    show(
        "1 mm² alone, and on 100,000 px square of glass",
        f"{alone.seconds:.1f} and {amid.seconds:.1f} s, {amid.peak_gb:.2f} GB",
        amid.peak_gb < 3,
        "3 GB",
    )
    flat = _extract(
        scene, write_mosaic(scene.folder / "flat.svs", scene.pattern, size, tissue, levels=(1,)), "stage=tissue"
    )
    show("its mask without a pyramid", f"{flat.seconds:.0f} s, {flat.peak_gb:.2f} GB", flat.peak_gb < 3, "3 GB")


def startup(scene: Scene) -> None:
    slowest = max(
        min(command_cost(name, "--help").seconds for _ in range(2)) for name in ("extract", "train", "predict")
    )
    show("--help", f"{slowest:.2f} s", slowest <= 1, "1 s")
    importing = best_of(
        3, lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True), time.perf_counter
    )
    ours = min(_extract(scene, scene.slide(256, 256), "nuclei=lite").seconds for _ in range(3))
    show(
        "extract of one patch, and torch's import",
        f"{ours:.2f} and {importing:.2f} s",
        ours <= importing + 2,
        "2 s more",
    )
