"""A page for each predicted patient, and one that lists them."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from pathomics.analysis.explanations import LEADING
from pathomics.cohort.patients import Cohort, Patient
from pathomics.cohort.slide_features import SlideFeatures
from pathomics.core.files import file_name_for, write_text
from pathomics.core.settings import PATCH_PX
from pathomics.explain.shapley import Explanation, Explanations
from pathomics.explain.tracing import SlideShares, colour_limit, trace_patient
from pathomics.learning.model import Model
from pathomics.report.colours import REGION_KEY
from pathomics.report.figures.style import DIVERGING
from pathomics.report.pages import write_page
from pathomics.report.tissue_views import TissueView, view_of
from pathomics.slides import geojson

FOLDER, INDEX = "patients", "report.html"
_CLOSE_UPS, _CLOSE_UP_PX = 3, 384
_RING = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
_RAISES, _LOWERS = ("raises the score", (213, 94, 0)), ("lowers the score", (0, 114, 178))
_SCALE = ", ".join(to_hex(DIVERGING(share)) for share in np.linspace(0, 1, 5))


def _jpeg(rgb: NDArray) -> str:
    return base64.b64encode(cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]).decode()


def _write_squares(path: Path, traced: SlideShares, origin: NDArray) -> None:
    """As tiles, for QuPath's measurement maps."""
    names, rows = ["SHAP", *traced.shares.columns], np.column_stack([traced.totals, traced.shares]).tolist()
    rings = (traced.corners[:, None] + _RING * traced.side_px - origin).round(2).tolist()
    features = (
        geojson.feature(
            geojson.polygon(ring),
            "tile",
            *(_RAISES if row[0] > 0 else _LOWERS),
            measurements=dict(zip(names, row, strict=True)),
        )
        for ring, row in zip(rings, rows, strict=True)
    )
    write_text(path, "".join(geojson.collection(features)))


def _slide_part(view: TissueView, traced: SlideShares, limit: float) -> dict[str, Any]:
    thumbnail, totals = view.file.region.thumbnail, traced.totals
    side_um, places = PATCH_PX * view.file.settings["target_mpp"], []
    for row in traced.hotspots(_CLOSE_UPS, limit):
        centre = traced.corners[row] + traced.side_px / 2
        left, top = np.clip(100 * (thumbnail.place(centre) + 0.5) / thumbnail.rgb.shape[1::-1], 2, 98)
        picture = _jpeg(view.close_up(centre, 1.5 * side_um, _CLOSE_UP_PX, square_um=side_um)) if view.slide else None
        places.append(
            {
                "x": centre[0],
                "y": centre[1],
                "left": left,
                "top": top,
                "share": totals[row],
                "feature": traced.strongest[row],
                "picture": picture,
            }
        )
    pictures = {
        "tissue": _jpeg(view.overview()),
        "heatmap": _jpeg(view.heatmap(traced, limit)),
        "notes": view.file.notes,
        "has_scale": view.file.has_scale,
        "has_pixels": view.file.has_pixels,
    }
    return pictures | {"places": places, "total": totals.sum(), "side_um": side_um, "found": view.slide is not None}


@dataclass(frozen=True)
class PatientPages:
    model: Model
    cohort: Cohort
    slides: SlideFeatures | None
    explanation: Explanations
    predictions: pd.DataFrame
    reasons: dict[str, list[str]]

    def _slides(self, patient: Patient, part: Explanation, out: Path) -> tuple[list[dict[str, Any]], float]:
        """Each slide's part of the page, and the share at which the heatmaps' colours are fullest."""
        if not self.slides:
            return [], 0.0
        with self.slides.opened(patient) as files:
            if not all(file.has_patch_places or file.stages for file in files):
                return [], 0.0
            traces, parts = trace_patient(self.model, files, part), []
            limit = colour_limit(traces)
            for slide_id, file, traced in zip(patient.slides, files, traces, strict=True):
                if file.has_pixels:
                    _write_squares(out / FOLDER / f"{slide_id}.geojson", traced, file.qupath_origin)
                with view_of(file, self.cohort.paths.get(slide_id)) as view:
                    parts.append({"name": slide_id} | _slide_part(view, traced, limit))
        return parts, limit

    def _write_one(self, patient: Patient, out: Path) -> dict[str, Any]:
        name, explanation = patient.name, self.explanation.of(patient.name)
        shap, values = explanation.values.loc[name], explanation.features.loc[name]
        ordered, usual = shap.sort_values(key=np.abs, ascending=False, kind="stable"), self.model.usual_values
        drivers = [
            {"name": key, "value": values[key], "usual": usual[key], "shap": share, "meaning": self.model.describe(key)}
            for key, share in ordered[:LEADING].items()
            if key in usual
        ]
        if len(usual) > LEADING:
            drivers.append(
                {"name": f"{len(ordered) - LEADING:,} other features", "value": None, "shap": ordered[LEADING:].sum()}
            )
        facts = self.predictions.loc[name].to_dict() | {
            "reasons": self.reasons[name],
            "file": f"{file_name_for(name)}.html",
        }
        facts["verdict"], facts["probability"] = self.model.target.verdict(facts)
        slides, limit = self._slides(patient, explanation, out)
        write_page(
            out / FOLDER / facts["file"],
            "patient.html",
            one=facts,
            model=self.model,
            base_value=explanation.base_value,
            score_name=explanation.score_name,
            drivers=drivers,
            widest=max((abs(row["shap"]) for row in drivers), default=0) or 1,
            slides=slides,
            limit=limit,
            scale=_SCALE,
            key=REGION_KEY if self.slides and self.slides.provenance.stages else {"analysed": REGION_KEY["analysed"]},
            elsewhere=shap.sum() - sum(slide["total"] for slide in slides),
        )
        return facts

    def write(self, out: Path, validated: list[str]) -> None:
        """`validated` is the result against these patients' outcomes, if there is one."""
        rows = [self._write_one(patient, out) for patient in self.cohort.patients]
        write_page(
            out / INDEX,
            "predictions.html",
            rows=rows,
            model=self.model,
            left_out=self.cohort.left_out,
            validated=validated,
        )
