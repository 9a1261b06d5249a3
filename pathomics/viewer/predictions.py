"""A model's predictions for the viewer's slides, and where on them the score comes from."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError
from pathomics.explain.tracing import SlideShares, colour_limit, trace_patient
from pathomics.learning.model_file import load_model
from pathomics.report.figures.style import DIVERGING
from pathomics.study.prediction import run_prediction
from pathomics.study.settings import PredictionSettings
from pathomics.viewer.settings import ViewSettings

_LISTED_FEATURES, _HOTSPOTS = 50, 5


class Heatmap(NamedTuple):
    """`rgba` has a pixel for each cell of `cell_px`. Its colours are fullest at `limit`."""

    traced: SlideShares
    limit: float
    rgba: NDArray[np.uint8]
    cell_px: NDArray[np.float64]

    @classmethod
    def of(cls, traced: SlideShares, limit: float) -> "Heatmap":
        picture, cell_px = traced.as_picture()
        rgba, used = np.zeros((*picture.shape, 4), np.uint8), picture != 0
        rgba[used] = DIVERGING(0.5 + 0.5 * np.clip(picture[used] / limit, -1, 1), bytes=True)
        return cls(traced, limit, rgba, cell_px)

    def describe(self) -> dict[str, Any]:
        traced = self.traced
        centres = traced.corners + traced.side_px / 2
        hotspots = [
            {"at": centres[row].tolist(), "share": traced.totals[row], "feature": traced.strongest[row]}
            for row in traced.hotspots(_HOTSPOTS, self.limit)
        ]
        colours = DIVERGING(np.linspace(0, 1, 5), bytes=True)[:, :3].tolist()
        return {"limit": self.limit, "colours": colours, "hotspots": hotspots, "side": traced.side_px[0]}


class Predictions:
    def __init__(self, settings: ViewSettings) -> None:
        names = ("model", "features", "embeddings", "slides", "cohort", "table", "expression")
        inputs = {name: getattr(settings, name) for name in names}
        chosen = PredictionSettings(**inputs, columns=settings.columns)
        result = run_prediction(load_model(str(settings.model)), chosen, Path())
        self._pages, self._trained_on, self._tracing = result.pages, result.trained_on, threading.Lock()
        self._heatmaps = lru_cache(4)(self._trace)

    def of(self, patient: str | None) -> dict[str, Any]:
        pages, model = self._pages, self._pages.model
        if patient is None or patient not in pages.predictions.index:
            reasons = [entry.reason for entry in pages.cohort.left_out if entry.patient == patient]
            return {"cautions": [f"not scored: {reason}" for reason in reasons or ["it has no patient"]]}
        verdict, probability = model.target.verdict(pages.predictions.loc[patient])
        cautions = [f"outside the training data: {reason}" for reason in pages.reasons[patient]]
        cautions += ["the model was trained on this patient, so this is no test"] if patient in self._trained_on else []
        return {"probability": probability, "class": verdict, "cautions": cautions}

    def features(self, patient: str | None) -> list[dict[str, Any]] | None:
        """The leading ones that can be traced by themselves; None if nothing can be."""
        pages, model = self._pages, self._pages.model
        if patient not in pages.predictions.index or not pages.slides:
            return None
        shap = pages.explanation.of(str(patient)).values.iloc[0]
        shap = shap[shap.index.isin(list(model.usual_slide_values))].sort_values(key=np.abs, ascending=False)
        return [
            {"name": name, "shap": value, "meaning": model.describe(name)}
            for name, value in shap[:_LISTED_FEATURES].items()
        ]

    def _trace(self, slide: str, feature: str) -> dict[str, Heatmap]:
        pages = self._pages
        patient = next((one for one in pages.cohort.patients if slide in one.slides), None)
        if not (patient and pages.slides) or (feature and feature not in pages.model.usual_slide_values):
            raise PathomicsError("The model does not explain this slide by that feature.")
        with pages.slides.opened(patient) as files:
            traces = trace_patient(pages.model, files, pages.explanation.of(patient.name), feature)
        limit = colour_limit(traces)
        return {name: Heatmap.of(traced, limit) for name, traced in zip(patient.slides, traces, strict=True)}

    def heatmap(self, slide: str, feature: str) -> Heatmap:
        """Without a `feature`, of all."""
        with self._tracing:
            return self._heatmaps(slide, feature)[slide]
