"""What each kind of label asks of the network. A pixel that no label describes asks nothing."""

import torch
from torch import Tensor
from torch.nn import functional

from pathomics.networks.precision import Outputs
from pathomics.nuclei.training.crops import COARSE, Batch
from pathomics.nuclei.training.fields import BACKGROUND, DOT, NUCLEUS, UNKNOWN
from pathomics.nuclei.weights_file import TYPE_NAMES

# The weight of a pixel in finding nuclei, by what is known of it: unknown, far, dot, background, nucleus.
_CERTAINTY = (0.0, 0.3, 1.3, 1.0, 1.0)
_SMOOTHING, _FLOOR_WEIGHT, _PARENT_TYPE_WEIGHT = 0.03, 0.6, 0.1


def _slopes(distances: Tensor) -> Tensor:
    """The horizontal slope of the first map and the vertical slope of the second, which the decoder cuts along."""
    across = distances[:, 0, 1:-1, 2:] - distances[:, 0, 1:-1, :-2]
    down = distances[:, 1, 2:, 1:-1] - distances[:, 1, :-2, 1:-1]
    return torch.stack([across, down], 1)


def _distance_loss(error: Tensor, inside: Tensor) -> Tensor:
    slope = (_slopes(error).square() * inside[:, None, 1:-1, 1:-1]).sum() / (inside.sum() + 100)
    return 6 * (error.square() * (1 + 2 * inside[:, None])).mean() + 2 * slope


def _nuclear(logit: Tensor, known: Tensor) -> Tensor:
    """Where the labels, or failing them the network, see a nucleus; coarse."""
    return ((known == NUCLEUS) | (known == DOT) | ((known == UNKNOWN) & (logit.detach() > 0)))[COARSE]


def _mean_over(losses: Tensor, pixels: Tensor) -> Tensor:
    """Between equal weights for pixels and for crops, so that crowded crops do not drown the others."""
    weights = pixels / (pixels.sum((1, 2), keepdim=True) + 50).sqrt()
    return (losses * weights).sum() / (weights.sum() + 1)


def outline_loss(outputs: Outputs, batch: Batch) -> Tensor:
    """HoVer-Net's terms. Dots say only where there is a nucleus, and where there is none."""
    logit, distances, _ = outputs
    inside, traced = (batch.known == NUCLEUS).float(), batch.known >= BACKGROUND
    present, certainty = inside + (batch.known == DOT), logit.new_tensor(_CERTAINTY)[batch.known]
    probability = logit.sigmoid() * traced
    dice = 1 - (2 * (probability * inside).sum() + 1) / (probability.sum() + inside.sum() + 1)
    presence = functional.binary_cross_entropy_with_logits(logit, present, certainty)
    return 1.5 * presence + dice + _distance_loss((distances - batch.distances) * traced[:, None], inside)


def type_loss(outputs: Outputs, batch: Batch) -> Tensor:
    """The likelihood of the allowed types, and of a floor's type for the pixels that are nearest to having it."""
    logit, _, type_logits = outputs
    logs = type_logits.log_softmax(1)
    allowed, floors = batch.allowed[:, : logs.shape[1]], batch.floors[:, : logs.shape[1]]
    nuclear = _nuclear(logit, batch.known) & ~batch.allowed.all(1)
    losses = -(1 - _SMOOTHING) * logs.masked_fill(~allowed, -30).logsumexp(1) - _SMOOTHING * logs.mean(1)
    # A floor holds for a whole region, which the batch's crops together stand for better than each alone.
    floors, likeness = ((planes * nuclear[:, None]).transpose(0, 1).flatten(1) for planes in (floors, logs.detach()))
    ranks = likeness.masked_fill(floors == 0, -torch.inf).argsort(1, descending=True).argsort(1)
    nearest = (ranks < floors.sum(1, keepdim=True)).unflatten(1, nuclear.shape).transpose(0, 1)
    return _mean_over(losses - _FLOOR_WEIGHT * (logs * nearest).sum(1), nuclear)


def _within_rules(chances: Tensor, allowed: Tensor) -> Tensor:
    """Where a rule excludes one kind of epithelium, what looks like it is taken for the other kind."""
    allowed = allowed[:, : chances.shape[1]]
    kept, pair = chances * allowed, [TYPE_NAMES.index("tumour"), TYPE_NAMES.index("epithelium")]
    if chances.shape[1] == len(TYPE_NAMES):
        kept[:, pair] += (chances - kept)[:, pair[::-1]] * allowed[:, pair]
    return kept


def parent_loss(outputs: Outputs, parent: Outputs, batch: Batch) -> Tensor:
    """Holds what no label describes to what the parent network says, so that a few labels do not undo the rest."""
    (logit, distances, type_logits), (old_logit, old_distances, old_types) = outputs, parent
    unknown, untraced = (batch.known == UNKNOWN).float(), batch.known < BACKGROUND
    presence = functional.binary_cross_entropy_with_logits(logit, old_logit.sigmoid(), unknown)
    shapes = _distance_loss((distances - old_distances) * untraced[:, None], old_logit.sigmoid() * untraced)
    types = functional.cross_entropy(type_logits, _within_rules(old_types.softmax(1), batch.allowed), reduction="none")
    untyped = _nuclear(old_logit, batch.known) & (batch.allowed.sum(1) > 2)
    return 3 * presence + 2 * shapes + _PARENT_TYPE_WEIGHT * _mean_over(types, untyped)
