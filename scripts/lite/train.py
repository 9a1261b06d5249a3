"""Train `lite` on CoNSeP's training images. Run it again with the same arguments to resume.

python -m scripts.lite.train CONSEP/train RUN
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from pathomics.nuclei.lite import Lite
from scripts.lite.augment import Crops
from scripts.lite.datasets import HELD_ASIDE, read_training_images

BATCH, CROP_PX, LEARNING_RATE, WARM_UP_STEPS = 8, 160, 1.2e-3, 200


def slopes(distances: Tensor) -> Tensor:
    """The horizontal slope of the first map and the vertical slope of the second, which the decoder cuts along."""
    across = distances[:, 0, 1:-1, 2:] - distances[:, 0, 1:-1, :-2]
    down = distances[:, 1, 2:, 1:-1] - distances[:, 1, :-2, 1:-1]
    return torch.stack([across, down], 1)


def loss_of(outputs: tuple[Tensor, Tensor, Tensor], distances: Tensor, types: Tensor) -> Tensor:
    """HoVer-Net's terms, with types judged inside nuclei only."""
    logit, predicted, type_logits = (output.float() for output in outputs)
    inside = (types > 0).float()
    area = inside.sum() + 100
    probability = logit.sigmoid()
    dice = 1 - (2 * (probability * inside).sum() + 1) / (probability.sum() + inside.sum() + 1)
    error = predicted - distances
    slope = (slopes(error).square() * inside[:, None, 1:-1, 1:-1]).sum() / area
    distance = (error.square() * (1 + 2 * inside[:, None])).mean()
    kind = functional.cross_entropy(
        type_logits, types[:, 2::4, 2::4] - 1, ignore_index=-1, reduction="sum", label_smoothing=0.05
    )
    outline = functional.binary_cross_entropy_with_logits(logit, inside) + dice
    return outline + 4 * distance + 2 * slope + 0.5 * kind * 16 / area


def average_and_optimiser(network: torch.nn.Module) -> tuple[AveragedModel, torch.optim.AdamW]:
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.998), use_buffers=True)
    kernels = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    others = [parameter for parameter in network.parameters() if parameter.ndim == 1]
    optimiser = torch.optim.AdamW(
        [{"params": kernels, "weight_decay": 0.05}, {"params": others, "weight_decay": 0.0}], fused=True
    )
    return average, optimiser


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="CoNSeP's train folder")
    parser.add_argument("run", type=Path, help="folder for the state and the checkpoints")
    parser.add_argument("--steps", type=int, default=36_000)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    args.run.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)

    crops = Crops([image for image in read_training_images(args.data) if image.name not in HELD_ASIDE], CROP_PX)
    network = Lite()
    network.trunk.load_imagenet(load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")))
    network.to(args.device, memory_format=torch.channels_last)
    average, optimiser = average_and_optimiser(network)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    state_path, done = args.run / "state.pt", 0
    if state_path.exists():
        state = torch.load(state_path, weights_only=True)
        done = state["step"]
        for name, part in parts.items():
            part.load_state_dict(state[name])

    forward = torch.compile(network)
    started, losses = time.monotonic(), []
    for step in range(done + 1, args.steps + 1):
        rng = np.random.default_rng(step)
        batch = zip(*(crops.draw(rng) for _ in range(BATCH)), strict=True)
        rgb, distances, types = (torch.from_numpy(np.stack(part)).to(args.device) for part in batch)
        for group in optimiser.param_groups:
            group["lr"] = LEARNING_RATE * min(step / WARM_UP_STEPS, 1, 0.01 + 2 * (1 - step / args.steps))
        with torch.autocast(args.device, torch.bfloat16):
            outputs = forward(rgb.permute(0, 3, 1, 2) / 255)
        loss = loss_of(outputs, distances, types.long())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        average.update_parameters(network)
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"step {step} loss {np.mean(losses[-100:]):.4f} {time.monotonic() - started:.0f} s", flush=True)
            unfinished = state_path.with_suffix(".partial")
            torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, unfinished)
            unfinished.replace(state_path)
        if step % 2000 == 0 or step == args.steps:
            tensors = {
                name: (value.half() if value.ndim > 1 else value).contiguous()
                for name, value in average.module.state_dict().items()
            }
            save_file(tensors, args.run / f"step{step:06d}.safetensors")


if __name__ == "__main__":
    main()
