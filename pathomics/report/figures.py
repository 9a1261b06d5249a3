"""The look that all figures share, and saving them."""

import io
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure

from pathomics.core.files import replacing

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY = "#6b7280"
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000"]),
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pathomics",  # the same figure gives the same file
    "text.parse_math": False,  # users' names stay text
}


def wrapped(name: str, width: int = 44) -> str:
    return textwrap.fill(name, width, max_lines=3, placeholder="…")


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
