"""What TIAToolbox gives, and how long it takes. Runs in `.venv-tiatoolbox`, on one core, and writes to FOLDER.

python -m scripts.peers.tiatoolbox_side network FOLDER    its module's outputs, with seeded weights that it saves
python -m scripts.peers.tiatoolbox_side decode FOLDER     its nuclei for FOLDER/maps.npz
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from tiatoolbox.models.architecture.hovernet import HoVerNet

from scripts.support.networks import seeded_hovernet, seeded_window


def network(folder: Path) -> None:
    module = HoVerNet(num_types=6, mode="fast").eval()
    module.load_state_dict(seeded_hovernet())
    torch.save(module.state_dict(), folder / "weights.pth")
    window = torch.from_numpy(seeded_window()).permute(2, 0, 1)[None].float().contiguous()
    seconds = []
    with torch.inference_mode():
        for _ in range(3):
            started = time.process_time()
            outputs = module(window)
            seconds.append(time.process_time() - started)
    maps = torch.cat([outputs["np"][:, 1:] - outputs["np"][:, :1], outputs["hv"], outputs["tp"]], 1)[0]
    np.savez(folder / "network.npz", maps=maps.numpy(), seconds=min(seconds))


def decode(folder: Path) -> None:
    maps = np.load(folder / "maps.npz")
    all_labels, all_types, seconds = [], [], 0.0
    for kinds, distances in zip(maps["kinds"], maps["distances"], strict=True):
        nucleus, types = (kinds > 0).astype(np.float32)[..., None], (np.maximum(kinds, 1) - 1)[..., None]
        offsets = np.ascontiguousarray(distances.transpose(1, 2, 0))
        started = time.process_time()
        labels = HoVerNet._proc_np_hv(nucleus, offsets)
        found = HoVerNet.get_instance_info(labels, types, verbose=False)
        seconds += time.process_time() - started
        type_of = np.zeros(labels.max() + 1, np.uint8)
        type_of[list(found)] = [nucleus["type"] for nucleus in found.values()]
        all_labels.append(labels)
        all_types.append(type_of[labels])
    np.savez(folder / "nuclei.npz", labels=all_labels, types=all_types, seconds=seconds)


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    {"network": network, "decode": decode}[sys.argv[1]](Path(sys.argv[2]))
