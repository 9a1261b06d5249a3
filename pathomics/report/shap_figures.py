"""Figures of SHAP values."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pathomics.explain.shapley import Explanation
from pathomics.report.figures import BLUE, GREY, VERMILION, wrapped

LEADING = 15
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#c9c4c0", VERMILION]).with_extremes(bad="black")


def _rows(names: list[str]) -> Axes:
    """Axes with a labelled row for each name, from the top."""
    labels = [wrapped(name) for name in names]
    lines = max(label.count("\n") for label in labels) + 1
    axes = Figure((7.2, 1.3 + len(names) * max(0.28, 0.15 * lines))).add_subplot()
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return axes


def _figure_of(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _swarm(values: NDArray, bin_width: float) -> NDArray:
    """Offsets that stack points of about the same value on alternate sides of their row."""
    rank = pd.Series(np.round(values / bin_width)).groupby(np.round(values / bin_width)).cumcount().to_numpy()
    layers = (rank + 1) // 2 * np.where(rank % 2, 1, -1)
    return layers * min(0.1, 0.4 / max(np.abs(layers).max(), 1))


def beeswarm(explanation: Explanation) -> Figure:
    names = list(explanation.importance.index[:LEADING])
    axes = _rows(names)
    bin_width = max(float(np.ptp(explanation.values[names].to_numpy())), 1e-9) / 90
    many = len(explanation.values) > 400
    for row, name in enumerate(names):
        values, feature = explanation.values[name].to_numpy(), explanation.features[name]
        low, high = feature.quantile([0.05, 0.95])
        low, high = (low, high) if high > low else (feature.min(), feature.max() + 1e-12)
        colours = _LOW_TO_HIGH(((feature - low) / (high - low)).clip(0, 1).to_numpy())
        axes.scatter(values, row + _swarm(values, bin_width), 5 if many else 11, colours, linewidths=0, rasterized=many)
    axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    axes.set_xlabel("SHAP value (change in the score)")
    scale = _figure_of(axes).colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=axes, aspect=35, ticks=[0, 1])
    scale.set_ticklabels(["low", "high"])
    scale.set_label(
        "feature value" + " (black: missing)" * bool(explanation.features[names].isna().any(axis=None)), labelpad=-12
    )
    return _figure_of(axes)


def bar(explanation: Explanation) -> Figure:
    importance = explanation.importance[:LEADING]
    axes = _rows(list(importance.index))
    axes.bar_label(axes.barh(range(len(importance)), importance, 0.65, color=BLUE), fmt="%.3f", padding=3)
    axes.margins(x=0.12)
    axes.set_xlabel("mean absolute SHAP value")
    return _figure_of(axes)


def waterfall(explanation: Explanation, patient: str, threshold: float, title: str) -> Figure:
    """From the mean score at the bottom to one patient's at the top."""
    own = explanation.values.loc[patient].sort_values(key=np.abs, ascending=False, kind="stable")
    features = explanation.features.loc[patient]
    steps = {
        f"{name} = {'missing' if np.isnan(features[name]) else format(features[name], '.3g')}": value
        for name, value in own[:LEADING].items()
    }
    if len(own) > LEADING:
        steps[f"{len(own) - LEADING} other features"] = own[LEADING:].sum()
    values = np.array(list(steps.values()))
    ends = explanation.base_value + np.cumsum(values[::-1])[::-1]
    axes = _rows(list(steps))
    colours = np.where(values > 0, VERMILION, BLUE).tolist()
    bars = axes.barh(range(len(values)), values, 0.65, ends - values, color=colours)
    axes.bar_label(bars, [f"{value:+.3f}" for value in values], padding=3)
    marks = (("base value", explanation.base_value, ":"), ("threshold", threshold, "--"), ("score", ends[0], "-"))
    for name, position, line in marks:
        axes.axvline(position, color=GREY, linestyle=line, linewidth=0.9, zorder=0, label=f"{name} {position:.3f}")
    axes.use_sticky_edges = False
    axes.margins(x=0.2)
    axes.set_xlabel("score")
    _figure_of(axes).suptitle(wrapped(title, 90), fontsize=10)
    _figure_of(axes).legend(loc="outside lower center", ncols=3)
    return _figure_of(axes)
