"""Train a teacher, and then `pantissue` from `lite`. Run it again to resume.

python -m scripts.pantissue.train DATA FIELDS RUN
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from pathomics.core.threads import Threads, default_threads
from pathomics.nuclei.models import NON_COMMERCIAL
from pathomics.nuclei.models.small import shipped_weights
from pathomics.nuclei.small import PanTissue
from pathomics.nuclei.training.crops import Batch, draw_batch
from pathomics.nuclei.training.fields import Field
from pathomics.nuclei.training.fit import Schedule, Training
from pathomics.nuclei.weights_file import TYPE_NAMES, SmallNetwork, save_network
from scripts.pantissue.atypia import atypical
from scripts.pantissue.data import read_atlas_fields, read_fields
from scripts.pantissue.teacher import ENCODER, Teacher

#: Of the crops. Within a source, a field's share grows with its side.
SHARES = {"pannuke": 0.26, "consep": 0.16, "monuseg": 0.13, "cpm15": 0.01, "gbm40": 0.01, "brca_m2c": 0.1}
SHARES |= {"monusac": 0.03, "tumour-free": 0.16, "carcinoma": 0.06, "atypia": 0.08}
_TWINS, _CHECKPOINTS = 3, 6


def weighted_fields(sources: dict[str, list[Field]]) -> tuple[list[Field], NDArray[np.float64]]:
    normal = [field for field in sources["tumour-free"] if any(rule.main == "epithelium" for rule in field.rules)]
    with Threads() as threads:
        sources = sources | {"atypia": list(threads.map(atypical, normal * _TWINS, count()))}
    sides = {source: np.sqrt([field.known.size for field in fields]) for source, fields in sources.items()}
    weights = np.concatenate([SHARES[source] * own / own.sum() for source, own in sides.items()])
    return [field for fields in sources.values() for field in fields], weights


def from_lite() -> tuple[SmallNetwork, PanTissue]:
    parent, network = SmallNetwork.load(shipped_weights("lite")), PanTissue(len(TYPE_NAMES))
    shared = {name: value for name, value in parent.module.state_dict().items() if not name.startswith("type_")}
    network.load_state_dict(shared, strict=False)
    return parent, network


def _in_processes(draw: Callable[[int], Batch], steps: range) -> DataLoader:
    """Threads cannot feed a large GPU."""
    return DataLoader(
        steps,
        None,
        collate_fn=draw,
        num_workers=max(default_threads() - 1, 1),
        pin_memory=torch.cuda.is_available(),
        multiprocessing_context="fork",
    )


def steps_of(training: Training, fields: list[Field], weights: NDArray) -> Iterator[int]:
    started, losses = time.monotonic(), []
    for loss in training.run(fields, weights, _in_processes):
        losses.append(loss)
        if training.step % 250 == 0:
            mean, seconds = torch.stack(losses[-250:]).mean(), time.monotonic() - started
            print(f"step {training.step}: loss {mean:.4f}, {seconds:.0f} s", flush=True)
        yield training.step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds consep, nuclei and atlas")
    parser.add_argument("fields", type=Path, help="what scripts.pantissue.atlas wrote")
    parser.add_argument("run", type=Path, help="folder for the states and the checkpoints")
    parser.add_argument("--teacher-steps", type=int, default=5_000)
    parser.add_argument("--steps", type=int, default=15_000)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--encoder", help=f"a file of {ENCODER}'s weights, for a machine with no network")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    fields, weights = weighted_fields(read_fields(args.data, "train", read_atlas_fields(args.fields)))
    # Compiles the kernels and measures the looks once, and not in every process.
    draw_batch(fields[:1], 256, 0, np.random.default_rng(0))
    with Threads() as threads:
        threads.map(lambda field: field.look, fields)

    schedule = Schedule(args.teacher_steps, args.batch, 256, 4e-4, restained=0.6, bfloat16=True)
    teacher = Training(Teacher(len(TYPE_NAMES), args.encoder), schedule, args.device, args.run / "teacher.pt")
    for _ in steps_of(teacher, fields, weights):
        pass
    parent, network = from_lite()
    description = parent.as_parent(network="pantissue", types=TYPE_NAMES, licence=NON_COMMERCIAL)
    schedule = Schedule(args.steps, args.batch, 256, 1.2e-3, restained=0.6, bfloat16=True)
    student = Training(network, schedule, args.device, args.run / "student.pt", teacher.result)
    for step in steps_of(student, fields, weights):
        if (args.steps - step) % max(args.steps // _CHECKPOINTS, 1) == 0:
            save_network(student.result, description, args.run / f"step{step:06d}.safetensors")


if __name__ == "__main__":
    main()
