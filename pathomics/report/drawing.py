"""Outlines and scale bars on pictures of tissue."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pathomics.nuclei.types import Colour

_SUBPIXEL_BITS = 4


@cache
def font(size_px: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has µ and ², found without the time that importing it takes."""
    package = Path(find_spec("matplotlib").origin).parent  # type: ignore[union-attr,arg-type]
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", size_px)


def draw_lines(canvas: NDArray, lines: Sequence[NDArray], colour: Colour, width: int) -> None:
    fixed = [np.rint(line * (1 << _SUBPIXEL_BITS)).astype(np.int32) for line in lines]
    cv2.polylines(canvas, fixed, True, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def with_scale_bar(rgb: NDArray[np.uint8], mpp: float) -> NDArray[np.uint8]:
    """In the lower left corner, of a round length up to a quarter of the width. There is none if `mpp` is NaN."""
    if np.isnan(mpp):
        return rgb
    height, width = rgb.shape[:2]
    power = 10 ** np.floor(np.log10(width * mpp / 4))
    length_um = max(step * power for step in (1, 2, 5) if step * power <= width * mpp / 4 * (1 + 1e-9))
    text = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    image, size = Image.fromarray(rgb), int(np.clip(max(height, width) / 32, 14, 20))
    pen, length = ImageDraw.Draw(image), round(length_um / mpp)
    pen.rectangle((0, height - size - 12, max(length, pen.textlength(text, font(size))) + 8, height), "white")
    pen.text((4, height - 10), text, "black", font(size), "ls")
    pen.rectangle((4, height - 7, 3 + length, height - 4), "black")
    return np.asarray(image)
