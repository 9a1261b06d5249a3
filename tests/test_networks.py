import pickle
from collections import Counter
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file

from pathomics import PathomicsError, segment_nuclei
from pathomics.networks.encoder import RESNET_REPOSITORY, load_encoder
from pathomics.networks.settings import ComputeSettings, EncoderSettings
from pathomics.networks.weights import download
from pathomics.nuclei.finder import load_finder
from pathomics.nuclei.hovernet import HoverNet
from pathomics.nuclei.matching import match_nuclei
from pathomics.nuclei.models.small import shipped_weights
from pathomics.nuclei.settings import NucleiSettings
from pathomics.nuclei.weights_file import TYPE_NAMES
from pathomics.slides.box import Box
from pathomics.slides.reader import Slide
from scripts.support.networks import seeded_hovernet, seeded_window
from scripts.support.nuclei_sets import read_whole_images
from scripts.support.slides import write_slide
from tests.support import extract, run

CPU = torch.device("cpu")
LITE_WEIGHTS = shipped_weights("lite")


@pytest.fixture(scope="module")
def seeded(data):
    return seeded_hovernet()


def load(path):
    return load_finder(NucleiSettings(weights=str(path)), CPU, ComputeSettings())


def test_hovernet_equals_tiatoolbox(seeded):
    # Every ninth pixel of what `scripts.peers.tiatoolbox_side network` gave with TIAToolbox 2.1.3.
    expected = np.load(Path(__file__).parent / "reference/hovernet_seeded.npy")
    with torch.inference_mode():
        logit, distances, types = HoverNet(seeded)(torch.from_numpy(seeded_window())[None].permute(0, 3, 1, 2) / 255)
    ours = torch.cat([logit[:, None], distances, types], 1)[0]
    assert ours.shape == (9, 164, 164)
    np.testing.assert_allclose(ours[:, ::9, ::9], expected, rtol=1e-4, atol=1e-5)


def test_both_checkpoint_forms_are_the_same_weights(seeded, tmp_path):
    torch.save(seeded, tmp_path / "tiatoolbox.pth")
    wrapped = {"desc": {f"module.{name}": value for name, value in seeded.items()}}
    torch.save(wrapped, tmp_path / "hover_net.tar")
    assert load(tmp_path / "tiatoolbox.pth").weights == load(tmp_path / "hover_net.tar").weights


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d1.shortcut.weight": None}, "lacks d1.shortcut.weight"),
        ({"extra.weight": torch.ones(1)}, "also holds extra.weight"),
        ({"decoder.tp.u0.conv.weight": torch.ones(5, 64, 1, 1)}, r"has shape \(5, 64, 1, 1\)"),
        ({"conv0.bn.bias": torch.full((64,), torch.nan)}, "not finite"),
    ],
)
def test_loading_is_strict(seeded, tmp_path, change, message):
    torch.save({name: value for name, value in (seeded | change).items() if value is not None}, tmp_path / "w.pth")
    with pytest.raises(PathomicsError, match=message):
        load(tmp_path / "w.pth")


