"""Figures of SHAP values."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pathomics.analysis.explanations import LEADING
from pathomics.explain.shapley import Explanation
from pathomics.report.figures.style import BLUE, DIVERGING, GREY, VERMILION, labelled_rows, wrapped

MOST_PATHS = 100
_BEHIND_TEXT = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#c9c4c0", VERMILION]).with_extremes(bad="black")


def _swarm(values: NDArray, bin_width: float) -> NDArray:
    """Offsets that stack points of about the same value on alternate sides of their row."""
    rank = pd.Series(np.round(values / bin_width)).groupby(np.round(values / bin_width)).cumcount().to_numpy()
    layers = (rank + 1) // 2 * np.where(rank % 2, 1, -1)
    return layers * min(0.1, 0.4 / max(np.abs(layers).max(), 1))


def beeswarm(explanation: Explanation) -> Figure:
    names = list(explanation.importance.index[:LEADING])
    figure, axes = labelled_rows(names)
    bin_width = max(float(np.ptp(explanation.values[names].to_numpy())), 1e-9) / 90
    many = len(explanation.values) > 400
    for row, name in enumerate(names):
        values, feature = explanation.values[name].to_numpy(), explanation.features[name]
        low, high = feature.quantile([0.05, 0.95])
        low, high = (low, high) if high > low else (feature.min(), feature.max() + 1e-12)
        colours = _LOW_TO_HIGH(((feature - low) / (high - low)).clip(0, 1).to_numpy())
        axes.scatter(values, row + _swarm(values, bin_width), 5 if many else 11, colours, linewidths=0, rasterized=many)
    axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    axes.set_xlabel(f"SHAP value (change in the {explanation.score_name})")
    scale = figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=axes, aspect=35, ticks=[0, 1])
    scale.set_ticklabels(["low", "high"])
    scale.set_label(
        "feature value" + (" (black: missing)" if explanation.features[names].isna().any(axis=None) else ""),
        labelpad=-12,
    )
    return figure


def heatmap(explanation: Explanation) -> Figure:
    """A column a patient, by rising score."""
    names = list(explanation.importance.index[:LEADING])
    ordered = explanation.values.iloc[np.argsort(explanation.values.sum(axis=1).to_numpy(), kind="stable")]
    figure, axes = patient_heatmap(ordered[names], "SHAP value")
    axes.set_xlabel(f"{len(ordered):,} patients, from the lowest score to the highest")
    return figure


def patient_heatmap(values: pd.DataFrame, label: str) -> tuple[Figure, Axes]:
    """Signed values with a row a patient, drawn as a column each."""
    figure, axes = labelled_rows(list(values.columns))
    limit = max(float(np.nanquantile(np.abs(values), 0.99)), 1e-9)
    image = axes.imshow(values.T, DIVERGING, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    axes.set_xticks([])
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=label, aspect=35, extend="both")
    return figure, axes


def decision_plot(explanation: Explanation, threshold: float) -> Figure:
    """Paths from the base value at the bottom to the score at the top, for patients spread evenly over the scores."""
    names = list(explanation.importance.index)
    steps = explanation.values[names[:LEADING]]
    if len(names) > LEADING:
        steps = steps.assign(
            **{f"{len(names) - LEADING} other features": explanation.values[names[LEADING:]].sum(axis=1)}
        )
    paths = explanation.base_value + np.pad(steps.to_numpy()[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
    paths = paths[np.argsort(paths[:, -1])][np.unique(np.linspace(0, len(paths) - 1, MOST_PATHS).round().astype(int))]
    figure, axes = labelled_rows(list(steps.columns))
    heights = np.arange(steps.shape[1], -1, -1) - 0.5
    for path in paths:
        is_high = path[-1] >= (explanation.base_value if np.isnan(threshold) else threshold)
        axes.plot(path, heights, color=VERMILION if is_high else BLUE, linewidth=0.6, alpha=0.6)
    axes.hlines(heights, 0, 1, "#e5e7eb", linewidth=0.6, zorder=0, transform=axes.get_yaxis_transform())
    axes.set_xlabel("score")
    if not np.isnan(threshold):
        axes.axvline(threshold, color="black", linestyle="--", linewidth=0.9, label=f"threshold {threshold:.3f}")
        figure.legend(loc="outside lower center")
    return figure


def waterfall(explanation: Explanation, patient: str, threshold: float, title: str) -> Figure:
    """From the mean score at the bottom to one patient's at the top."""
    shares = explanation.values.loc[patient].sort_values(key=np.abs, ascending=False, kind="stable")
    features = explanation.features.loc[patient]
    steps = {
        f"{name} = {'missing' if np.isnan(features[name]) else format(features[name], '.3g')}": value
        for name, value in shares[:LEADING].items()
    }
    if len(shares) > LEADING:
        steps[f"{len(shares) - LEADING} other features"] = shares[LEADING:].sum()
    values = np.array(list(steps.values()))
    ends = explanation.base_value + np.cumsum(values[::-1])[::-1]
    figure, axes = labelled_rows(list(steps))
    colours = np.where(values > 0, VERMILION, BLUE).tolist()
    bars = axes.barh(range(len(values)), values, 0.65, ends - values, color=colours)
    axes.bar_label(bars, [f"{value:+.3g}" for value in values], padding=3, bbox=_BEHIND_TEXT)
    marks = (("base value", explanation.base_value, ":"), ("threshold", threshold, "--"), ("score", ends[0], "-"))
    for name, position, line in (mark for mark in marks if not np.isnan(mark[1])):
        axes.axvline(position, color=GREY, linestyle=line, linewidth=0.9, zorder=0, label=f"{name} {position:.4g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.2)
    axes.set_xlabel(explanation.score_name)
    figure.suptitle(wrapped(title, 90), fontsize=10)
    figure.legend(loc="outside lower center", ncols=3)
    return figure
