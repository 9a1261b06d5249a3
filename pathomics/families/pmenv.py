"""pMENV: the mean embedding of the patches, which describes the microenvironment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError
from pathomics.families.family import Family, Settings, Shortage
from pathomics.families.units import Units
from pathomics.store.stages import ENCODER_PREFIX

if TYPE_CHECKING:
    from pathomics.store.reader import SlideFile

_PATCHES_A_READ = 4096


def patch_units(slide: "SlideFile", values: NDArray) -> Units | None:
    """With a value for each patch."""
    if not slide.has_patch_places:
        return None
    side = slide.patch_side_px
    centres, weights = slide.coords.astype(np.float64) + side / 2, np.ones(len(values))
    return Units(centres, values.astype(float), weights, side * slide.mpp, in_region=slide.patches_are_in_region)


def _encoder(settings: Settings) -> str:
    return (peer["encoder"] or "CLAM's encoder") if (peer := settings.get("peer")) else settings["encoder"]["name"]


class PatchFeatures(Family):
    """Its stage is the encoder's, and is made in the pass itself."""

    name, stage, unit_name, rank, identifies = "pMENV", "", "patches", 1, True

    def stages(self, encoder: str) -> list[str]:
        return [ENCODER_PREFIX + encoder]

    def pool(self, slides: Sequence["SlideFile"]) -> dict[str, float]:
        datasets = [slide.patch_embeddings for slide in sorted(slides, key=lambda slide: not slide.patch_count)]
        total = np.zeros(datasets[0].shape[1])
        for dataset in datasets:
            for start in range(0, len(dataset), _PATCHES_A_READ):
                total += dataset[start : start + _PATCHES_A_READ].sum(axis=0, dtype=np.float64)
        if not np.isfinite(total).all():
            raise PathomicsError(f"The patch features of {slides[0].path.stem} are not all numbers. Make them again.")
        return {str(index): value for index, value in enumerate((total / (sum(map(len, datasets)) or np.nan)).tolist())}

    def units(self, slide: "SlideFile", feature: str) -> Units | None:
        return patch_units(slide, slide.embedding_column(int(feature.split("-")[1])))

    def note(self, slide: "SlideFile") -> str | None:
        return None if slide.patch_count else "The region is too small for a patch, so the pMENV values are missing."

    def shortage(self, slides: Sequence["SlideFile"], least_nuclei: int) -> Shortage | None:
        return None if any(slide.patch_count for slide in slides) else Shortage("too little tissue for one patch")

    def describe(self, feature: str, settings: Settings) -> str:
        return f"a pattern that {_encoder(settings)} sees in patches, averaged; it has no name or unit"

    def methods(self, settings: Settings) -> str:
        if not (peer := settings.get("peer")):
            return f"mean {_encoder(settings)} embeddings of 256 px patches"
        size = f" of {peer['patch_um']:.0f} µm" if peer["patch_um"] else ""
        return f"mean embeddings by {_encoder(settings)} of the patches{size} that {peer['tool']} had chosen"


PMENV = PatchFeatures()
