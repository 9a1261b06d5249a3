"""The GPU benchmark. It needs no network: HoVer-Net and ResNet50 get seeded weights.

After HoVer-Net has run, the decoder is given `lite`'s maps, which are of real density.

python -m scripts.bench.cuda [--compile]
python -m scripts.bench.cuda --device cpu --batch 1 --batches 1 --side 328      the same code, to try it
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision

from pathomics.extraction.extractor import Extractor
from pathomics.extraction.jobs import Plan, SlideJob
from pathomics.extraction.settings import ExtractionSettings
from pathomics.networks.devices import compute_threads, resolve_devices
from pathomics.networks.settings import ComputeSettings, EncoderSettings
from pathomics.nuclei.settings import NucleiSettings
from scripts.bench.common import Scene, agree, best_of, describe_machine, show, show_ratio
from scripts.bench.plain_hovernet import plain_hovernet
from scripts.support.networks import seeded_hovernet


def _network(extractor: Extractor, scene: Scene, batch: int, batches: int) -> None:
    device, runner = extractor.device, extractor.finder.runner
    windows = [scene.pattern[:256, 100 * (n % 32) :][:, :256] for n in range(batch)]
    weights = {name: value.to(device) for name, value in seeded_hovernet().items()}
    results = {}

    @torch.inference_mode()
    def plain() -> None:
        for _ in range(batches):
            rgb = torch.from_numpy(np.stack(windows)).to(device, torch.float32).permute(0, 3, 1, 2).contiguous()
            results["plain"] = plain_hovernet(weights, rgb / 255).cpu()

    def ours() -> None:
        with compute_threads(None, device) as threads:
            for _, outputs in runner.stream(threads, [(None, windows)] * batches):
                results["ours"] = torch.stack([distances for _, distances in outputs]).cpu()

    theirs, seconds = (1000 * best_of(2, work, time.perf_counter) / (batch * batches) for work in (plain, ours))
    expected = results["plain"][:, 1:3]
    error = float((results["ours"] - expected).norm() / expected.norm())
    agree(error < 0.02, f"with the plain network to {error:.0e}, in {' and '.join(sorted(runner.precisions_used))}")
    # Torch's defaults let cuDNN round float32 convolutions to TF32, and a plain script leaves them so.
    plain_precision = "TF32" if device.type == "cuda" else "float32"
    show_ratio(f"HoVer-Net, a window, against plain eager {plain_precision}", seconds, theirs, 3, "ms")


def _extraction(extractor: Extractor, scene: Scene, side: int) -> None:
    name = extractor.settings.nuclei.model
    extractor(SlideJob(scene.slide(min(side, 2000), min(side, 2000)), "warm-up"))
    slide, watcher = scene.slide(side, side), None
    if extractor.device.type == "cuda":
        card = f"--id=GPU-{torch.cuda.get_device_properties(extractor.device).uuid}"
        query = ["nvidia-smi", card, "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
        watcher = subprocess.Popen(query, stdout=subprocess.PIPE, text=True)
    started = time.perf_counter()
    try:
        outcome = extractor(SlideJob(slide, "timed"))
    finally:
        if watcher:
            watcher.terminate()
    rate = (time.perf_counter() - started) / outcome.area_mm2
    what = f"extraction with {name}, {outcome.area_mm2:.3g} mm², {outcome.nuclei:,} nuclei"
    show(what, f"{rate:.2f} s a mm²", rate <= 1, "1 s")
    samples = [int(word) for word in watcher.communicate()[0].split() if word.isdecimal()] if watcher else []
    if samples:
        show("GPU busy", f"{np.mean(samples):.0f}%", np.mean(samples) >= 80, "80%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--batches", type=int, default=10)
    parser.add_argument("--side", type=int, default=20_000, help="of the slide, in pixels")
    args = parser.parse_args()
    device = resolve_devices(args.device)[0]
    print(describe_machine(), torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU", sep=", ")
    with tempfile.TemporaryDirectory() as name:
        scene = Scene(Path(name))
        torch.manual_seed(0)
        torch.save(seeded_hovernet(), hovernet := f"{name}/hovernet.pth")
        torch.save(torchvision.models.resnet50().state_dict(), resnet := f"{name}/resnet.pth")
        encoder, compute = EncoderSettings(weights=resnet), ComputeSettings(compile=args.compile)
        large, small = (
            Extractor(Plan(scene.folder / one.model, ExtractionSettings(nuclei=one, encoder=encoder), compute), device)
            for one in (NucleiSettings(weights=hovernet), NucleiSettings("pantissue"))
        )
        _network(large, scene, args.batch, args.batches)
        large.finder = scene.replaying(large.finder)
        for extractor in (large, small):
            _extraction(extractor, scene, args.side)


if __name__ == "__main__":
    main()
