"""What each kind of label asks of the network. A pixel that no label describes asks nothing."""

import math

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
# A floor stops pulling at this probability. Pulling on would draw in all that lies around its nuclei, too.
_SURE = 0.7
_TUMOUR, _EPITHELIUM = TYPE_NAMES.index("tumour"), TYPE_NAMES.index("epithelium")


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
    present, certainty = inside + (batch.known == DOT), logit.new_tensor(_CERTAINTY)[batch.known.long()]
    probability = logit.sigmoid() * traced
    dice = 1 - (2 * (probability * inside).sum() + 1) / (probability.sum() + inside.sum() + 1)
    presence = functional.binary_cross_entropy_with_logits(logit, present, certainty)
    return 1.5 * presence + dice + _distance_loss((distances - batch.distances) * traced[:, None], inside)


def _within_rules(type_logits: Tensor, allowed: Tensor) -> Tensor:
    """Probabilities. Where a rule excludes one kind of epithelium, what looks like it is taken for the other kind.

    Sharing it among all allowed types would teach that stroma and lymphocytes are safe answers everywhere.
    """
    chances = type_logits.detach().softmax(1).clamp(min=1e-12)
    allowed = allowed[:, : chances.shape[1]]
    kept = chances * allowed
    if chances.shape[1] == len(TYPE_NAMES):
        excluded = chances - kept
        for one, other in ((_TUMOUR, _EPITHELIUM), (_EPITHELIUM, _TUMOUR)):
            kept[:, one] += excluded[:, other] * allowed[:, one]
    return functional.normalize(kept, p=1, eps=1e-20)


def _nearest_to_floors(logs: Tensor, floors: Tensor) -> Tensor:
    """For each type, the pixels that are likeliest to have it, as many as its floor asks for.

    A floor holds for a whole region, which the batch's crops together stand for better than each alone.
    """
    floors, likeness = (planes.transpose(0, 1) for planes in (floors, logs.detach()))
    ranks = likeness.masked_fill(floors == 0, -torch.inf).flatten(1).argsort(descending=True).argsort()
    return (ranks < floors.sum((1, 2, 3))[:, None]).view(floors.shape).transpose(0, 1)


def type_loss(outputs: Outputs, batch: Batch) -> Tensor:
    """Towards the allowed types, and towards a floor's type for the pixels that are nearest to having it."""
    logit, _, type_logits = outputs
    logs = type_logits.log_softmax(1)
    nuclear = _nuclear(logit, batch.known) & ~batch.allowed.all(1)
    # Nothing would stop smoothing from evening out the many types that a region allows.
    smoothing = _SMOOTHING * (batch.allowed.sum(1, keepdim=True) <= 2)
    wanted = (1 - smoothing) * _within_rules(type_logits, batch.allowed) + smoothing / logs.shape[1]
    nearest = _nearest_to_floors(logs, batch.floors[:, : logs.shape[1]] * nuclear[:, None])
    return _mean_over(-(wanted * logs + _FLOOR_WEIGHT * nearest * logs.clamp(max=math.log(_SURE))).sum(1), nuclear)


def parent_loss(outputs: Outputs, parent: Outputs, batch: Batch) -> Tensor:
    """Holds what no label describes to what the parent network says, so that a few labels do not undo the rest."""
    (logit, distances, type_logits), (old_logit, old_distances, old_types) = outputs, parent
    unknown, untraced = (batch.known == UNKNOWN).float(), batch.known < BACKGROUND
    presence = functional.binary_cross_entropy_with_logits(logit, old_logit.sigmoid(), unknown)
    shapes = _distance_loss((distances - old_distances) * untraced[:, None], old_logit.sigmoid() * untraced)
    types = functional.cross_entropy(type_logits, _within_rules(old_types, batch.allowed), reduction="none")
    untyped = _nuclear(old_logit, batch.known) & (batch.allowed.sum(1) > 2)
    return 3 * presence + 2 * shapes + _PARENT_TYPE_WEIGHT * _mean_over(types, untyped)
