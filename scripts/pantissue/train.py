"""Train a nucleus network for any organ, from `lite`. Run it again to resume, with more steps if wanted.

python -m scripts.pantissue.train DATA RUN
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from pathomics.nuclei.networks import LITE_WEIGHTS
from pathomics.nuclei.truth import distance_maps
from scripts.lite.augment import MARGIN, random_view, rescan, restain
from scripts.lite.train import average_and_optimiser, slopes
from scripts.pantissue.examples import BACKGROUND, NUCLEUS, UNKNOWN, Example, read_examples
from scripts.pantissue.network import TYPE_NAMES, PanTissue

BATCH, CROP_PX, LEARNING_RATE, WARM_UP_STEPS = 8, 192, 7e-4, 200
SHARES = {"pannuke": 0.3, "consep": 0.17, "monuseg": 0.12, "cpm15": 0.015, "gbm40": 0.015, "brca_m2c": 0.12}
SHARES |= {"monusac": 0.03, "tumour-free": 0.13, "carcinoma": 0.1}


def draw(example: Example, rng: np.random.Generator) -> tuple[NDArray, ...]:
    """An augmented crop: pixels, distance maps, where they are known, `known`, `allowed` and each type's floor."""
    size = np.array(example.known.shape[::-1])
    reach = np.minimum(0.45 * CROP_PX, size / 2)
    warp = random_view(rng.uniform(reach, size - reach), CROP_PX, rng, zoom=1.18)
    inner = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    labels = warp(example.labels, cv2.INTER_NEAREST)
    known, allowed = (warp(plane, cv2.INTER_NEAREST)[inner] for plane in (example.known + 1, example.allowed))
    rgb = warp(example.rgb, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)[inner]
    if rng.random() < 0.75:
        rgb = rescan(restain(rgb, labels[inner] * (rng.random() < 0.3), rng), rng)
    rgb[known == 0] = 255  # beyond the image, as the slide reader shows it
    floors = np.float32(example.floor[1]) * (np.array(TYPE_NAMES) == example.floor[0])
    outlined = np.float32(example.labels.any())
    return rgb, distance_maps(labels)[:, *inner], outlined, np.where(known, known - 1, BACKGROUND), allowed, floors


def outline_loss(logit: Tensor, predicted: Tensor, distances: Tensor, outlined: Tensor, known: Tensor) -> Tensor:
    """HoVer-Net's terms. Dots say only where there is a nucleus, and where there is none."""
    outlined = outlined[:, None, None]
    inside = (known == NUCLEUS).float()
    weight = (known != UNKNOWN) * (outlined + (1 - outlined) * (0.3 + inside))
    presence = functional.binary_cross_entropy_with_logits(logit, inside, weight)
    probability, inside = logit.sigmoid() * outlined, inside * outlined
    dice = 1 - (2 * (probability * inside).sum() + 1) / (probability.sum() + inside.sum() + 1)
    error = (predicted - distances) * outlined[:, None]
    slope = (slopes(error).square() * inside[:, None, 1:-1, 1:-1]).sum() / (inside.sum() + 100)
    return 1.5 * presence + dice + 6 * (error.square() * (1 + 2 * inside[:, None])).mean() + 2 * slope


def type_loss(type_logits: Tensor, logit: Tensor, known: Tensor, allowed: Tensor, floors: Tensor) -> Tensor:
    """The likelihood of the allowed types, and of each floor's type for the pixels that are nearest to it."""
    logit, known, allowed = (plane[:, 2::4, 2::4] for plane in (logit.detach(), known, allowed))
    nuclear = (((known == NUCLEUS) | ((known == UNKNOWN) & (logit > 0))) & (allowed > 0)).float()
    logs = type_logits.log_softmax(1)
    options = (allowed[:, None] >> torch.arange(logs.shape[1], device=logs.device)[:, None, None]) & 1 > 0
    losses = -0.97 * logs.masked_fill(~options, -30).logsumexp(1) - 0.03 * logs.mean(1)
    wanted = (logs * (floors > 0)[:, :, None, None]).sum(1)
    ranks = wanted.detach().masked_fill(nuclear == 0, -torch.inf).flatten(1).argsort(1, descending=True).argsort(1)
    nearest = (ranks < (floors.sum(1) * nuclear.sum((1, 2)))[:, None]).view_as(wanted)
    # Between equal weights for pixels and for crops, so that crowded crops do not drown the others.
    weights = nuclear / (nuclear.sum((1, 2), keepdim=True) + 50).sqrt()
    return ((losses - 0.6 * wanted * nearest) * weights).sum() / (weights.sum() + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds consep, nuclei and atlas")
    parser.add_argument("run", type=Path, help="folder for the state and the checkpoints")
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    args.run.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)

    examples = [example for example in read_examples(args.data) if not example.held_aside]
    sources, sizes = np.array([one.source for one in examples]), np.sqrt([one.known.size for one in examples])
    chances = np.array([SHARES[source] / sizes[sources == source].sum() for source in sources]) * sizes
    network = PanTissue()
    parent = {name: value for name, value in load_file(LITE_WEIGHTS).items() if not name.startswith("type_")}
    network.load_state_dict(parent, strict=False)
    network.to(args.device, memory_format=torch.channels_last)
    average, optimiser = average_and_optimiser(network)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    state_path, done, spent = args.run / "state.pt", 0, 0.0
    if state_path.exists():
        state = torch.load(state_path, weights_only=True)
        done, spent = state["step"], state["cpu_s"]
        for name, part in parts.items():
            part.load_state_dict(state[name])

    forward, losses = torch.compile(network), []
    for step in range(done + 1, args.steps + 1):
        rng = np.random.default_rng(step)
        crops = (draw(examples[index], rng) for index in rng.choice(len(examples), BATCH, p=chances / chances.sum()))
        rgb, distances, outlined, known, allowed, floors = (
            torch.from_numpy(np.stack(part)).to(args.device) for part in zip(*crops, strict=True)
        )
        for group in optimiser.param_groups:
            group["lr"] = LEARNING_RATE * min(step / WARM_UP_STEPS, 1, 0.01 + 2.5 * (1 - step / args.steps))
        logit, predicted, type_logits = forward(rgb.permute(0, 3, 1, 2) / 255)
        outlines = outline_loss(logit, predicted, distances, outlined, known)
        types = type_loss(type_logits, logit, known, allowed, floors)
        optimiser.zero_grad()
        (outlines + types).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        average.update_parameters(network)
        losses.append((outlines.item(), types.item()))
        if step % 100 == 0:
            progress = {"step": step, "cpu_s": spent + time.process_time()}
            print(progress, np.mean(losses[-100:], axis=0).round(4), flush=True)
            unfinished = state_path.with_suffix(".partial")
            torch.save(progress | {name: part.state_dict() for name, part in parts.items()}, unfinished)
            unfinished.replace(state_path)
        if step % 2000 == 0 or step == args.steps:
            tensors = {
                name: (value.half() if value.ndim > 1 else value).contiguous()
                for name, value in average.module.state_dict().items()
            }
            save_file(tensors, args.run / f"step{step:06d}.safetensors")


if __name__ == "__main__":
    main()
