"""The training loop, for the shipped weights and for `adapt`."""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from pathomics.core.files import replacing
from pathomics.core.threads import Threads
from pathomics.nuclei.training.crops import Batch, draw_batch
from pathomics.nuclei.training.fields import Field
from pathomics.nuclei.training.losses import outline_loss, parent_loss, type_loss

_SAVE_EVERY_S = 30


@dataclass(frozen=True)
class Schedule:
    """The learning rate is level until 60% of the steps, so a run can be lengthened up to then.

    With `fine_tuning`, batch norms keep their statistics, and what no label describes is held to the first weights.
    `restained` is the share of crops that get another stain and focus.
    """

    steps: int
    batch: int
    crop_px: int
    learning_rate: float
    restained: float
    fine_tuning: bool = False
    bfloat16: bool = False

    def rate(self, step: int) -> float:
        warm_up = min(200, self.steps / 10)
        return self.learning_rate * min(step / warm_up, 1, 0.01 + 2.5 * (1 - step / self.steps))


class Training:
    """Goes on from the file `state`, if there is one. `result` is a moving average of the weights."""

    def __init__(self, network: nn.Module, schedule: Schedule, device: torch.device, state: Path) -> None:
        self.schedule, self._device, self._state = schedule, device, state
        self._network = copy.deepcopy(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network.train(not schedule.fine_tuning)
        self._parent = copy.deepcopy(self._network).requires_grad_(False) if schedule.fine_tuning else None
        memory = get_ema_multi_avg_fn(1 - 1 / np.clip(schedule.steps / 10, 1, 500))
        self._average = AveragedModel(self._network, multi_avg_fn=memory, use_buffers=True)
        groups: dict[tuple[float, int], list[nn.Parameter]] = defaultdict(list)
        for name, parameter in self._network.named_parameters():
            # New types should come first from the last layer, before they bend what the others see.
            pace = 10 if schedule.fine_tuning and name.startswith("type_") else 1
            groups[0.05 if parameter.ndim > 1 else 0.0, pace].append(parameter)
        self._optimiser = torch.optim.AdamW(
            [{"params": each, "weight_decay": decay, "pace": pace} for (decay, pace), each in groups.items()],
            fused=True,
        )
        self._parts: dict[str, Any] = {"network": self._network, "average": self._average, "optimiser": self._optimiser}
        self.step = 0
        if state.exists():
            saved = torch.load(state, device, weights_only=True)
            self.step = saved["step"]
            for name, part in self._parts.items():
                part.load_state_dict(saved[name])

    @property
    def result(self) -> nn.Module:
        return self._average.module

    def _save(self) -> None:
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        with replacing(self._state) as unfinished, unfinished.open("wb") as file:
            torch.save({"step": self.step} | parts, file)

    def _learn(self, batch: Batch) -> float:
        rgb = batch.rgb.permute(0, 3, 1, 2) / 255
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.schedule.bfloat16):
            outputs = tuple(output.float() for output in self._network(rgb))
        loss = outline_loss(outputs, batch) + type_loss(outputs, batch)
        if self._parent:
            loss += parent_loss(outputs, self._parent(rgb), batch)
        for group in self._optimiser.param_groups:
            group["lr"] = group["pace"] * self.schedule.rate(self.step + 1)
        self._optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
        self._optimiser.step()
        self._average.update_parameters(self._network)
        return loss.item()

    def run(self, fields: Sequence[Field], weights: NDArray, threads: Threads) -> Iterator[float]:
        """Yields each step's loss. Fields are drawn in proportion to `weights`; a step's crops depend on it alone."""
        schedule = self.schedule

        def draw(step: int) -> Batch:
            rng = np.random.default_rng(step)
            chosen = rng.choice(len(fields), schedule.batch, p=weights / weights.sum())
            return draw_batch([fields[index] for index in chosen], schedule.crop_px, schedule.restained, rng)

        saved = time.monotonic()
        for batch in threads.stream(draw, range(self.step + 1, schedule.steps + 1)):
            loss = self._learn(Batch(*(part.to(self._device) for part in batch)))
            self.step += 1
            if time.monotonic() - saved > _SAVE_EVERY_S or self.step == schedule.steps:
                self._save()
                saved = time.monotonic()
            yield loss
