"""The tissue in which each leading slide feature is highest and lowest."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pathomics.cohort.patients import Cohort, Patient
from pathomics.cohort.slide_features import FeatureFolder, Recipe
from pathomics.explain.shapley import Explanation
from pathomics.explain.units import UNIT_NAMES, Units, can_be_traced, family_of, local_values, statistic_of, units_of
from pathomics.features.meanings import describe_feature
from pathomics.report.document import Report
from pathomics.report.figures import PAGE_INCHES, wrapped
from pathomics.report.tissue_views import TissueView, view_of

_FEATURES, _EXAMPLES, _SIZE_PX, _NUCLEUS_VIEW_UM = 6, 6, 192, 32


def _gallery(rows: dict[str, list[tuple[str, NDArray]]]) -> Figure:
    figure = Figure((PAGE_INCHES + 0.8, 3.5))
    for row, (end, examples) in enumerate(rows.items()):
        for column, (title, rgb) in enumerate(examples):
            axes = figure.add_subplot(2, _EXAMPLES, row * _EXAMPLES + column + 1, xticks=[], yticks=[])
            axes.imshow(rgb, interpolation="none")
            axes.spines[:].set_visible(False)
            axes.set_xlabel(title, fontsize=7)
            axes.set_ylabel("" if column else end)
    return figure


def _picture(view: TissueView, family: str, units: Units, index: int) -> NDArray:
    centre = units.centres[index]
    if units.rows is not None:
        return view.close_up(centre, _NUCLEUS_VIEW_UM, _SIZE_PX, nucleus=units.rows[index])
    if family == "pSCSD":
        return view.density(centre, 2 * units.side_um, _SIZE_PX, square_um=units.side_um)
    return view.close_up(centre, units.side_um, _SIZE_PX)


def _example(
    cohort: Cohort, patient: Patient, folder: FeatureFolder, recipe: Recipe, feature: str, sign: int
) -> dict | None:
    with folder.opened(patient, recipe) as slides:
        if not can_be_traced(slides, feature):
            return None
        units = [units_of(slide, feature) for slide in slides]
        values = local_values(feature, units)
        # A sliver at the tissue's edge can have any value, and the very last nucleus is usually a fragment.
        weights = np.concatenate([own.weights for own in units])
        starts = np.cumsum([0, *(len(own.weights) for own in units)])
        usable = np.flatnonzero(weights >= np.median(weights))
        ranked = usable[np.argsort(-sign * np.concatenate(values)[usable], kind="stable")]
        chosen = int(ranked[len(ranked) // 100])
        place = int(np.searchsorted(starts, chosen, "right")) - 1
        index, slide_id = chosen - int(starts[place]), patient.slides[place]
        with view_of(slides[place], cohort.paths.get(slide_id)) as view:
            rgb = _picture(view, str(family_of(feature)), units[place], index)
            x, y = units[place].centres[index]
            facts = {"patient": patient.name, "slide": slide_id, "x": x, "y": y, "value": units[place].values[index]}
            return facts | {"rgb": rgb, "found": view.slide is not None}


def add_tissue(report: Report, cohort: Cohort, folder: FeatureFolder, recipe: Recipe, explanation: Explanation) -> None:
    report.section("The tissue behind the features")
    patients = {patient.name: patient for patient in cohort.patients}
    for feature in [name for name in explanation.importance.index if family_of(name) in recipe.families][:_FEATURES]:
        family, ordered = str(family_of(feature)), explanation.features[feature].dropna().sort_values(kind="stable")
        count = min(_EXAMPLES, len(ordered) // 2)
        ends: dict[str, list[dict]] = {}
        for end, sign in (("highest", 1), ("lowest", -1)):
            found = (
                _example(cohort, patients[name], folder, recipe, feature, sign)
                for name in ordered.index[::-sign][:count]
            )
            ends[end] = list(filter(None, found))
        examples = pd.DataFrame([{"feature": feature, "end": end} | one for end, own in ends.items() for one in own])
        if not len(examples):
            continue
        report.data("tissue_examples", examples.drop(columns=["rgb", "found"]))
        rows = {
            end: [(f"{wrapped(one['patient'], 20)}\n{one['value']:.3g}", one["rgb"]) for one in own]
            for end, own in ends.items()
        }
        effect = np.cov(ordered, explanation.values[feature][ordered.index])[0, 1]
        ranked_by = " of distance from the patient's mean" if statistic_of(feature) == "sd" else ""
        caption = (
            f"{feature} ({describe_feature(feature, recipe.settings)}). High values "
            f"{'raise' if effect > 0 else 'lower'} the score. Shown are the {UNIT_NAMES[family]} at the 99th "
            f"percentile{ranked_by} in the {count} highest patients and at the 1st in the {count} lowest, each with "
            "its own value."
        )
        if family == "pSCSD":
            caption += " Tumour is orange, lymphocytes are blue and stroma is grey."
        elif not examples["found"].all():
            caption += " Where a slide was not found, its thumbnail stands in: give slides= for close-ups."
        report.figure(f"tissue_{feature}", partial(_gallery, rows), caption)
