"""Features from a folder of slide files, pooled by patient."""

import logging
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathomics.cohort.patients import Cohort, LeftOut
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.settings import FAMILIES
from pathomics.store.reader import SlideFile
from pathomics.store.stages import differences, stages_for
from pathomics.store.summary import summarise

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """How slide features are made: `settings` repeat the extraction, and `stages` must then come out equal."""

    families: list[str]
    settings: dict[str, Any]
    stages: dict[str, dict[str, Any]]
    min_tumour_nuclei: int

    @classmethod
    def of(cls, slide: SlideFile, families: Sequence[str], min_tumour_nuclei: int) -> "Recipe":
        if absent := [family for family in families if family not in slide.families]:
            raise PathomicsError(
                f"{slide.path} has no {listing(absent)}. Run extract again to add it, or train with families=[...]."
            )
        stages, settings = slide.stages, slide.settings
        used = {name: stages[name].settings for name in stages_for(families, settings["encoder"]["name"])}
        return cls(list(families), settings | {"families": list(families)}, used, min_tumour_nuclei)

    @property
    def uses_roi(self) -> bool:
        return self.stages["mask"]["roi"]

    def differences(self, other: "Recipe") -> list[str]:
        ours, theirs = (
            {key: value for stage in one.stages.values() for key, value in stage.items()} for one in (self, other)
        )
        return differences(ours, theirs)


class FeatureFolder:
    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self.path = path
        self.files = {unicodedata.normalize("NFC", file.stem): file for file in files}
        #: For each patient who has been read: the coarsest native pixel size of their slides.
        self.pixel_sizes: dict[str, float] = {}

    @classmethod
    def at(cls, path: Path) -> "FeatureFolder":
        files = [path] if path.is_file() else sorted(path.glob("[!.]*.h5"))
        if not files:
            raise PathomicsError(f"features={path} holds no slide files (.h5). Give the out= folder of extract.")
        return cls(path, files)

    def match(self, cohort: Cohort) -> None:
        """List the slides without a file, and the files without a patient."""
        known = {slide for patient in cohort.patients for slide in patient.slides}
        listed = {slide for entry in cohort.left_out for slide in entry.slide.split("; ")}
        strangers = [slide for slide in self.files if slide not in known and slide not in listed]
        cohort.left_out += [
            LeftOut("", slide, "a slide file that belongs to no patient of the cohort") for slide in strangers
        ]
        lacking = [patient.name for patient in cohort.patients if not self.files.keys() & patient.slides]
        cohort.leave_out(dict.fromkeys(lacking, f"no slide file in {self.path.name}"))
        for patient in cohort.patients:
            for slide in (slide for slide in patient.slides if slide not in self.files):
                cohort.left_out.append(
                    LeftOut(patient.name, slide, "no file for this slide; the patient's others are used")
                )
            patient.slides = [slide for slide in patient.slides if slide in self.files]

    def learn_recipe(self, cohort: Cohort, families: Sequence[str] | None, min_tumour_nuclei: int) -> Recipe:
        """That of the first slide. By default it has every family that any slide has."""
        paths = [self.files[slide] for patient in cohort.patients for slide in patient.slides]
        if families is None:
            families = []
            for path in paths:
                with SlideFile(path) as slide:
                    families += slide.families
        with SlideFile(paths[0]) as first:
            return Recipe.of(first, [family for family in FAMILIES if family in families], min_tumour_nuclei)

    def read(self, cohort: Cohort, recipe: Recipe, reference: str) -> pd.DataFrame:
        """A row a patient, leaving out those with too little to describe. `reference` says where `recipe` is from."""
        rows, reasons, owners = {}, {}, dict[str, str]()
        for patient in cohort.patients:
            with ExitStack() as stack:
                slides = [stack.enter_context(SlideFile(self.files[slide])) for slide in patient.slides]
                for slide in slides:
                    if changes := Recipe.of(slide, recipe.families, 0).differences(recipe):
                        raise PathomicsError(
                            f"{slide.path} was made with other weights or settings than {reference} "
                            f"({listing(changes, 4)}). Such features are not comparable: extract all slides alike."
                        )
                    source = str(slide.stages["mask"].inputs)
                    if (other := owners.setdefault(source, patient.name)) != patient.name:
                        log.warning(
                            "Patients %s and %s have the very same slide. Check the table.", other, patient.name
                        )
                features = _pooled(slides, recipe.families)
                if reason := _too_little(slides, recipe):
                    reasons[patient.name] = reason
                else:
                    rows[patient.name] = features
                    self.pixel_sizes[patient.name] = max(slide.mpp for slide in slides)
        cohort.leave_out(reasons)
        names = next(iter(rows.values())).index if rows else []
        return pd.DataFrame(np.array(list(rows.values())).reshape(len(rows), len(names)), list(rows), names)


def _pooled(slides: list[SlideFile], families: list[str]) -> pd.Series:
    if len(slides) > 1:
        return pd.Series(summarise(slides, families))
    summary = slides[0].summary
    return summary[summary.index.str.startswith(tuple(f"{family}-" for family in families))]


def _too_little(slides: list[SlideFile], recipe: Recipe) -> str | None:
    if "pNUC" in recipe.families:
        kind = recipe.stages["pooling"]["pooling.cell_type"]
        count = sum(slide.type_counts[kind] for slide in slides)
        if count < recipe.min_tumour_nuclei:
            return f"{count} {kind} nuclei, fewer than min_tumour_nuclei={recipe.min_tumour_nuclei}"
    if "pMENV" in recipe.families and not any(len(slide.file["coords"]) for slide in slides):
        return "too little tissue for one patch"
    return None
