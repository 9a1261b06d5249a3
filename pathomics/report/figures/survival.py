"""Kaplan-Meier curves with numbers at risk, and forest plots."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from pathomics.analysis.survival import Arm
from pathomics.report.figures.style import BLUE, GREY, LINES, PAGE_INCHES, labelled_rows, panels, wrapped
from pathomics.report.formatting import interval, p_value
from pathomics.stats.survival import survival_at


def _draw_curves(axes: Axes, table: Axes, arms: Mapping[str, Arm], unit: str) -> None:
    longest = max((times.max() for times, *_ in arms.values() if len(times)), default=0) or 1
    locator = MaxNLocator(6, steps=[1, 1.2, 2, 3, 6, 10] if "month" in unit else [1, 2, 5, 10], integer=longest > 5)
    ticks = [tick for tick in locator.tick_values(0, longest) if 0 <= tick <= longest]
    for row, (name, (times, events, curve)) in enumerate(arms.items()):
        style: dict = LINES[row % len(LINES)] | {"linewidth": 1.3}
        if curve is not None:
            steps = np.concatenate([[0], curve["time"], [times.max()]])
            value, low, high = (np.pad(np.append(1, curve[key]), (0, 1), "edge") for key in ("survival", "low", "high"))
            axes.step(steps, value, where="post", label=" " + wrapped(name, 30), **style)
            axes.fill_between(steps, low, high, step="post", color=style["color"], alpha=0.14, linewidth=0)
            censored = np.unique(times[events == 0])
            axes.plot(censored, survival_at(curve, censored), "|", color=style["color"], markersize=3.5, mew=0.5)
        for tick in ticks:
            table.text(
                tick, row, str((times >= tick).sum()), ha="center", va="center", fontsize=8, color=style["color"]
            )
    axes.set(
        xlim=(-0.05 * longest, 1.03 * longest), ylim=(0, 1.03), xticks=ticks, xlabel=unit, ylabel="event-free share"
    )
    table.set(xlim=axes.get_xlim(), ylim=(max(len(arms), 2) + 0.5, -0.6))
    table.set_title("number at risk", loc="left", fontsize=8, pad=1)
    table.set_axis_off()


def kaplan_meier_panels(cohorts: Mapping[str, tuple[Mapping[str, Arm], str]], unit: str) -> Figure:
    """By title, each panel's arms and a note."""
    columns = min(len(cohorts), 2)
    rows = -(-len(cohorts) // columns)
    more = max(max(len(arms) for arms, _ in cohorts.values()) - 2, 0)
    figure = Figure((PAGE_INCHES + 0.6 if columns > 1 else 4.8, (3.4 + 0.25 * more) * rows))
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[7, 1.5 + 0.5 * more] * rows)
    for place, (title, (arms, note)) in enumerate(cohorts.items()):
        row, column = divmod(place, columns)
        axes = figure.add_subplot(grid[2 * row, column], title=f"{wrapped(title)}\n{note}".strip())
        _draw_curves(axes, figure.add_subplot(grid[2 * row + 1, column]), arms, unit)
    # Below the panels, since no corner is free of the bands in every cohort.
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=2, fontsize=8)
    return figure


def forest_plot(rows: pd.DataFrame, label: str, p_title: str = "p") -> Figure:
    """`rows` has the columns name, ratio, low, high, p and note. One with neither ratio nor note is a heading."""
    figure, axes = labelled_rows(list(rows["name"]), 0.23)
    ratio, low, high = (rows[key].to_numpy(float) for key in ("ratio", "low", "high"))
    least = np.clip(np.nanmin(low, initial=0.8) / 1.15, 1 / 40, 0.7)
    most = np.clip(np.nanmax(high, initial=1.25) * 1.15, 1.4, 40)
    places = np.arange(len(rows))
    axes.hlines(places, np.clip(low, least, most), np.clip(high, least, most), BLUE, linewidth=1.2)
    axes.plot(ratio, places, "s", color=BLUE, markersize=4.5)
    axes.axvline(1, color=GREY, linewidth=0.7, zorder=0)
    axes.set(xscale="log", xlabel=f"{label} (95% CI)")
    axes.set_xticks(2.0 ** np.arange(-6, 7, 1 if most / least < 24 else 2))
    axes.set_xlim(least, most)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.spines["left"].set_visible(False)
    for tick, row in zip(axes.get_yticklabels(), rows.itertuples(), strict=True):
        tick.set_fontweight("bold" if np.isnan(row.ratio) and not row.note else "normal")
    texts = [(-1, label, p_title)]
    for place, row in enumerate(rows.itertuples()):
        estimate = row.note if np.isnan(row.ratio) else interval((row.ratio, row.low, row.high), 2, ratio=True)
        texts.append((place, estimate, "" if np.isnan(row.p) else p_value(row.p)))
    for place, *cells in texts:
        for offset, cell in zip((8, 118), cells, strict=True):
            where: dict = {
                "xy": (1, place),
                "xycoords": axes.get_yaxis_transform(),
                "va": "center",
            }
            if place < 0:  # on top of the axes, since a lone row can be any height
                where = {"xy": (1, 1), "xycoords": "axes fraction", "va": "bottom", "fontweight": "bold"}
            axes.annotate(
                cell, xytext=(offset, 0), textcoords="offset points", annotation_clip=False, fontsize=8, **where
            )
    return figure


def auc_over_time(values: pd.DataFrame, unit: str) -> Figure:
    figure, (axes,) = panels([""], 2.7)
    for place, (cohort, curve) in enumerate(values.groupby("cohort", sort=False)):
        axes.plot(curve["time"], curve["auc"], label=" " + wrapped(str(cohort), 30), **LINES[place % len(LINES)])
    axes.axhline(0.5, color=GREY, linewidth=0.7, linestyle=":")
    axes.set(xlabel=unit, ylabel="time-dependent AUC", ylim=(min(0.45, values["auc"].min()), 1))
    figure.legend(loc="outside lower center", ncols=3)
    return figure
