"""Random crops of fields, with the targets that the loss needs."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pathomics.nuclei.matching import distance_maps
from pathomics.nuclei.training.augment import random_view, rescan, restain
from pathomics.nuclei.training.fields import BACKGROUND, Field
from pathomics.nuclei.weights_file import TYPE_NAMES

#: The pixels that stand for those of the type map, which is four times coarser.
COARSE = np.s_[..., 2::4, 2::4]
_ZOOM = 1.18
# Room around a crop, so that a nucleus on its border keeps its true centre.
_MARGIN = 24


class Batch(NamedTuple):
    """`allowed` and `floors` have a coarse plane for each type."""

    rgb: Tensor
    distances: Tensor
    known: Tensor
    allowed: Tensor
    floors: Tensor


def _centre(field: Field, crop_px: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Near a label, where labels are sparse."""
    size = np.array(field.known.shape[::-1])
    reach = np.minimum(0.45 * crop_px, size / 2)
    labelled = (field.rule_map[::4, ::4] | field.known[::4, ::4]) > 0
    if field.exhaustive or labelled.all() or not labelled.any():
        return rng.uniform(reach, size - reach)
    near = rng.choice(field.centres if field.marks and rng.random() < 0.5 else np.argwhere(labelled)[:, ::-1] * 4)
    return np.clip(near + rng.uniform(-0.3, 0.3, 2) * crop_px, reach, size - reach)


def _crop(field: Field, other: Field, crop_px: int, restained: float, rng: np.random.Generator) -> tuple[NDArray, ...]:
    warp = random_view(_centre(field, crop_px, rng), crop_px, rng, _ZOOM)
    inner = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    labels, known, rules = warp(field.labels, margin=_MARGIN), warp(field.known + 1), warp(field.rule_map)[COARSE]
    rgb = warp(field.rgb, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    if rng.random() < restained:
        rgb = rescan(restain(rgb, labels[inner] * (rng.random() < 0.3), rng), rng)
    elif rng.random() < restained:  # or one laboratory's natural look would stand for the types that it happens to give
        rgb = field.look.imitate(other.look, rgb)
    rgb |= cv2.merge([np.uint8(255) * (known == 0)] * 3)  # white beyond the image, as the slide reader shows it
    allowed = np.array([[name in rule.allowed for rule in field.rules] for name in TYPE_NAMES])
    floors = np.array([[rule.floor * (name == rule.main) for rule in field.rules] for name in TYPE_NAMES], np.float32)
    known = np.where(known, known - 1, BACKGROUND)
    return rgb, distance_maps(labels)[:, *inner], known, allowed.take(rules, 1), floors.take(rules, 1)


def draw_batch(fields: Sequence[Field], crop_px: int, restained: float, rng: np.random.Generator) -> Batch:
    """One crop of each field. The share `restained` get a random stain, and as many of the rest the next field's."""
    others = [*fields[1:], fields[0]]
    crops = (_crop(field, other, crop_px, restained, rng) for field, other in zip(fields, others, strict=True))
    return Batch(*(torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True)))
