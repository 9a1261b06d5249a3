"""The tissue in which each leading slide feature is highest and lowest."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from numpy.typing import NDArray

from pathomics.analysis.slides import EXAMPLES, Example
from pathomics.cohort.slide_features import SlideFeatures
from pathomics.explain.shapley import Explanations
from pathomics.families import family_of
from pathomics.families.units import Units, statistic_of
from pathomics.report.document import Report
from pathomics.report.figures.style import PAGE_INCHES, wrapped
from pathomics.report.tissue_views import TissueView, view_of

_SIZE_PX, _NUCLEUS_VIEW_UM = 192, 32


def _gallery(rows: dict[str, list[tuple[str, NDArray]]]) -> Figure:
    figure = Figure((PAGE_INCHES + 0.8, 3.5))
    for row, (end, examples) in enumerate(rows.items()):
        for column, (title, rgb) in enumerate(examples):
            axes = figure.add_subplot(2, EXAMPLES, row * EXAMPLES + column + 1, xticks=[], yticks=[])
            axes.imshow(rgb, interpolation="none")
            axes.spines[:].set_visible(False)
            axes.set_xlabel(title, fontsize=7)
            axes.set_ylabel("" if column else end)
    return figure


def _picture(view: TissueView, units: Units) -> NDArray:
    if units.rows is not None:
        return view.close_up(units.centres[0], _NUCLEUS_VIEW_UM, _SIZE_PX, nucleus=units.rows[0])
    if units.on_density_map:
        return view.density(units.centres[0], 2 * units.side_um, _SIZE_PX, square_um=units.side_um)
    return view.close_up(units.centres[0], units.side_um, _SIZE_PX)


def _caption(feature: str, count: int, slides: SlideFeatures, explanation: Explanations) -> str:
    if not (family := family_of(feature)):
        return (
            f"The patch that raises the {feature} most in each of the {count} highest patients, and the one that "
            f"lowers it most in the {count} lowest, each with its contribution."
        )
    part = max(explanation.parts, key=lambda part: part.values[feature].abs().mean())
    effect = "raise" if explanation.features[feature].cov(part.values[feature]) > 0 else "lower"
    ranked_by = " of distance from the patient's mean" if statistic_of(feature) == "sd" else ""
    return (
        f"{feature} ({family.describe(feature, slides.provenance.described)}). High values {effect} the "
        f"{part.score_name}. Shown are the {family.unit_name} at the 99th percentile{ranked_by} in the {count} highest "
        f"patients and at the 1st in the {count} lowest, each with its own value."
    )


def add_tissue(
    report: Report, examples: list[Example], paths: Mapping[str, Path], slides: SlideFeatures, explanation: Explanations
) -> None:
    report.section("The tissue behind the score")
    for feature, group in itertools.groupby(examples, lambda example: example.feature):
        rows, all_found, has_picture = defaultdict(list), True, False
        for _, end, patient, slide, units in group:
            with slides.folder.open(slide) as file, view_of(file, paths.get(slide)) as view:
                rows[end].append((f"{wrapped(patient.name, 20)}\n{units.values[0]:.3g}", _picture(view, units)))
                all_found &= view.slide is not None
                has_picture |= bool(view.slide or file.stages)
        if not has_picture:
            report.text(
                "No slide was found, so there are no close-ups: give slides=. tissue_examples.csv has the places."
            )
            return
        caption = _caption(feature, len(rows[end]), slides, explanation)
        if units.on_density_map:
            caption += " Tumour is orange, lymphocytes are blue and stroma is grey."
        elif not all_found:
            caption += " Where a slide was not found, its thumbnail stands in: give slides= for close-ups."
        report.figure(f"tissue_{feature.replace(' ', '_')}", partial(_gallery, dict(rows)), caption)
