"""The tissue mask, on an overview of the slide: CLAM's steps, against the slide's own glass."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pathomics.slides.masks import grown, without_small
from pathomics.slides.settings import TissueSettings

WHITE = np.full(3, 255.0)
#: Most scanners put their glass here; it is assumed for an image that shows none.
USUAL_GLASS = np.full(3, 243.0)
_DARKEST_TISSUE = 75
_INK_FRINGE_PX = 2
_FOREIGN, _RED, _PURE_RED = 1, 2, 3
_PURE_SHARE_OF_INK, _LEAST_STROKE_MM2 = 0.15, 0.01
_FAINTEST_SATURATION, _SHARE_OF_USUAL_SATURATION = 2, 0.35
_STAINED_DENSITY, _BAND_ROWS = 0.04, 512


class Mask(NamedTuple):
    """`foreign` is ink, dirt and edges, whether on tissue or on glass."""

    tissue: NDArray[np.uint8]
    foreign: NDArray[np.uint8]


def densities(rgb: NDArray[np.uint8], glass: NDArray) -> tuple[NDArray[np.float32], ...]:
    """Optical densities in red, green and blue."""
    table = -np.log((np.arange(256, dtype=np.float32)[:, None] + 1) / (glass + 1).astype(np.float32))
    return tuple(cv2.split(cv2.LUT(rgb, table[:, None])))


def _saturation(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return cv2.extractChannel(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), 1)


def measure_glass(rgb: NDArray[np.uint8]) -> NDArray[np.float64] | None:
    """The colour of the brightest even area that is nearly grey, if there is one."""
    green = cv2.extractChannel(rgb, 1)
    even = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= 4
    colours = rgb[even & (green > 150) & (_saturation(rgb) < 32)]
    if len(colours) < max(0.01 * green.size, 9):
        return None
    colours = colours[:: len(colours) // 1_000_000 + 1]
    # Pure white is what was not scanned, unless the glass is white too.
    scanned = colours[colours.min(axis=1) < 253]
    tinted = len(scanned) / len(colours) * even.sum() > 0.1 * (green < 253).sum()
    colours = scanned if tinted else colours
    return np.median(colours[colours[:, 1] >= np.quantile(colours[:, 1], 0.9) - 6], axis=0)


def other_stain(rgb: NDArray[np.uint8], glass: NDArray) -> str | None:
    """What an overview shows, if it is not H&E. Eosin absorbs green clearly more than both red and blue."""
    step = int(np.sqrt(rgb.size / 6e6)) + 1
    smooth = cv2.blur(np.ascontiguousarray(rgb[::step, ::step]), (3, 3))
    middle = np.median(smooth, axis=(0, 1))
    if min(middle[0], middle[2]) >= 252 and 105 < middle[1] < 140:
        return "its glass is magenta, so the file's colours are wrongly tagged"
    red, green, blue = densities(smooth, glass)
    stained = (red + green + blue) / 3 > _STAINED_DENSITY
    eosin = (stained & (np.maximum(red, blue) < 0.88 * green)).sum()
    bluish = (stained & (np.abs(red - 1.02 * green) <= 0.14 * green) & (blue < 0.88 * green)).sum()
    brown = (stained & (blue > 1.05 * green) & (red < 0.9 * green) & (green < 1.5)).sum()
    # Brown alone is a margin's dye, or dirt.
    if bluish + np.minimum(brown, 10 * bluish) > np.maximum(eosin, 0.005 * green.size):
        return "it is mostly blue or brown with no eosin, like an immunostain"
    if not _saturation(smooth).any() and stained.mean() > 0.005:
        return "it has no colour"
    if eosin < 0.02 * stained.sum() and stained.mean() > 0.5:
        return "hardly any of it is pink or violet"
    return None


def _foreign_colours(rgb: NDArray[np.uint8], settings: TissueSettings) -> NDArray[np.uint8]:
    """Where a pixel is no mixture of haematoxylin and eosin, both of which absorb green the most."""
    red, green, blue = densities(rgb, WHITE)
    black = rgb.max(axis=2) < _DARKEST_TISSUE
    grey = np.minimum(red, blue) > 0.8 * green
    green_or_blue_ink = red > 1.1 * green + 0.12
    # However dense, both stains let through much of the blue. Red ink and thin black ink over tissue do not.
    red_ink = (blue > 0.66 * green) & (green > red + 0.8)
    veiled = (blue > 0.7 * green) & (red > 0.55 * green) & (green > 1.2)
    if not settings.is_clam:
        # Faded stain is grey beside pure white, but not beside the glass.
        faint = np.array([red, green, blue]) - np.log(WHITE / USUAL_GLASS).astype(np.float32)[:, None, None]
        grey &= (green > 0.3) | (np.minimum(faint[0], faint[2]) > 0.9 * faint[1])
        black &= blue > 0.7 * green  # crowded nuclei are dark, but violet
    kinds = [black | grey | green_or_blue_ink | veiled, red_ink & (red < 0.22 * green), red_ink]
    return np.select(kinds, np.array([_FOREIGN, _PURE_RED, _RED], np.uint8), np.uint8(0))


def _foreign(rgb: NDArray[np.uint8], settings: TissueSettings) -> NDArray[np.bool_]:
    bands = (rgb[top : top + _BAND_ROWS] for top in range(0, len(rgb), _BAND_ROWS))
    kinds = np.concatenate([_foreign_colours(band, settings) for band in bands])
    if settings.is_clam:
        return kinds > 0
    # Blood is red too, but absorbs some red itself. A pen's stroke is large, and much of it absorbs none.
    count, pieces, statistics, _ = cv2.connectedComponentsWithStats((kinds >= _RED).astype(np.uint8))
    areas, pure = statistics[:, cv2.CC_STAT_AREA], np.bincount(pieces[kinds == _PURE_RED], minlength=count)
    strokes = (pure > _PURE_SHARE_OF_INK * areas) & (areas * (settings.mpp / 1000) ** 2 > _LEAST_STROKE_MM2)
    return (kinds == _FOREIGN) | strokes[pieces]


def _faded(rgb: NDArray[np.uint8], saturation: NDArray[np.uint8], median_px: int) -> NDArray[np.bool_]:
    """What is pink or violet and, for this slide, well stained."""
    pink = cv2.medianBlur((rgb[..., 1] < np.minimum(rgb[..., 0], rgb[..., 2])).astype(np.uint8), median_px) > 0
    pink &= saturation > _FAINTEST_SATURATION
    return (
        pink & (saturation > _SHARE_OF_USUAL_SATURATION * np.quantile(saturation[pink], 0.75)) if pink.any() else pink
    )


def tissue_mask(rgb: NDArray[np.uint8], settings: TissueSettings, glass: NDArray | None = None) -> Mask:
    """For an overview at `settings.mpp`. With `glass`, colours are taken relative to it."""
    if glass is not None:
        rgb = cv2.LUT(
            rgb, np.minimum(np.rint(np.arange(256)[:, None, None] * USUAL_GLASS / glass), 255).astype(np.uint8)
        )
    saturation = _saturation(rgb)
    ink = np.zeros_like(saturation)
    if settings.remove_artefacts:
        foreign = _foreign(rgb, settings)
        # Glass is grey too, and must not eat into the tissue beside it.
        ink = grown(cv2.medianBlur((foreign & (rgb[..., 1] < 170)).astype(np.uint8), 5), _INK_FRINGE_PX)
        saturation[foreign] = 0
    saturation = cv2.medianBlur(saturation, settings.median_px)
    mask = (saturation > settings.saturation).astype(np.uint8)
    if not settings.is_clam and settings.saturation <= TissueSettings.saturation:  # a stricter one is meant
        mask |= _faded(rgb, saturation, settings.median_px)
    side = settings.closing_px
    square = np.ones((side, side), np.uint8)
    # Mirrored anchors: OpenCV's own closing shifts the mask when the side is even.
    mask = cv2.erode(cv2.dilate(mask, square, anchor=(side // 2,) * 2), square, anchor=((side - 1) // 2,) * 2)
    mask[ink > 0] = 0
    pixel_mm2 = (settings.mpp / 1000) ** 2
    # An image of a single field may be smaller than any fragment worth keeping from a slide.
    most = mask.size / 4
    mask = 1 - without_small(1 - mask, min(settings.min_hole_mm2 / pixel_mm2, most))
    return Mask(without_small(mask, min(settings.min_area_mm2 / pixel_mm2, most)), ink)