def test_code_in_a_checkpoint_is_never_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "w.pth").write_bytes(pickle.dumps(Touches(), 2))
    with pytest.raises(PathomicsError, match="never run"):
        load(tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()


def test_missing_weights_name_the_file_and_both_ways_on(monkeypatch):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(PathomicsError, match=r"hovernet_fast-pannuke\.pth.*nuclei\.weights=.*nuclei=pantissue"):
        load_finder(NucleiSettings(), CPU, ComputeSettings())


def test_hovernet_runs_from_a_file_and_states_its_estimate_first(seeded, tissue, tmp_path):
    torch.save(seeded, tmp_path / "w.pth")
    slide = write_slide(tmp_path / "a.svs", tissue[:160, :300])
    lines = run(
        "extract", f"slide={slide}", f"nuclei.weights={tmp_path / 'w.pth'}", f"out={tmp_path}", "device=cpu"
    ).stderr
    assert 0 < lines.index("HoVer-Net on a CPU: an estimated") < lines.index("a: done")


def test_pmenv_equals_torchvision(tissue, tmp_path):
    reference = torchvision.models.resnet50().eval()
    reference.load_state_dict(load_file(download(RESNET_REPOSITORY, "model.safetensors", "")))
    stages = torch.nn.Sequential(*list(reference.children())[:7])
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with extract(write_slide(tmp_path / "a.svs", tissue[:512, :768]), tmp_path, families=["pMENV"]) as slide:
        assert slide.coords.tolist() == [[x, y] for y in (0, 256) for x in (0, 256, 512)]
        patches = [torchvision.transforms.ToTensor()(tissue[y : y + 256, x : x + 256]) for x, y in slide.coords]
        with torch.inference_mode():
            expected = stages(normalise(torch.stack(patches))).mean((2, 3))
        np.testing.assert_allclose(slide.embeddings, expected, atol=1e-4, rtol=1e-4)
        np.testing.assert_allclose(slide.summary, expected.mean(0), atol=1e-4, rtol=1e-4)


def test_other_weights_are_no_resnet():
    with pytest.raises(PathomicsError, match="does not hold a ResNet50"):
        load_encoder(EncoderSettings(weights=str(LITE_WEIGHTS)), CPU, ComputeSettings())


def test_lite_meets_its_targets(data):
    assert LITE_WEIGHTS.stat().st_size <= 8_000_000
    right = []
    for folder in ("consep/test", "monuseg"):
        qualities = []
        for image in read_whole_images(data / folder):
            matching = match_nuclei(image.labels, (found := segment_nuclei(image.rgb)).labels)
            qualities.append(matching.panoptic_quality)
            if image.types is not None:
                types = np.zeros(image.labels.max() + 1, int)
                types[image.labels] = image.types
                named = np.array(TYPE_NAMES)[types[matching.true_labels] - 1]
                right += list(named == np.array(found.types)[matching.found_labels - 1])
        assert np.mean(qualities) >= 0.48
    assert np.mean(right) >= 0.85


def test_pantissue_tells_gastric_glands_from_carcinoma_and_collagen_from_both(data):
    """The biopsy is training tissue, so this only shows that the shipped weights are the trained ones."""
    assert shipped_weights("pantissue").stat().st_size <= 12_000_000
    with Slide.open(data / "slides/gastric_biopsy.svs") as slide:
        images = [slide.read(0, Box(*corner, 512, 512)) for corner in ((10_700, 1600), (7700, 7500))]
    images.append(np.array(Image.open(data / "cases/collagen.png").convert("RGB")))
    glands, carcinoma, collagen = (Counter(segment_nuclei(rgb, model="pantissue").types) for rgb in images)
    assert glands["epithelium"] >= 0.3 * glands.total() > 3 * glands["tumour"]
    assert carcinoma["tumour"] >= 0.4 * carcinoma.total() > 0
    assert collagen["tumour"] <= 3


def test_segmenting_at_20x_finds_the_same_nuclei_at_the_inputs_size(tissue):
    fine = segment_nuclei(tissue[:500, :500])
    coarse = segment_nuclei(np.array(Image.fromarray(tissue[:500, :500]).reduce(2)), mpp=0.5)
    assert (coarse.labels.shape, coarse.labels.dtype) == ((250, 250), np.int32)
    assert np.unique(coarse.labels).tolist() == list(range(len(coarse.types) + 1))
    assert match_nuclei(fine.labels[1::2, 1::2], coarse.labels).panoptic_quality > 0.6


def test_segmenting_glass_or_bad_input():
    assert segment_nuclei(np.full((40, 7, 3), 255, np.uint8)).types == []
    with pytest.raises(PathomicsError, match="uint8 RGB"):
        segment_nuclei(np.zeros((40, 40, 3)))
    with pytest.raises(PathomicsError, match="too coarse"):
        segment_nuclei(np.zeros((40, 40, 3), np.uint8), mpp=2)
