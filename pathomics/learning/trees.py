"""Trees as flat arrays, and their exact interventional SHAP values.

A leaf is a box. For a point and a background row, only which of the box's sides each satisfies matters, so points with
the same pattern share one computation. That is what makes this faster than walking each pair down each tree.
"""

from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from pathomics.core.compiled import kernel

#: A pattern is the bits of one integer.
DEEPEST = 60
_REMEMBERED_PATTERNS = 1021
# By the sides that only the point satisfies and those that only the background does: a Shapley weight of the first.
_WEIGHTS = np.array(
    [[1 / (own * comb(own + other, own)) if own else 0 for other in range(DEEPEST + 1)] for own in range(DEEPEST + 1)]
)


class Trees(NamedTuple):
    """The score is a sum of leaves. A float32 value up to `threshold` goes left; a leaf's `left` is -1."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]
    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    value: NDArray[np.float64]


def joined_trees(parts: list[Trees], weight: float) -> Trees:
    starts = np.cumsum([0, *(len(part.left) for part in parts)])
    left, right = (
        np.concatenate(
            [np.where(part[side] < 0, -1, part[side] + start) for part, start in zip(parts, starts, strict=False)]
        )
        for side in (0, 1)
    )
    feature, threshold, value = (np.concatenate([part[column] for part in parts]) for column in (2, 3, 4))
    return Trees(left, right, feature, threshold, weight * value)


def trees_of(member: BaseEstimator) -> Trees:
    """Of scikit-learn's tree, forest or boosting, less any constant, or of a member that has `trees`."""
    if hasattr(member, "trees"):
        return member.trees
    fitted = [one.tree_ for one in np.ravel(getattr(member, "estimators_", [member]))]
    parts = [
        Trees(one.children_left, one.children_right, one.feature, one.threshold, one.value.ravel()) for one in fitted
    ]
    return joined_trees(parts, getattr(member, "learning_rate", 1 / len(parts)))


@kernel
def _box(trees: Trees, parents: NDArray, leaf: int, features: NDArray, low: NDArray, high: NDArray) -> int:
    """Fill in the sides of a leaf's box, and return their number."""
    sides, node = 0, leaf
    while parents[node] >= 0:
        parent, side = parents[node], 0
        while side < sides and features[side] != trees.feature[parent]:
            side += 1
        if side == sides:
            features[side], low[side], high[side] = trees.feature[parent], -np.inf, np.inf
            sides += 1
        if trees.left[parent] == node:
            high[side] = min(high[side], trees.threshold[parent])
        else:
            low[side] = max(low[side], trees.threshold[parent])
        node = parent
    return sides


@kernel
def _misses(columns: NDArray, features: NDArray, low: NDArray, high: NDArray, patterns: NDArray) -> None:
    patterns[:] = 0
    for side in range(len(features)):
        column, least, most = columns[features[side]], low[side], high[side]
        for row in range(len(patterns)):
            patterns[row] |= np.int64((column[row] <= least) | (column[row] > most)) << side


@kernel
def _bits(pattern: int) -> int:
    count = 0
    while pattern:
        pattern &= pattern - 1
        count += 1
    return count


@kernel
def _shares(pattern: int, others: NDArray, weights: NDArray, out: NDArray) -> None:
    """Each side's share of a leaf's value, summed over the background, for a point that misses `pattern`."""
    out[:] = 0
    missed, lost = _bits(pattern), 0.0
    for other in others:
        if not pattern & other:
            gained = _bits(other)
            lost += weights[missed, gained]
            for side in range(len(out)):
                out[side] += (other >> side & 1) * weights[gained, missed]
    for side in range(len(out)):
        out[side] -= (pattern >> side & 1) * lost


@kernel
def _values(trees: Trees, points: NDArray, background: NDArray, weights: NDArray) -> NDArray:
    parents = np.full(len(trees.left), -1)
    for node in np.flatnonzero(trees.left >= 0):
        parents[trees.left[node]] = parents[trees.right[node]] = node
    out = np.zeros(points.shape[::-1])
    features, low, high = np.empty(DEEPEST, np.int64), np.empty(DEEPEST), np.empty(DEEPEST)
    patterns, others = np.empty(points.shape[1], np.int64), np.empty(background.shape[1], np.int64)
    tags, shares = np.empty(_REMEMBERED_PATTERNS, np.int64), np.empty((_REMEMBERED_PATTERNS, DEEPEST))
    for leaf in np.flatnonzero(trees.left < 0):
        sides, value = _box(trees, parents, leaf, features, low, high), trees.value[leaf] / len(others)
        _misses(points, features[:sides], low, high, patterns)
        _misses(background, features[:sides], low, high, others)
        tags[:] = -1
        for row, pattern in enumerate(patterns):
            slot = pattern % _REMEMBERED_PATTERNS
            if tags[slot] != pattern:
                tags[slot] = pattern
                _shares(pattern, others, weights, shares[slot, :sides])
            for side in range(sides):
                out[row, features[side]] += value * shares[slot, side]
    return out


def tree_values(trees: Trees, points: NDArray, background: NDArray) -> NDArray:
    own, others = (np.array(rows.T, np.float32, order="C") for rows in (points, background))
    return _values(trees, own, others, _WEIGHTS)
