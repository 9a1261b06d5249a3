"""Gated attention (Ilse et al. 2018) and its training."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from pathomics.targets.target import Target

_HIDDEN, _GATE, _EPOCHS, _BATCH, _STEP_PATCHES = 128, 64, 20, 8, 256
#: From a patient's row, a count and a random share to that many of their patches, or all if there are fewer.
Draw = Callable[[int, int, float], NDArray]


class Network(nn.Module):
    """A score is the mean of its patches' evidence, weighted by the softmax of their attention."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, scores: int, generator: torch.Generator | None = None) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

        def layer(inputs: int, outputs: int, *, random: bool) -> nn.Linear:
            linear = nn.utils.skip_init(nn.Linear, inputs, outputs)
            for parameter in linear.parameters():
                parameter.data = (2 * torch.rand(parameter.shape, generator=generator) - 1) / inputs**0.5 * random
            return linear

        self.embed, self.gates = layer(width, _HIDDEN, random=True), layer(_HIDDEN, 2 * _GATE, random=True)
        # With random last layers, attention can learn to shun the patches that it first reads wrongly.
        self.attend, self.judge = layer(_GATE, 1, random=False), layer(_HIDDEN, scores, random=False)

    @classmethod
    def of(cls, weights: Mapping[str, NDArray]) -> "Network":
        network = cls(len(weights["mean"]), len(weights["judge.bias"]), torch.Generator())
        network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
        return network

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Each patch's attention, before the softmax, and its evidence."""
        hidden = self.embed((patches - self.mean).div_(self.scale)).relu()
        content, gate = self.gates(hidden).chunk(2, dim=-1)
        return self.attend(content.tanh() * gate.sigmoid()), self.judge(hidden)

    def read(self, pieces: Iterable[NDArray]) -> tuple[NDArray, NDArray]:
        """The weight of each of a patient's patches, and its evidence for each score."""
        with _one_thread(), torch.no_grad():
            attention, evidence = map(torch.cat, zip(*(self(torch.from_numpy(one)) for one in pieces), strict=True))
            return attention.double().softmax(dim=0).numpy(), evidence.double().numpy()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Folds run side by side, and the result must not depend on how many cores there are."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _cox_loss(risks: Tensor, outcomes: Tensor) -> Tensor:
    """Breslow's partial likelihood, among the patients of one step."""
    times, events = outcomes.T
    at_risk = risks.T.expand(len(times), -1).masked_fill(times < times[:, None], -torch.inf)
    return ((at_risk.logsumexp(dim=1) - risks[:, 0]) * events).mean()


_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "binary": functional.binary_cross_entropy_with_logits,
    "multiclass": functional.binary_cross_entropy_with_logits,
    "regression": functional.mse_loss,
    "survival": _cox_loss,
}


def _standardise(network: Network, draw: Draw, patients: int) -> None:
    means, squares = np.zeros((2, len(network.mean)))
    for row in range(patients):
        patches = draw(row, _STEP_PATCHES, 0).astype(float)
        means, squares = means + patches.mean(axis=0) / patients, squares + (patches**2).mean(axis=0) / patients
    spread = np.sqrt(np.maximum(squares - means**2, 0))
    network.mean[:] = torch.from_numpy(means)
    # A channel that is nearly always zero must not blow up.
    network.scale[:] = torch.from_numpy(spread + 0.1 * spread.mean() + 1e-9)


def train_network(draw: Draw, target: Target, seed: int) -> dict[str, NDArray]:
    """Returns the weights. Its random numbers are its own, so that it repeats."""
    rng, outcomes = np.random.default_rng(seed), torch.tensor(np.column_stack(target.outcomes), dtype=torch.float32)
    network = Network(draw(0, 1, 0).shape[1], len(target.outcomes), torch.Generator().manual_seed(seed))
    _standardise(network, draw, len(target))
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.1, fused=True)

    def scores_of(rows: Iterable[int]) -> Tensor:
        bags = (network(torch.from_numpy(draw(row, _STEP_PATCHES, rng.random()))) for row in rows)
        return torch.stack([(attention.softmax(dim=0) * evidence).sum(dim=0) for attention, evidence in bags])

    with _one_thread(), torch.enable_grad():
        for _ in range(_EPOCHS):
            for batch in np.array_split(rng.permutation(len(target)), -(-len(target) // _BATCH)):
                optimiser.zero_grad()
                _LOSSES[target.kind](scores_of(batch), outcomes[batch]).backward()
                optimiser.step()
        if _LOSSES[target.kind] is _cox_loss:  # it leaves the level free, but the folds' scores are pooled
            with torch.no_grad():
                network.judge.bias.sub_(scores_of(range(len(target))).mean())
    return {name: values.numpy() for name, values in network.state_dict().items()}
