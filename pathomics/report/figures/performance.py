"""Figures of discrimination, calibration and clinical use, with a panel for each cohort."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pathomics.analysis.curves import Curves
from pathomics.report.figures.style import BLUE, GREY, LINES, VERMILION, labelled_rows, panels, wrapped


def _square(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_label, ylabel=y_label, aspect="equal")


def _diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle=":")


def _legend_below(axes: Axes) -> None:
    if axes.lines:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), fontsize=8, handlelength=2.2)


def _curve_panels(cohorts: Mapping[str, Curves], area: str, drawstyle: str) -> tuple[Figure, list[Axes]]:
    figure, every = panels(list(cohorts), 2.8 + 0.2 * max(len(curves.models) for curves in cohorts.values()))
    for axes, curves in zip(every, cohorts.values(), strict=True):
        for style, (name, curve) in zip(cycle(LINES), curves.models.items()):
            if curve:
                label = f" {wrapped(name, 24)}, {area} {curve.area:.3f}"
                axes.plot(curve.x, curve.y, drawstyle=drawstyle, label=label, **style)
        _legend_below(axes)
    return figure, every


def roc_curves(cohorts: Mapping[str, Curves]) -> Figure:
    figure, every = _curve_panels(cohorts, "AUC", "default")
    for axes in every:
        _diagonal(axes)
        _square(axes, "1 \N{MINUS SIGN} specificity", "sensitivity")
    return figure


def precision_recall_curves(cohorts: Mapping[str, Curves]) -> Figure:
    figure, every = _curve_panels(cohorts, "AP", "steps-post")
    for axes, curves in zip(every, cohorts.values(), strict=True):
        axes.axhline(curves.prevalence, color=GREY, linewidth=0.6, linestyle=":")
        _square(axes, "recall (sensitivity)", "precision (PPV)")
    return figure


def confusion_matrices(counts: Mapping[str, NDArray], classes: Sequence[str]) -> Figure:
    """Each matrix has a row for each true class."""
    is_pair = len(classes) == 2
    figure, every = panels(list(counts), 2.3 if is_pair else 1.3 + 0.45 * len(classes), widen=not is_pair)
    for axes, table in zip(every, counts.values(), strict=True):
        shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, "Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(table):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{count:.0f}\n{shares[row, column]:.0%}", ha="center", va="center", color=colour)
        places, names = range(len(classes)), [wrapped(name, 18) for name in classes]
        axes.set_xticks(places, names, fontsize=8, rotation=0 if is_pair else 35, ha="center" if is_pair else "right")
        axes.set_yticks(places, names, fontsize=8, rotation=90 if is_pair else 0, va="center")
        axes.set(xlabel="predicted", ylabel="observed")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


def calibration_curves(curves: pd.DataFrame) -> Figure:
    cohorts = dict(list(curves.groupby("cohort", sort=False)))
    figure, every = panels(list(cohorts), 2.6)
    for axes, curve in zip(every, cohorts.values(), strict=True):
        _diagonal(axes)
        axes.vlines(curve["predicted"], curve["low"], curve["high"], BLUE, linewidth=0.9)
        axes.plot(curve["predicted"], curve["observed"], "o-", color=BLUE, markersize=3.5, linewidth=1)
        _square(axes, "predicted probability", "observed share")
    return figure


def class_calibration(curves: pd.DataFrame) -> Figure:
    cohorts = dict(list(curves.groupby("cohort", sort=False)))
    figure, every = panels(list(cohorts), 2.8 + 0.2 * curves["class"].nunique())
    for axes, rows in zip(every, cohorts.values(), strict=True):
        _diagonal(axes)
        for style, (name, curve) in zip(cycle(LINES), rows.groupby("class", sort=False)):
            axes.vlines(curve["predicted"], curve["low"], curve["high"], style["color"], linewidth=0.6, alpha=0.5)
            label = f" {wrapped(str(name), 24)}"
            axes.plot(curve["predicted"], curve["observed"], marker="o", markersize=3, label=label, **style)
        _square(axes, "predicted probability", "observed share")
        _legend_below(axes)
    return figure


def scatters(cohorts: Mapping[str, tuple[NDArray, NDArray]], x_label: str, y_label: str, slope: int) -> Figure:
    """With a line of that slope through the origin."""
    figure, every = panels(list(cohorts), 2.8)
    for axes, (x, y) in zip(every, cohorts.values(), strict=True):
        axes.scatter(x, y, 11 if len(x) < 400 else 5, BLUE, alpha=0.6, linewidths=0, rasterized=len(x) > 400)
        axes.axline((x.mean(), slope * x.mean()), slope=slope, color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xlabel=wrapped(x_label, 36), ylabel=wrapped(y_label, 36))
    return figure


def decision_curves(curves: pd.DataFrame) -> Figure:
    cohorts = dict(list(curves.groupby("cohort", sort=False)))
    figure, every = panels(list(cohorts), 2.6)
    for axes, curve in zip(every, cohorts.values(), strict=True):
        axes.plot(curve["threshold"], curve["net_benefit"], label="by the model", **LINES[0])
        axes.plot(curve["threshold"], curve["treat_all"], label="treat all", **LINES[1])
        axes.axhline(0, color=GREY, linewidth=0.9, label="treat none")
        top = max(curve["treat_all"].max(), 0.05)
        axes.set(xlim=(0, 1), ylim=(-0.2 * top, 1.1 * top), xlabel="threshold probability", ylabel="net benefit")
    figure.legend(*every[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def spread(repeats: pd.DataFrame, column: str, label: str, chance: float) -> Figure:
    """A dot for each repeat of each model, and their mean."""
    models = dict(list(repeats.groupby("model", sort=False)[column]))
    figure, axes = labelled_rows(list(models), 0.32)
    for row, values in enumerate(models.values()):
        offsets = np.linspace(-0.2, 0.2, len(values))
        axes.scatter(values, row + offsets, 22 if len(values) < 20 else 7, BLUE, alpha=0.7, linewidths=0)
        axes.vlines(values.mean(), row - 0.38, row + 0.38, VERMILION)
    axes.axvline(chance, color=GREY, linewidth=0.7, linestyle=":")
    axes.set_xlabel(label)
    return figure


def null_distribution(values: NDArray, observed: float, label: str) -> Figure:
    figure, (axes,) = panels([""], 2.3)
    axes.hist(values, 20, color=GREY, label="permuted")
    axes.axvline(observed, color=VERMILION, label="observed")
    axes.set(xlabel=label, ylabel="permutations")
    figure.legend(loc="outside upper center", ncols=2)
    return figure
