"""Train `pantissue` from `lite`. Run it again to resume.

python -m scripts.pantissue.train DATA FIELDS RUN
"""

import argparse
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from pathomics.core.threads import Threads
from pathomics.nuclei.models import NON_COMMERCIAL
from pathomics.nuclei.models.small import shipped_weights
from pathomics.nuclei.small import PanTissue
from pathomics.nuclei.training.fields import Field
from pathomics.nuclei.training.fit import Schedule, Training
from pathomics.nuclei.weights_file import TYPE_NAMES, SmallNetwork, save_network
from scripts.pantissue.atypia import atypical
from scripts.pantissue.data import read_atlas_fields, read_fields

#: Of the crops. Within a source, a field's share grows with its side.
SHARES = {"pannuke": 0.26, "consep": 0.16, "monuseg": 0.13, "cpm15": 0.01, "gbm40": 0.01, "brca_m2c": 0.1}
SHARES |= {"monusac": 0.03, "tumour-free": 0.16, "carcinoma": 0.06, "atypia": 0.08}
_TWINS = 3


def weighted_fields(sources: dict[str, list[Field]]) -> tuple[list[Field], NDArray[np.float64]]:
    normal = [field for field in sources["tumour-free"] if any(rule.main == "epithelium" for rule in field.rules)]
    with Threads() as threads:
        sources = sources | {"atypia": list(threads.map(atypical, normal * _TWINS, count()))}
    sides = {source: np.sqrt([field.known.size for field in fields]) for source, fields in sources.items()}
    weights = np.concatenate([SHARES[source] * own / own.sum() for source, own in sides.items()])
    return [field for fields in sources.values() for field in fields], weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds consep, nuclei and atlas")
    parser.add_argument("fields", type=Path, help="what scripts.pantissue.atlas wrote")
    parser.add_argument("run", type=Path, help="folder for the state and the checkpoints")
    parser.add_argument("--steps", type=int, default=22_500)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--bfloat16", action="store_true", help="faster on a GPU, and on a CPU that has it")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)

    fields, weights = weighted_fields(read_fields(args.data, "train", read_atlas_fields(args.fields)))
    parent, network = SmallNetwork.load(shipped_weights("lite")), PanTissue(len(TYPE_NAMES))
    shared = {name: value for name, value in parent.module.state_dict().items() if not name.startswith("type_")}
    network.load_state_dict(shared, strict=False)
    description = parent.as_parent(network="pantissue", types=TYPE_NAMES, licence=NON_COMMERCIAL)
    schedule = Schedule(args.steps, 8, 256, 7e-4, restained=0.6, bfloat16=args.bfloat16)
    training, losses = Training(network, schedule, args.device, args.run / "state.pt"), []
    with Threads(1 if args.device.type == "cpu" else None) as threads:
        for loss in training.run(fields, weights, threads):
            losses.append(loss)
            if training.step % 100 == 0:
                print(f"step {training.step}: loss {np.mean(losses[-100:]):.4f}", flush=True)
            if training.step % 1000 == 0 or training.step == args.steps:
                save_network(training.result, description, args.run / f"step{training.step:06d}.safetensors")


if __name__ == "__main__":
    main()
