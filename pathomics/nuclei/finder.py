"""The nucleus networks with their weights, ready to find nuclei in a stream of blocks."""

import logging
import timeit
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pathomics.core.errors import PathomicsError, listing
from pathomics.core.threads import Threads
from pathomics.networks.inference import Runner
from pathomics.networks.precision import Outputs
from pathomics.networks.settings import ComputeSettings, Precisions
from pathomics.nuclei.decoder import Decoder
from pathomics.nuclei.density import CHANNELS
from pathomics.nuclei.instances import Nuclei
from pathomics.nuclei.models import NETWORKS
from pathomics.nuclei.settings import NucleiSettings
from pathomics.nuclei.weights_file import read_description
from pathomics.slides.grid import BlockPixels, Tiling
from pathomics.slides.reader import ScaledSlide
from pathomics.slides.synthetic import draw_field

log = logging.getLogger(__name__)

COARSEST_MPP = 1.0


def check_resolution(scaled: ScaledSlide) -> None:
    coarsest = max(*scaled.slide.mpp, scaled.mpp)
    if coarsest > COARSEST_MPP * 1.02:
        raise PathomicsError(
            f"{scaled.slide.name} is too coarse for nuclei at {coarsest:g} µm/px; the limit is {COARSEST_MPP:g}. "
            "Use a scan at 10x or more, correct mpp= or target_mpp=, or ask for families=[pMENV] alone."
        )


@dataclass(frozen=True)
class NucleusFinder:
    """A network on a device. `weights` is a digest of its tensors."""

    runner: Runner
    tiling: Tiling
    type_names: tuple[str, ...]
    weights: str

    @classmethod
    def of(
        cls,
        name: str,
        module: nn.Module,
        tiling: Tiling,
        type_names: tuple[str, ...],
        weights: str,
        device: torch.device,
        compute: ComputeSettings,
    ) -> "NucleusFinder":
        """`module` gives a nucleus logit, two distances and type logits, over its whole window or the centre."""

        def finish(outputs: Outputs) -> Outputs:
            logit, distances, type_logits = outputs
            types = type_logits.max(1).indices.to(torch.uint8) + 1
            coarser = logit.shape[1] // types.shape[1]
            kinds = (logit >= 0).unflatten(1, (-1, coarser)) * types.repeat_interleave(coarser, 2)[:, :, None]
            start = (logit.shape[1] - tiling.output_px) // 2
            centre = slice(start, start + tiling.output_px)
            return kinds.flatten(1, 2)[:, centre, centre], distances[:, :, centre, centre]

        network = NETWORKS.get(name)
        runner = Runner(
            name,
            module,
            device,
            side_px=tiling.window_px,
            finish=finish,
            precisions=compute.precisions(network.precisions if network else Precisions(), device.type),
            fusable=bool(network and network.fusable),
            batch_size=compute.batch_size,
            compile=compute.compile,
        )
        if device.type == "cpu" and runner.network.precisions == ["bfloat16"]:
            # One fixed picture, so that the choice depends on no slide, nor on their order.
            runner.prepare([draw_field(np.random.default_rng(0), lymphocytes=10, tumour_radius_px=13, side=256)])
        return cls(runner, tiling, type_names, weights)

    def announce(self, windows: int, threads: Threads) -> None:
        """Called before each slide. A large network is nearly all convolutions, so one of those times a CPU."""
        self.runner.precisions_used.clear()
        network = NETWORKS.get(self.runner.name)
        if not (network and network.flop_a_pixel) or self.runner.device.type != "cpu":
            return
        features, kernels = (
            torch.ones(shape).to(memory_format=torch.channels_last) for shape in ((1, 256, 66, 66), (256, 256, 3, 3))
        )
        seconds = min(timeit.repeat(lambda: torch.conv2d(features, kernels), number=1, repeat=2))
        flop_a_second = 2 * kernels.numel() * 64**2 / seconds
        flop = windows * self.tiling.window_px**2 * network.flop_a_pixel
        log.warning(
            "%s on a CPU: an estimated %s minutes for this slide's %d windows on %d threads. "
            "A CUDA device or nuclei=pantissue is far faster.",
            network.title,
            f"{flop / flop_a_second / min(threads.count, windows) / 60:,.1f}",
            windows,
            threads.count,
        )

    @property
    def precision(self) -> str:
        """What has run since `announce`."""
        return "+".join(sorted(self.runner.precisions_used))

    def find[T](
        self,
        blocks: Iterable[BlockPixels],
        count: int,
        scaled: ScaledSlide,
        threads: Threads,
        describe: Callable[[Nuclei], T],
    ) -> Iterator[T]:
        """`describe` of the nuclei in `count` blocks, a set at a time."""
        margin, side = self.tiling.margin_px, self.tiling.window_px
        jobs = ((pixels, pixels.squares(pixels.block.windows - margin, side)) for pixels in blocks)
        maps = self.runner.stream(threads, jobs)
        return Decoder(scaled.extent, count).stream(maps, self.runner.device, threads, describe)


def weights_path(settings: NucleiSettings) -> Path:
    return Path(settings.weights).expanduser() if settings.weights else NETWORKS[settings.model].weights()


def as_described(settings: NucleiSettings) -> NucleiSettings:
    """Weights that say which network they are for choose it."""
    description = read_description(weights_path(settings)) if settings.weights and not settings.files else None
    return replace(settings, model=description.network) if description else settings


def load_finder(settings: NucleiSettings, device: torch.device, compute: ComputeSettings) -> NucleusFinder:
    network = NETWORKS[as_described(settings).model]
    module, type_names, digest = network.load(weights_path(settings))
    if lacking := [name for name in CHANNELS if name not in type_names]:
        raise PathomicsError(
            f"{network.name} has no type {listing(lacking)}, which the features count. Add it to its types."
        )
    window = settings.window_px or network.window_px
    return NucleusFinder.of(
        network.name, module, Tiling(window, window - 2 * network.margin_px), type_names, digest, device, compute
    )
