"""The quality of a study's slides, and the tissue in which each leading feature is highest and lowest."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pathomics.cohort.patients import Cohort, Patient
from pathomics.cohort.slide_features import SlideFeatures
from pathomics.explain.shapley import Explanations
from pathomics.explain.tracing import contributing_patches, units_of
from pathomics.families.units import Units, local_values
from pathomics.learning.model import Model
from pathomics.store.quality import quality_row, worst_first

_FEATURES, EXAMPLES = 6, 6


def slide_quality(cohort: Cohort, slides: SlideFeatures) -> list[dict[str, Any]]:
    """A row a slide, with those that need a look first."""
    rows = []
    for patient in cohort.patients:
        with slides.opened(patient) as files:
            for name, file in zip(patient.slides, files, strict=True):
                who = {"patient": patient.name, "slide": name, "cohort": patient.cohort}
                rows.append(who | quality_row(file))
    return worst_first(rows)


class Example(NamedTuple):
    """A unit of tissue at the highest or the lowest `end` of a feature. `units` holds it alone."""

    feature: str
    end: str
    patient: Patient
    slide: str
    units: Units


def _example(slides: SlideFeatures, patient: Patient, feature: str, end: str) -> Example | None:
    with slides.opened(patient) as files:
        if not (units := units_of(files, feature)):
            return None
    # A sliver at the tissue's edge can have any value, and the very last nucleus is usually a fragment.
    weights, values = np.concatenate([part.weights for part in units]), np.concatenate(local_values(feature, units))
    usable = np.flatnonzero(weights >= np.median(weights))
    ranked = usable[np.argsort((-values if end == "highest" else values)[usable], kind="stable")]
    return _picked(feature, end, patient, units, ranked[len(ranked) // 100])


def _picked(feature: str, end: str, patient: Patient, units: list[Units], chosen: int) -> Example:
    starts = np.cumsum([0, *(len(part.weights) for part in units)])
    place = int(np.searchsorted(starts, chosen, "right")) - 1
    return Example(feature, end, patient, patient.slides[place], units[place].only(chosen - starts[place]))


def _extremes(cohort: Cohort, values: pd.Series) -> list[tuple[str, Patient]]:
    patients, ordered = {one.name: one for one in cohort.patients}, values.dropna().sort_values(kind="stable").index
    ends = {"highest": ordered[::-1], "lowest": ordered}
    return [(end, patients[name]) for end, names in ends.items() for name in names[: min(EXAMPLES, len(names) // 2)]]


def tissue_examples(cohort: Cohort, slides: SlideFeatures, explanation: Explanations) -> list[Example]:
    found = (
        _example(slides, patient, feature, end)
        for feature in [name for name in explanation.importance.index if name in slides.values][:_FEATURES]
        for end, patient in _extremes(cohort, explanation.features[feature])
    )
    return list(filter(None, found))


def attended_examples(model: Model, cohort: Cohort, slides: SlideFeatures, explanation: Explanations) -> list[Example]:
    """For each score, the patch that raises it most in the highest patients, and that lowers it most in the lowest."""
    found = []
    for part in explanation.parts:
        for end, patient in _extremes(cohort, part.values.sum(axis=1)):
            with slides.opened(patient) as files:
                if units := contributing_patches(model, files, patient.name, part):
                    values = np.concatenate([one.values for one in units]) * (1 if end == "highest" else -1)
                    found.append(_picked(part.score_name, end, patient, units, int(values.argmax())))
    return found


def example_table(examples: list[Example]) -> pd.DataFrame:
    rows = [(*one[:2], one.patient.name, one.slide, *one.units.centres[0], one.units.values[0]) for one in examples]
    return pd.DataFrame(rows, columns=["feature", "end", "patient", "slide", "x", "y", "value"])
