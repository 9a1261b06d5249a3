"""Another tool's patch features in the place of ours: within one of our slide files, or instead of it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError
from pathomics.core.settings import PATCH_PX
from pathomics.store.peer_patches import PeerPatches
from pathomics.store.reader import SlideFile
from pathomics.store.stages import Stage
from pathomics.tables.slide_rows import SlideRow

if TYPE_CHECKING:
    from pathomics.slides.region import Region

# Only so that there is a grid to draw on. No length is shown then.
_STAND_IN_MPP = 0.5


class JoinedSlide(SlideFile):
    """The patches cover the tissue that the other tool chose, which need not be our region."""

    summary_is_current = patches_are_in_region = False  # type: ignore[assignment]

    def __init__(self, path: Path, patches: Path) -> None:
        super().__init__(path)
        try:
            self.peer = PeerPatches(patches)
        except PathomicsError:
            super().close()
            raise

    def close(self) -> None:
        self.peer.close()
        super().close()

    def __exit__(self, kind: type | None, error: BaseException | None, *_: object) -> None:
        self.close()
        if isinstance(error, OSError) and not error.errno:  # from HDF5; our own files have checksums
            raise self.peer.unreadable() from error

    def use_encoder(self, key: str) -> Self:
        return self

    @property
    def families(self) -> list[str]:
        return list(dict.fromkeys([*super().families, "pMENV"]))

    @property
    def peer_record(self) -> dict[str, Any]:
        return self.peer.record(self.mpp if self.has_scale else None)

    @property
    def patch_embeddings(self) -> Any:
        return self.peer.values

    @property
    def patch_count(self) -> int:
        return len(self.peer.values)

    @property
    def has_patch_places(self) -> bool:
        return self.peer.corners is not None

    @property
    def _pixels_a_unit(self) -> float:
        return 1 / self.mpp if self.peer.in_um else 1

    @property
    def coords(self) -> NDArray[np.int64]:
        corners = np.empty((0, 2)) if self.peer.corners is None else self.peer.corners
        return np.rint(corners * self._pixels_a_unit).astype(np.int64)

    @property
    def patch_side_px(self) -> int:
        return round((self.peer.side or PATCH_PX) * self._pixels_a_unit)

    def fits(self, size: NDArray) -> bool:
        """Whether the patches can be of a slide of this size."""
        stated = self.peer.slide_size
        return bool((self.coords <= size).all() and (stated is None or (stated == size).all()))


class _Source(NamedTuple):
    size: NDArray[np.int64]
    origin: NDArray[np.int64]
    mpp: float | None


class PeerSlide(JoinedSlide):
    """There is no file of ours. What is known of the slide comes from its `row`, and from itself if it is there."""

    sharpness, nuclei_precision = np.nan, ""  # type: ignore[assignment]

    def __init__(self, path: Path, row: SlideRow | None) -> None:
        self.path, self.peer, self._bands = path, PeerPatches(path), {}
        self._slide_path = row.path if row and row.path and row.path.exists() else None
        self._given_mpp = row and row.mpp

    def close(self) -> None:
        self.peer.close()

    @cached_property
    def _source(self) -> _Source | None:
        from pathomics.slides.reader import Slide

        if not self._slide_path:
            return None
        try:
            with Slide.open(self._slide_path, _STAND_IN_MPP, replace_mpp=False) as slide:
                bounds, mpp = slide.source.bounds, slide.mpp[0] if slide.mpp_source == "file" else None
                return _Source(np.array([slide.width, slide.height]), np.array([bounds.x, bounds.y]), mpp)
        except PathomicsError:  # the other tool may read formats that we do not
            return None

    @property
    def native_mpp(self) -> float:
        return self._given_mpp or (self._source and self._source.mpp) or self.peer.stated_mpp or np.nan

    @property
    def mpp(self) -> float:
        return _STAND_IN_MPP if np.isnan(self.native_mpp) else self.native_mpp

    given_mpp = mpp

    @property
    def mpp_xy(self) -> NDArray[np.float64]:
        return np.full(2, self.mpp)

    @property
    def has_scale(self) -> bool:
        return self.peer.in_um or not np.isnan(self.native_mpp)

    @property
    def has_pixels(self) -> bool:
        return self.has_patch_places and not (self.peer.in_um and np.isnan(self.native_mpp))

    @property
    def size(self) -> NDArray[np.int64]:
        if self._source and self.has_pixels:
            return self._source.size
        return self.coords.max(axis=0, initial=0) + self.patch_side_px

    @property
    def qupath_origin(self) -> NDArray:
        return self._source.origin if self._source else np.zeros(2)

    @property
    def area_mm2(self) -> float:
        return self.patch_count * (self.peer_record["patch_um"] or np.nan) ** 2 / 1e6

    @property
    def square_px(self) -> NDArray[np.float64]:
        return np.full(2, float(self.patch_side_px))

    @property
    def settings(self) -> dict[str, Any]:
        return {"target_mpp": self.patch_side_px * self.mpp / PATCH_PX, "icc": False}

    @property
    def stages(self) -> dict[str, Stage]:
        return {}

    @property
    def families(self) -> list[str]:
        return ["pMENV"]

    @property
    def type_counts(self) -> dict[str, int]:
        return {}

    @property
    def mark(self) -> str:
        return self.peer.mark[:16]

    @property
    def notes(self) -> list[str]:
        if not self.has_patch_places:
            return ["Its features have no coordinates, so nothing can be traced to the tissue."]
        return [] if self.has_scale else ["Its pixel size is not known. Give slides=, or an mpp column."]

    def can_be_shown_from(self, path: Path) -> bool:
        return bool(self._source) and self.has_pixels

    def is_of_another_slide(self, path: Path) -> bool:
        return not self.can_be_shown_from(path)

    @cached_property
    def region(self) -> "Region":
        from pathomics.slides.reader import Slide
        from pathomics.slides.region import region_of_patches

        if not (self._slide_path and self.can_be_shown_from(self._slide_path)):
            return region_of_patches(self.coords, self.patch_side_px, self.area_mm2, None)
        with Slide.open(self._slide_path, self.mpp) as slide:
            return region_of_patches(self.coords, self.patch_side_px, self.area_mm2, slide)
