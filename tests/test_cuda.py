"""The GPU's path against float32 on a CPU. Without a GPU, the same settings run on the CPU. Nothing is downloaded."""

import json

import numpy as np
import pytest
import shapely
import torch
import torchvision

from pathomics import load_features, segment_nuclei
from pathomics.adaptation.run import run_adaptation
from pathomics.adaptation.settings import AdaptSettings, ParentSettings
from pathomics.core.threads import Threads
from pathomics.extraction.extractor import Extractor
from pathomics.extraction.jobs import Plan, SlideJob
from pathomics.extraction.settings import ExtractionSettings
from pathomics.networks.devices import compute_threads
from pathomics.networks.settings import ComputeSettings, EncoderSettings
from pathomics.nuclei.finder import load_finder
from pathomics.nuclei.matching import match_nuclei
from pathomics.nuclei.models.small import shipped_weights
from pathomics.nuclei.segment import segment_slide
from pathomics.nuclei.settings import NucleiSettings
from pathomics.nuclei.training.fields import Field, Rule
from pathomics.nuclei.training.fit import Schedule, Training
from pathomics.nuclei.weights_file import SmallNetwork
from pathomics.slides.reader import ScaledSlide, Slide
from pathomics.slides.sources import ArraySource
from scripts.bench.plain_hovernet import plain_hovernet
from scripts.support.networks import encode_maps, seeded_hovernet, seeded_window, stand_in
from scripts.support.slides import write_slide
from tests.support import discs, lattice


def test_hovernet_in_batches_equals_the_plain_network(data, device, tmp_path):
    torch.save(weights := seeded_hovernet(), tmp_path / "w.pth")
    windows = [seeded_window(), seeded_window()[::-1].copy()]
    with torch.inference_mode():
        expected = plain_hovernet(weights, torch.from_numpy(np.stack(windows)).permute(0, 3, 1, 2) / 255)[:, 1:3]
    # HoVer-Net in half precision takes minutes on a CPU, where lite stands in for it below.
    for precision, tolerance in [("float32", 1e-4), ("float16", 1e-2)][: 1 + (device.type == "cuda")]:
        compute = ComputeSettings(precision=precision, batch_size=3)
        runner = load_finder(NucleiSettings(weights=str(tmp_path / "w.pth")), device, compute).runner
        with compute_threads(1):
            ours = torch.stack([distances for _, distances in runner(windows)]).cpu()
        assert (ours - expected).norm() / expected.norm() < tolerance
        assert runner.precisions_used == {precision}


def test_seams_with_batches_that_cross_blocks(device):
    truth = discs((2100, 2100), lattice((2100, 2100), 29))
    scaled = ScaledSlide(Slide(ArraySource(encode_maps(truth, 1)), "test", 0.25), 0.25)
    assert (
        match_nuclei(truth, segment_slide(scaled, stand_in(device=device, batch_size=32)).labels).panoptic_quality == 1
    )


def test_extraction_in_half_precision_agrees_and_is_recorded(device, tissue, tmp_path):
    torch.manual_seed(0)
    torch.save(torchvision.models.resnet50().state_dict(), tmp_path / "resnet.pth")
    settings = ExtractionSettings(
        nuclei=NucleiSettings("lite", window_px=320), encoder=EncoderSettings(weights=str(tmp_path / "resnet.pth"))
    )
    job = SlideJob(write_slide(tmp_path / "a.svs", tissue[:256, :512]), "a")
    Extractor(Plan(tmp_path / "full", settings, ComputeSettings(precision="float32")), torch.device("cpu"))(job)
    Extractor(Plan(tmp_path / "half", settings, ComputeSettings(precision="float16", batch_size=3)), device)(job)
    with load_features(tmp_path / "full/a.h5") as full, load_features(tmp_path / "half/a.h5") as half:
        assert [one.file["nuclei"].attrs["precision"] for one in (full, half)] == ["float32", "float16"]
        assert len(half.nuclei) == pytest.approx(len(full.nuclei), rel=0.03)
        np.testing.assert_allclose(half.embeddings, full.embeddings, atol=1e-4 * full.embeddings.max())
        assert half.stages == full.stages


def test_a_training_step_has_the_cpus_loss(device, tissue, tmp_path):
    field = Field("a", tissue[:200, :200])
    field.add_region(np.ones((200, 200), bool), Rule.without("tumour", main="epithelium", floor=0.5))
    field.add_outlines(discs((200, 200), [(60, 60)]), {1: Rule(("stroma",))})
    network, schedule = SmallNetwork.load(shipped_weights("pantissue")).module, Schedule(2, 2, 96, 1e-5, 0.5, True)
    with Threads(1) as threads:
        losses = [
            list(Training(network, schedule, one, tmp_path / name).run([field], np.ones(1), threads))
            for name, one in (("a", torch.device("cpu")), ("b", device))
        ]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_adapted_weights_from_the_device_run_on_a_cpu(device, tissue, tmp_path):
    write_slide(tmp_path / "a.svs", tissue[:200, :520])
    region = {"type": "Feature", "geometry": shapely.box(0, 0, 520, 200).__geo_interface__}
    (tmp_path / "a.geojson").write_text(json.dumps(region | {"properties": {"classification": {"name": "no tumour"}}}))
    settings = AdaptSettings(
        str(tmp_path / "a.svs"), tmp_path / "a.geojson", steps=3, device=str(device), nuclei=ParentSettings("pantissue")
    )
    weights = run_adaptation(settings, tmp_path / "out")
    assert SmallNetwork.load(weights).digest != SmallNetwork.load(shipped_weights("pantissue")).digest
    before, after = (
        segment_nuclei(tissue[:256, :256], model="pantissue", weights=one, device="cpu").labels
        for one in (None, weights)
    )
    assert match_nuclei(before, after).panoptic_quality > 0.5
