"""The slides that the viewer was given, with their patients and predictions."""

import threading
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathomics.cohort.patients import patients_of
from pathomics.cohort.slide_features import FeatureFolder
from pathomics.core.errors import PathomicsError
from pathomics.slides.settings import MUCH_REMOVED
from pathomics.store.quality import quality_row, worst_first
from pathomics.viewer.open_slide import OpenSlide
from pathomics.viewer.settings import ViewSettings

if TYPE_CHECKING:
    from pathomics.viewer.predictions import Predictions

# A large slide's nuclei take about 100 MB.
_MOST_OPEN = 3


class Catalogue:
    def __init__(self, settings: ViewSettings) -> None:
        folder = FeatureFolder.at(Path(settings.features or ""), settings.embeddings)
        everyone = patients_of(settings.cohort, settings.columns, list(folder.files))
        cohort = folder.match(everyone.with_slides_in(settings.slides))
        self.folder, self.files, self._paths = folder.located(cohort), folder.files, cohort.paths
        self._patients = {slide: patient.name for patient in cohort.patients for slide in patient.slides}
        if settings.slides and not self._paths.keys() & self.files.keys():
            raise PathomicsError(f"slides={settings.slides} has none of the slides in {folder.path}. Check both.")
        self.predictions: Predictions | None = None
        if settings.model:
            from pathomics.viewer import predictions  # scikit-learn takes a second to import

            self.predictions = predictions.Predictions(settings)
        self._opening = threading.Lock()
        self._open = lru_cache(_MOST_OPEN)(lambda name: OpenSlide(self.folder.open(name), self._paths.get(name)))

    def open(self, name: str) -> OpenSlide:
        with self._opening:
            return self._open(name)

    def close(self) -> None:
        self._open.cache_clear()

    def about(self, name: str) -> dict[str, Any]:
        patient = self._patients.get(name)
        return {"id": name, "patient": patient, "prediction": self.predictions and self.predictions.of(patient)}

    def _quality(self, name: str) -> dict[str, Any]:
        try:
            with self.folder.open(name) as file:
                return quality_row(file) | {"notes": file.notes}
        except PathomicsError as error:
            return {"notes": [str(error)]}

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """With those that need a look first."""
        rows = []
        for row in worst_first([self._quality(name) | {"id": name} for name in self.files]):
            removed, unlike = row.get("removed_share") or 0, row["unlike_the_rest"]
            flags = [f"{removed:.0%} removed by quality control"] if removed >= MUCH_REMOVED else []
            flags += [f"{unlike} than the other slides"] if unlike else []
            sizes = {key: row.get(key) for key in ("area_mm2", "nuclei")}
            rows.append(self.about(row["id"]) | sizes | {"flags": flags + row["notes"]})
        return rows
