"""Choosing a device, and the state that torch is held in while slides are processed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch

from pathomics.core.errors import PathomicsError
from pathomics.core.threads import Threads


def resolve_devices(name: str) -> list[torch.device]:
    """The devices that `device=` names: `auto` and `cuda` mean every visible GPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise PathomicsError(f"device={name} is unknown. Use auto, cpu, cuda or cuda:N.")
    gpus = [] if name == "cpu" or not torch.cuda.is_available() else range(torch.cuda.device_count())
    chosen = [torch.device("cuda", index) for index in gpus if name in ("auto", "cuda", f"cuda:{index}")]
    if not chosen and name.startswith("cuda"):
        raise PathomicsError(f"device={name} was asked for, but torch sees {len(gpus)} CUDA devices. Use device=auto.")
    return chosen or [torch.device("cpu")]


def _prepare_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


@contextmanager
def compute_threads(count: int | None) -> Iterator[Threads]:
    """Threads that each work alone, so that values do not depend on how many there are.

    TF32 is off meanwhile, because it would give float32 on CUDA only three digits.
    """
    torch_threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        with (
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
            Threads(count, _prepare_thread) as threads,
        ):
            yield threads
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)
