"""What quality control removed from a study's slides, and which of them stand out."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from pathomics.cohort.slide_features import SlideFeatures
from pathomics.report.colours import REGION_KEY
from pathomics.report.document import Report
from pathomics.report.figures.style import PAGE_INCHES, wrapped
from pathomics.report.slide_picture import small_picture
from pathomics.slides.settings import FLAWS, MUCH_REMOVED
from pathomics.store.quality import needs_a_look

_LISTED, _PICTURED = 30, 6


def _gallery(pictures: dict[str, NDArray]) -> Figure:
    rows = -(-len(pictures) // 3)
    figure = Figure((PAGE_INCHES, 2.3 * rows + 0.4))
    for place, (name, rgb) in enumerate(pictures.items(), 1):
        axes = figure.add_subplot(rows, 3, place, xticks=[], yticks=[])
        axes.imshow(rgb, interpolation="none")
        axes.spines[:].set_visible(False)
        axes.set_xlabel(wrapped(name, 32), fontsize=7)
    handles = [Patch(color=colour, label=text) for text, colour in REGION_KEY.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), fontsize=7)
    return figure


def add_quality(report: Report, rows: list[dict[str, Any]], slides: SlideFeatures) -> None:
    report.section("Slide quality")
    table, odd = pd.DataFrame(rows), [row for row in rows if needs_a_look(row)]
    lost = {reason: table[f"{reason}_mm2"].sum() for reason in FLAWS}
    if slides.provenance.settings["tissue"]["method"] == "clam":
        report.text("The slides had no quality control (tissue=clam), so blur, folds and padding are in the features.")
    elif table["removed_share"].isna().all():
        report.text("The regions were used exactly as drawn, with no quality control.")
    else:
        parts = "; ".join(f"{area:,.2f} mm² {FLAWS[reason]}" for reason, area in lost.items())
        share = sum(lost.values()) / (sum(lost.values()) + table["area_mm2"].sum())
        report.text(
            f"Quality control left {share:.1%} of the tissue on {len(rows):,} slides out of all features: {parts}."
        )
    rule = f"lost {MUCH_REMOVED:.0%} or more of their tissue to quality control, or are unlike the rest"
    if not odd:
        report.text(f"No slides {rule}.")
        return
    report.caution(f"Of the {len(rows):,} slides, {len(odd):,} {rule}. They are in every result; see Slide quality.")
    cells = [
        {"Slide": row["slide"], "Patient": row["patient"], "Analysed, mm²": f"{row['area_mm2']:.3g}"}
        | {"Removed": f"{row['removed_share'] or 0:.0%}"}
        | {"Why": "; ".join(words for reason, words in FLAWS.items() if row[f"{reason}_mm2"])}
        | {"Unlike the rest": row["unlike_the_rest"]}
        for row in odd[:_LISTED]
    ]
    report.table(pd.DataFrame(cells), f"The {len(cells)} slides that most need a look.", "slide_quality")
    pictures = {}
    for row in odd[:_PICTURED]:
        with slides.folder.open(row["slide"]) as file:
            pictures[row["slide"]] = small_picture(file.region, float(file.mpp_xy[0]))
    report.figure("slide_quality", partial(_gallery, pictures), "The first of those slides, with what was removed.")
