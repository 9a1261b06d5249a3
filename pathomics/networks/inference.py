"""Running a network over a stream of images, on a CPU or a GPU."""

import copy
import itertools
import logging
import os
import re
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from pathomics.core.errors import DeviceError, PathomicsError, SetupError
from pathomics.core.threads import Threads, ordered_map
from pathomics.networks.devices import DEVICE_TOLERANCE, card_error, make_current, relative_error
from pathomics.networks.precision import GuardedNetwork, Outputs

log = logging.getLogger(__name__)

# Two streams let one batch be copied and checked while the other is computed.
_GPU_STREAMS = 2
_MOST_WAITING_JOBS = 32
_GPU_BATCH_PIXELS = 32 * 256 * 256
# HoVer-Net's float32 activations, with room for cuDNN's workspace.
_GPU_BYTES_A_PIXEL = 8_000
# Short of workspace, cuDNN and cuBLAS raise a plain RuntimeError with one of these.
_NO_ROOM = re.compile(
    r"out of memory|ALLOC\w*_FAILED|unable to find an? (engine|valid cuDNN)|CUDNN_STATUS_(INTERNAL|NOT_SUP)", re.I
)


def fold_batch_norms(module: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution declared just before it, in place."""
    for parent in list(module.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return module


def _as_input(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2) / 255


class Runner:
    """Takes uint8 RGB images of one size through `module` (input in 0..1), and its float32 outputs through `finish`.

    On a GPU, the first batch must agree with the CPU's. A batch that does not fit is halved.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        device: torch.device,
        *,
        side_px: int,
        finish: Callable[[Outputs], Outputs] = tuple,
        precisions: Sequence[str] = (),
        fusable: bool = False,
        batch_size: int | None = None,
        compile: bool = False,
    ) -> None:
        self.name, self.device, self._finish = name, device, finish
        self.batch_size = batch_size or self._fitting_batch_size(side_px)
        if compile and not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
            raise SetupError("compile=true needs a compiler, and none was found. Install g++, or leave it out.")
        module = module.eval().requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._on_cpu: nn.Module | None = None
        if device.type != "cpu":
            self._on_cpu, module = module, copy.deepcopy(module).to(device)
        self.network = GuardedNetwork(name, module, device, precisions, fusable, compile)
        self._first_batch = threading.Lock()
        self._thread = threading.local()
        self._gpu_threads = (
            ThreadPoolExecutor(_GPU_STREAMS, name, make_current, (device,)) if device.type == "cuda" else None
        )
        self.precisions_used = self.network.used

    @property
    def needs_samples(self) -> bool:
        """Whether each slide must be shown to `prepare`."""
        return "int8" in self.network.precisions

    @torch.inference_mode()
    def prepare(self, samples: Sequence[NDArray]) -> None:
        """On a CPU, choose the precision by typical images and not by the first, which may be glass."""
        rgb = _as_input(torch.from_numpy(np.stack(samples)))
        self.network.choose(rgb[-2:], rgb[:-2] if len(rgb) > 8 else rgb)

    def _fitting_batch_size(self, side_px: int) -> int:
        if self.device.type != "cuda":
            return 1  # one image stays in a core's cache
        free_bytes, _ = torch.cuda.mem_get_info(self.device)
        pixels = min(_GPU_BATCH_PIXELS, free_bytes // (_GPU_BYTES_A_PIXEL * _GPU_STREAMS))
        return max(1, pixels // side_px**2)

    def stream[T](self, threads: Threads, jobs: Iterable[tuple[T, list[NDArray]]]) -> Iterator[tuple[T, list[Outputs]]]:
        """For each (tag, images), in order, yield (tag, each image's outputs). Batches run across jobs."""
        waiting: deque[tuple[T, int]] = deque()

        def batches() -> Iterator[list[NDArray]]:
            queued: list[NDArray] = []
            for tag, images in jobs:
                waiting.append((tag, len(images)))
                queued += images
                while len(queued) >= self.batch_size:
                    batch = queued[: self.batch_size]
                    queued = queued[len(batch) :]
                    yield batch
                if len(waiting) > _MOST_WAITING_JOBS:
                    yield queued
                    queued = []
            yield queued

        ahead = 2 * (_GPU_STREAMS if self._gpu_threads else threads.count)
        ready: list[Outputs] = []
        for outputs in ordered_map(self._gpu_threads or threads, self, batches(), ahead):
            ready += outputs
            while waiting and waiting[0][1] <= len(ready):
                tag, count = waiting.popleft()
                yield tag, ready[:count]
                ready = ready[count:]

    def __call__(self, images: Sequence[NDArray]) -> list[Outputs]:
        """Each image's outputs, left on the device."""
        results: list[Outputs] = []
        while len(results) < len(images):
            size = self.batch_size
            try:
                results += self._run_batch(images[len(results) : len(results) + size], size)
            except RuntimeError as error:
                full = isinstance(error, torch.OutOfMemoryError)
                if not (full or _NO_ROOM.search(str(error))) or (size == 1 and not full):
                    raise
                if size == 1:
                    raise (DeviceError if self._gpu_threads else PathomicsError)(
                        f"{self.name} does not fit in the memory of {self.device}. Free it, or use device=cpu."
                    ) from error
                self.batch_size = min(self.batch_size, size // 2)
                log.warning("%s ran out of memory; going on with batches of %d.", self.name, self.batch_size)
        return results

    @torch.inference_mode()
    def _run_batch(self, images: Sequence[NDArray], size: int) -> list[Outputs]:
        on_gpu = self.device.type == "cuda"
        # cuDNN picks its algorithm by shape, so a short batch is filled up to keep the values the same.
        filled = [*images, *[images[-1]] * (size - len(images) if on_gpu else 0)]
        pixels = torch.empty((len(filled), *images[0].shape), dtype=torch.uint8, pin_memory=on_gpu)
        np.stack(filled, out=pixels.numpy())
        with self._own_stream():
            rgb = _as_input(pixels.to(self.device, non_blocking=True))
            with self._first_batch:
                if self._on_cpu is not None:
                    self._check_card(self._on_cpu, rgb, pixels[: len(images)])
                    self._on_cpu = None
            outputs = self._finish(self.network(rgb))
        for output in outputs:
            if output.is_cuda:  # it is read on the default stream, which its memory must outlast
                output.record_stream(torch.cuda.default_stream(self.device))
        return list(zip(*(output[: len(images)] for output in outputs), strict=True))

    @contextmanager
    def _own_stream(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.device.type == "cuda":
                if not hasattr(self._thread, "stream"):
                    self._thread.stream = torch.cuda.Stream(self.device)
                    self._thread.stream.wait_stream(torch.cuda.default_stream(self.device))
                stack.enter_context(torch.cuda.stream(self._thread.stream))
                stack.callback(self._thread.stream.synchronize)
            yield

    def _check_card(self, on_cpu: nn.Module, rgb: Tensor, pixels: Tensor) -> None:
        # A whole batch of HoVer-Net would take a CPU minutes.
        rows = sorted({0, len(pixels) - 1})
        for found, expected in zip(self.network.exact(rgb), on_cpu(_as_input(pixels[rows])), strict=True):
            if not (error := relative_error(found.cpu()[rows], expected)) <= DEVICE_TOLERANCE:
                raise card_error(self.device, f"{self.name}'s first batch differs from the CPU's by {error:.1%}")
        log.debug("%s on %s agrees with the CPU.", self.name, self.device)
