"""A file's levels, checked against their own pixels: tags misstate both their scale and their colours."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pathomics.slides.box import Box
from pathomics.slides.sources import Source

_WINDOW_PX, _PIECE_PX, _MOST_PIECES = 48, 1024, 16
_RATIOS = (2, 3, 4, 8, 16, 32)
_LEAST_CONTRAST, _LEAST_CORRELATION = 12, 0.5


def _holds_ycbcr(pixels: NDArray[np.uint8]) -> bool | None:
    """In RGB, glass is bright in every channel and tissue varies most in green. In YCbCr both stay near 128."""
    scanned = pixels[::3, ::3].reshape(-1, 3)
    scanned = scanned[scanned.min(axis=1) < 255].astype(np.float32)
    if not len(scanned):
        return None
    spread, brightest = scanned.std(axis=0), scanned[scanned[:, 0] >= np.quantile(scanned[:, 0], 0.98)].mean(axis=0)
    return bool(spread[1] <= 0.4 * spread[0] + 1 and brightest[0] > 160 and np.abs(brightest[1:] - 128).max() < 20)


def _busiest(grey: NDArray, box: Box) -> Box:
    """The window with the most detail. A sharp edge, such as that of padding, counts for little."""
    detail = np.minimum(np.abs(cv2.Laplacian(grey, cv2.CV_32F)), 24)
    detail = cv2.blur(detail, (_WINDOW_PX, _WINDOW_PX), borderType=cv2.BORDER_CONSTANT)
    # A wrong scale shows best far from the origin.
    x, y = cv2.minMaxLoc(detail * np.add.outer(np.arange(box.y, box.bottom) + 1, np.arange(box.x, box.right)))[3]
    return Box(box.x + x - _WINDOW_PX // 2, box.y + y - _WINDOW_PX // 2, _WINDOW_PX, _WINDOW_PX).overlap(box)


def _correlation(one: NDArray, other: NDArray) -> float:
    one, other = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1) for grey in (one, other))
    return float(((one - one.mean()) * (other - other.mean())).mean() / (one.std() * other.std() + 1e-3))


class Pyramid:
    """`downsamples` has, across and down, those of the levels that show what level 0 shows.

    `stated` is what the levels' sizes imply. The two differ where levels are padded to whole tiles.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._ycbcr = source, dict[int, bool]()
        self.stated = np.array(source.level_sizes[0]) / np.array(source.level_sizes)
        self.downsamples = dict(enumerate(self.stated))
        for coarsest in reversed(range(len(self.stated))):
            if window := self._find_detail(coarsest):
                ratios = self._ratios(coarsest, window)
                self._keep([None] * (coarsest - 1) if ratios is None else ratios)
                if ratios is not None:
                    break

    @property
    def corrections(self) -> str:
        """Empty for a file that is what it says."""
        scales = [level for level, stated in enumerate(self.stated) if np.any(self.downsamples.get(level) != stated)]
        colours = [level for level, ycbcr in self._ycbcr.items() if ycbcr]
        return "".join(f" {name} {levels}" for name, levels in (("scale", scales), ("YCbCr", colours)) if levels)

    def read(self, level: int, box: Box, *, skim: bool = False) -> NDArray[np.uint8]:
        pixels = (self._source.skim if skim else self._source.read)(level, box)
        if not self._ycbcr.get(level, any(self._ycbcr.values())):
            return pixels
        rgb = cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        rgb[cv2.inRange(pixels, (255, 255, 255), (255, 255, 255)) > 0] = 255  # not scanned
        return rgb

    def _grey(self, level: int, box: Box) -> NDArray[np.uint8]:
        """The first scanned pixels that are read from a level also settle how it stores colour."""
        pixels = self._source.read(level, box)
        if level not in self._ycbcr and (ycbcr := _holds_ycbcr(pixels)) is not None:
            self._ycbcr[level] = ycbcr
        return pixels[..., 0].copy() if self._ycbcr.get(level) else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)

    def _extent(self, level: int) -> Box:
        return Box(0, 0, *self._source.level_sizes[level])

    def _find_detail(self, level: int) -> Box | None:
        bounds = self._source.bounds
        middle = np.array([bounds.x + 0.6 * bounds.width, bounds.y + 0.6 * bounds.height]) / self.stated[level]
        pieces = self._extent(level).pieces(_PIECE_PX, _PIECE_PX)
        pieces.sort(key=lambda box: np.hypot(*(middle - _PIECE_PX / 2 - (box.x, box.y))))
        for piece in pieces[:_MOST_PIECES]:
            grey = self._grey(level, piece)
            if min(grey.shape) >= 16 and np.ptp(cv2.blur(grey, (3, 3))) >= _LEAST_CONTRAST:
                return _busiest(grey, piece) if level else piece
        return None

    def _ratios(self, coarsest: int, window: Box) -> list[int | None] | None:
        """From level 1 up, each level's true ratio to the one before, or None where the stated one holds.

        None in all if a level does not show what the next finer one does.
        """
        ratios: list[int | None] = []
        for level in range(coarsest, 0, -1):
            coarse, stated = self._grey(level, window), float((self.stated[level] / self.stated[level - 1]).mean())
            tried = {}
            for ratio in (stated, *(whole for whole in _RATIOS if stated / 1.1 <= whole <= max(4, 2.1 * stated))):
                box = Box.between(*(round(ratio * edge) for edge in (window.x, window.y, window.right, window.bottom)))
                if (inside := box.overlap(self._extent(level - 1))).area > 0.8 * box.area:
                    fine = self._grey(level - 1, inside)
                    whole = np.pad(fine, ((0, box.height - inside.height), (0, box.width - inside.width)), "edge")
                    shrunk = cv2.resize(whole, coarse.shape[::-1], interpolation=cv2.INTER_AREA)
                    tried[ratio] = (1 - _correlation(coarse, shrunk), fine, inside)
            best = min(tried, key=lambda ratio: tried[ratio][0] * (1 if ratio == stated else 2), default=None)
            if best is None or tried[best][0] > 1 - _LEAST_CORRELATION:
                return None
            # Sizes that were merely rounded move the far edge by about a pixel.
            ratios.insert(0, round(best) if abs(best / stated - 1) * min(self._source.level_sizes[level]) > 2 else None)
            window = _busiest(*tried[best][1:])
        return ratios

    def _keep(self, ratios: list[int | None]) -> None:
        self.downsamples = {0: self.stated[0]}
        for level, ratio in enumerate(ratios, 1):
            drift = self.downsamples[level - 1] / self.stated[level - 1]
            self.downsamples[level] = self.downsamples[level - 1] * ratio if ratio else self.stated[level] * drift
