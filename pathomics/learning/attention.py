"""Gated-attention multiple-instance learning (Ilse et al. 2018) on patch embeddings, as a rival to the ensemble."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from pathomics.core.devices import compute_threads, resolve_devices
from pathomics.learning.folds import NEVER_FITTED

_HIDDEN, _GATE, _EPOCHS, _BATCH = 128, 64, 20, 8
# A patient's patches that are held in memory for training, and those that one step sees.
_HELD_PATCHES, _STEP_PATCHES = 1024, 256


class _Network:
    """Its random numbers are its own, so that folds can train side by side and still repeat."""

    def __init__(self, bags: Sequence[Tensor], generator: torch.Generator, device: torch.device) -> None:
        means, squares = (
            torch.stack([(bag.float() ** power).mean(0) for bag in bags]).mean(0).to(device) for power in (1, 2)
        )
        self._mean, self._scale = means, (squares - means**2).clamp(min=0).sqrt()
        self._scale += 0.1 * self._scale.mean() + 1e-9  # a channel that is nearly always zero must not blow up
        self.parameters = []
        for inputs, outputs in ((len(means), _HIDDEN), (_HIDDEN, 2 * _GATE), (_GATE, 1), (_HIDDEN, 1)):
            for shape in ((outputs, inputs), (outputs,)):
                # With a random last layer, attention can learn to shun the patches that it first reads wrongly.
                start = (2 * torch.rand(shape, generator=generator) - 1) / inputs**0.5 * (outputs > 1)
                self.parameters.append(start.to(device).requires_grad_())

    def __call__(self, bag: Tensor) -> Tensor:
        """The log-odds."""
        own = self.parameters
        hidden = functional.linear((bag.to(self._mean) - self._mean) / self._scale, *own[0:2]).relu()
        content, gate = functional.linear(hidden, *own[2:4]).chunk(2, dim=1)
        attention = functional.linear(content.tanh() * gate.sigmoid(), *own[4:6]).softmax(dim=0)
        return functional.linear(attention.T @ hidden, *own[6:8])[0, 0]


def _train(bags: Sequence[Tensor], labels: NDArray, seed: int, device: torch.device) -> _Network:
    generator = torch.Generator().manual_seed(seed)
    network = _Network(bags, generator, device)
    optimiser = torch.optim.AdamW(network.parameters, 1e-3, weight_decay=0.1)
    targets = torch.tensor(labels, dtype=torch.float32, device=device)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(bags), generator=generator).split(_BATCH):
            samples = [bags[row][torch.randperm(len(bags[row]), generator=generator)[:_STEP_PATCHES]] for row in batch]
            loss = functional.binary_cross_entropy_with_logits(torch.stack(list(map(network, samples))), targets[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return network


def attention_scores(
    bag_of: Callable[[int], NDArray], labels: NDArray, folds: NDArray, seed: int, threads: int
) -> NDArray:
    """Out of fold for training patients, and from a fit on all of those for the others. Scoring uses every patch."""
    device, training = resolve_devices("auto")[0], np.flatnonzero(folds != NEVER_FITTED)
    held = {}
    for row in training:
        bag = bag_of(int(row))
        held[row] = torch.from_numpy(bag[np.random.default_rng(seed).permutation(len(bag))[:_HELD_PATCHES]]).bfloat16()

    def without(fold: int) -> _Network:
        rows = training[folds[training] != fold]
        return _train([held[row] for row in rows], labels[rows], seed, device)

    with compute_threads(threads) as pool:
        networks = dict(zip(np.unique(folds), pool.stream(without, np.unique(folds)), strict=True))
        with torch.no_grad():
            return np.array([float(networks[fold](torch.from_numpy(bag_of(row)))) for row, fold in enumerate(folds)])
