"""What quality control found on a slide, as a row of numbers, and which slides stand out among many."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pathomics.slides.settings import FLAWS, MUCH_REMOVED

if TYPE_CHECKING:
    from pathomics.slides.region import Region
    from pathomics.store.reader import SlideFile

#: For each measure: the words for too little and too much, and the least spread of its logarithm that counts.
_TRAITS = {
    "sharpness": ("less sharp", "", 0.07),
    "stain_density": ("paler", "darker", 0.17),
    "haematoxylin_ratio": ("pinker", "bluer", 0.12),
    "nuclei_per_mm2": ("fewer nuclei a mm²", "more nuclei a mm²", 0.25),
    "mpp": ("finer pixels", "coarser pixels", 0.06),
}
_LEAST_SLIDES, _FAR_SD = 5, 4


def quality_of(region: "Region") -> dict[str, Any]:
    """Areas are None without quality control. The stains are judged by green's density, and by red's over green's."""
    rgb = region.thumbnail.rgb[region.thumbnail.cover(region.outline) > 0]
    red, green, _ = -np.log((rgb.mean(axis=0) + 1) / 256) if len(rgb) else (0, 0, 0)
    return {f"{reason}_mm2": region.flaws[reason].area_mm2 if region.flaws else None for reason in FLAWS} | {
        "removed_share": region.removed_share if region.flaws else None,
        "stain_density": float(green) or None,
        "haematoxylin_ratio": float(red / green) if green else None,
    }


def quality_row(file: "SlideFile") -> dict[str, Any]:
    facts = {"area_mm2": file.area_mm2, "nuclei": sum(file.type_counts.values()) or None, "mpp": file.mpp}
    return facts | quality_of(file.region) | {"sharpness": file.sharpness} if file.stages else {}


def unlike_the_rest(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each slide, in what it lies over 4 robust SD from the others' median."""
    found: list[list[str]] = [[] for _ in rows]
    table = [{"nuclei_per_mm2": (row.get("nuclei") or 0) / (row.get("area_mm2") or np.inf), **row} for row in rows]
    for name, (low, high, least_sd) in _TRAITS.items():
        values = np.array([row.get(name) or np.nan for row in table], float)
        if (values > 0).sum() >= _LEAST_SLIDES:
            logs = np.log(np.where(values > 0, values, np.nan))
            deviations = logs - np.nanmedian(logs)
            scores = deviations / max(1.4826 * np.nanmedian(np.abs(deviations)), least_sd)
            for index in np.flatnonzero(np.abs(scores) > _FAR_SD):
                found[index].append(low if scores[index] < 0 else high)
    return [", ".join(filter(None, words)) for words in found]


def needs_a_look(row: Mapping[str, Any]) -> bool:
    return bool(row["unlike_the_rest"]) or (row.get("removed_share") or 0) >= MUCH_REMOVED


def worst_first(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """With `unlike_the_rest` added. Those that need no look stay in their order."""
    marked = [{**row, "unlike_the_rest": words} for row, words in zip(rows, unlike_the_rest(rows), strict=True)]
    return sorted(marked, key=lambda row: -1 - (row.get("removed_share") or 0) if needs_a_look(row) else 0)
