"""Pictures of places on an extracted slide, from the slide itself where it can be found."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError
from pathomics.explain.tracing import SlideShares
from pathomics.report.drawing import draw_lines, with_scale_bar
from pathomics.report.figures.style import DIVERGING
from pathomics.report.slide_picture import density_picture, outlined
from pathomics.slides.box import Box
from pathomics.slides.reader import ScaledSlide, Slide
from pathomics.store.reader import SlideFile

log = logging.getLogger(__name__)
_MARK = (255, 235, 0)


@dataclass(frozen=True)
class TissueView:
    """Without the `slide`, close-ups are enlarged from the stored thumbnail."""

    file: SlideFile
    slide: Slide | None

    def _frame(self, centre: NDArray, side_um: float, size_px: int) -> tuple[NDArray, NDArray]:
        """A picture's corner, and the size of its pixels, in level-0 pixels."""
        scale = side_um / size_px / self.file.mpp_xy
        return centre - scale * size_px / 2, scale

    def close_up(
        self, centre: NDArray, side_um: float, size_px: int, *, square_um: float = 0, nucleus: int | None = None
    ) -> NDArray[np.uint8]:
        """With a central square of `square_um`, or the nucleus in that row, outlined."""
        corner, scale = self._frame(centre, side_um, size_px)
        if self.slide:
            scaled = ScaledSlide(self.slide, side_um / size_px)
            start = np.rint(centre / scaled.scale - size_px / 2).astype(int)
            canvas = scaled.read(Box(int(start[0]), int(start[1]), size_px, size_px)).copy()
            corner, scale = start * scaled.scale, scaled.scale
        else:
            thumbnail = self.file.region.thumbnail
            canvas = _warped(
                thumbnail.rgb, thumbnail.origin, thumbnail.scale, corner, scale, size_px, cv2.INTER_LINEAR, 255
            )
        if nucleus is not None:
            draw_lines(canvas, [(self.file.contours(np.array([nucleus]))[0] - corner) / scale - 0.5], _MARK, 1)
        return self._marked(canvas, side_um, square_um)

    def density(self, centre: NDArray, side_um: float, size_px: int, *, square_um: float) -> NDArray[np.uint8]:
        density = self.file.density_map
        corner, scale = self._frame(centre, side_um, size_px)
        picture = density_picture(density, self.file.type_names)
        canvas = _warped(picture, density.origin, density.cell_px, corner, scale, size_px, cv2.INTER_NEAREST, 0)
        return self._marked(canvas, side_um, square_um)

    def overview(self) -> NDArray[np.uint8]:
        """The thumbnail with the region, and what quality control removed."""
        return self._scaled(outlined(self.file.region))

    def _scaled(self, like_thumbnail: NDArray[np.uint8]) -> NDArray[np.uint8]:
        scale = self.file.region.thumbnail.scale * self.file.mpp_xy
        return with_scale_bar(like_thumbnail, scale[0]) if self.file.has_scale else like_thumbnail

    def _marked(self, canvas: NDArray[np.uint8], side_um: float, square_um: float) -> NDArray[np.uint8]:
        if 0 < (share := square_um / side_um) < 1:
            low, high = (round(len(canvas) * (1 + sign * share) / 2) for sign in (-1, 1))
            cv2.rectangle(canvas, (low, low), (high, high), _MARK, 1)
        return with_scale_bar(canvas, side_um / len(canvas)) if self.file.has_scale else canvas

    def heatmap(self, traced: SlideShares, limit: float) -> NDArray[np.uint8]:
        """The thumbnail in grey, coloured by the shares up to `limit`."""
        thumbnail = self.file.region.thumbnail
        height, width = thumbnail.rgb.shape[:2]
        picture, cell_px = traced.as_picture()
        columns, rows = (
            ((start + (np.arange(count) + 0.5) * step) // side).astype(int)
            for start, count, step, side in zip(
                thumbnail.origin, (width, height), thumbnail.scale, cell_px, strict=True
            )
        )
        shares = np.pad(picture, (0, 1))[np.ix_(rows.clip(0, len(picture)), columns.clip(0, picture.shape[1]))]
        colours = DIVERGING(0.5 + 0.5 * np.clip(shares / limit, -1, 1))[..., :3]
        grey = cv2.cvtColor(thumbnail.rgb, cv2.COLOR_RGB2GRAY)[..., None]
        return self._scaled((colours * (110 + grey * (145 / 255))).astype(np.uint8))


def _warped(
    rgb: NDArray,
    origin: NDArray,
    step: NDArray,
    corner: NDArray,
    scale: NDArray,
    size_px: int,
    method: int,
    beyond: int,
) -> NDArray[np.uint8]:
    zoom = scale / step
    to_source = np.column_stack([np.diag(zoom), (corner - origin) / step + zoom / 2 - 0.5])
    return cv2.warpAffine(
        rgb, to_source, (size_px, size_px), flags=method | cv2.WARP_INVERSE_MAP, borderValue=(beyond,) * 3
    )


@contextlib.contextmanager
def view_of(file: SlideFile, path: Path | None) -> Iterator[TissueView]:
    """A slide that is absent, unreadable or not the one that was extracted is done without."""
    with contextlib.ExitStack() as stack:
        slide = None
        if path and path.exists() and file.can_be_shown_from(path):
            try:
                slide = stack.enter_context(Slide.open(path, file.given_mpp, icc=file.settings["icc"]))
            except PathomicsError as error:
                log.warning("No close-ups: %s", error)
        yield TissueView(file, slide)
