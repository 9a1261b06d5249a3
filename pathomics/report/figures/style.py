"""The look and the layouts that all figures share, and saving them."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from pathomics.core.files import replacing

if TYPE_CHECKING:
    import pandas as pd

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY = "#6b7280"
DIVERGING = LinearSegmentedColormap.from_list("diverging", ["#004c78", SKY, "#f7f7f7", ORANGE, "#8f3a00"])
#: Lines differ in their dashes too, for print in grey.
LINES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes, "linewidth": 1.1 if place else 1.8, "zorder": 2 if place else 3}
    for place, (colour, dashes) in enumerate(
        zip(
            [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "black"], ["-", "--", "-.", "-", ":", "--", "-."], strict=True
        )
    )
]
PAGE_INCHES = 7.2
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000"]),
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial", "sans-serif"],
    "svg.fonttype": "none",
    "svg.hashsalt": "pathomics",  # the same figure gives the same file
    "text.parse_math": False,  # users' names stay text
}


def wrapped(name: str, width: int = 44) -> str:
    return textwrap.fill(name, width, max_lines=3, placeholder="…")


def styled(draw: Callable[[], Figure]) -> Figure:
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        return draw()


def save_figure(folder: Path, name: str, draw: Callable[[], Figure]) -> bytes:
    """Write `name`.svg and a 300 dpi `name`.png, and return the SVG."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the SVG keeps such text for the viewer's fonts
        figure, svg = draw(), io.BytesIO()
        with replacing(folder / f"{name}.png") as path:
            figure.savefig(path, format="png", dpi=300, pil_kwargs={"compress_level": 1})
        figure.set_layout_engine("none")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    with replacing(folder / f"{name}.svg") as path:
        path.write_bytes(svg.getvalue())
    return svg.getvalue()


def panels(titles: Sequence[str], height: float = 2.9, *, widen: bool = False) -> tuple[Figure, list[Axes]]:
    """A titled panel for each, in rows. With `widen`, they are as wide as high."""
    columns = 2 if len(titles) == 4 else min(len(titles), 2 if widen else 3)
    rows = -(-len(titles) // columns)
    figure = Figure(
        ((height + 0.8) * columns if widen else min(PAGE_INCHES + 0.8, 1.2 + 2.9 * columns), height * rows + 0.3)
    )
    every = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for axes, title in zip(every, titles, strict=True):
        axes.set_title(wrapped(title, 32))
    return figure, every


def labelled_rows(names: Sequence[str], row_inches: float = 0.28) -> tuple[Figure, Axes]:
    """Axes with a labelled row for each name, from the top."""
    labels = [wrapped(name) for name in names]
    lines = max(label.count("\n") for label in labels) + 1
    figure = Figure((PAGE_INCHES, 1.1 + len(names) * max(row_inches, 0.15 * lines)))
    axes = figure.add_subplot()
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def bars(values: "pd.Series", label: str, form: str = "%.3g") -> Figure:
    figure, axes = labelled_rows(list(values.index), 0.24)
    axes.bar_label(axes.barh(range(len(values)), values, 0.65, color=BLUE), fmt=form, padding=3)
    axes.margins(x=0.2 if values.min() < 0 else 0.12)
    axes.set_xlabel(label)
    return figure


def matrix(values: "pd.DataFrame", label: str, *, limit: float | None = None, columns_are: str = "") -> Figure:
    """Signed values as colours. The columns go by number; without `columns_are`, they are the rows again."""
    figure, axes = labelled_rows(
        [name + (f" [{place}]" if not columns_are else "") for place, name in enumerate(values.index, 1)], 0.3
    )
    cells = values.to_numpy(float)
    figure.set_figwidth(max(PAGE_INCHES, 1.5 + 0.075 * min(max(map(len, values.index)), 44) + 0.36 * cells.shape[1]))
    limit = limit or float(np.nanmax(np.abs(cells), initial=1e-9))
    image = axes.imshow(cells, DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
    axes.set_xticks(range(cells.shape[1]), [str(place + 1) for place in range(cells.shape[1])])
    axes.set_xlabel(columns_are)
    for (row, column), value in np.ndenumerate(cells):
        text = "" if np.isnan(value) else f"{value:.2f}".replace("-", "\N{MINUS SIGN}")
        colour = "white" if abs(value) > 0.7 * limit else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=6.5, color=colour)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=label, aspect=35)
    return figure
