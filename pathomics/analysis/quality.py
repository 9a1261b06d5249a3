"""What quality control removed from a study's slides, and which of them stand out."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from pathomics.cohort.patients import Cohort
from pathomics.cohort.slide_features import FeatureFolder, Recipe
from pathomics.core.settings import FLAWS, MUCH_REMOVED
from pathomics.report.colours import REGION_KEY
from pathomics.report.document import Report
from pathomics.report.figures import PAGE_INCHES, wrapped
from pathomics.report.slide_picture import small_picture
from pathomics.store.quality import needs_a_look, quality_of, worst_first
from pathomics.store.reader import SlideFile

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


def _row(folder: FeatureFolder, slide: str) -> dict:
    with SlideFile(folder.files[slide]) as file:
        facts = {"area_mm2": file.area_mm2, "nuclei": sum(file.type_counts.values()) or None, "mpp": file.mpp}
        return facts | quality_of(file.region) | {"sharpness": file.sharpness}


def add_quality(report: Report, cohort: Cohort, folder: FeatureFolder, recipe: Recipe) -> None:
    report.section("Slide quality")
    rows = worst_first(
        [
            {"patient": patient.name, "slide": slide, "cohort": patient.cohort} | _row(folder, slide)
            for patient in cohort.patients
            for slide in patient.slides
        ]
    )
    table, odd = pd.DataFrame(rows), [row for row in rows if needs_a_look(row)]
    report.data("slide_quality", table)
    lost = {reason: table[f"{reason}_mm2"].sum() for reason in FLAWS}
    if recipe.settings["tissue"]["method"] == "clam":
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
        with SlideFile(folder.files[row["slide"]]) as file:
            pictures[row["slide"]] = small_picture(file.region, float(file.file.attrs["mpp_xy"][0]))
    report.figure("slide_quality", partial(_gallery, pictures), "The first of those slides, with what was removed.")
