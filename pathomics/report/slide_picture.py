"""A slide's picture for checking by eye: its mask, its cell types, its density map and a close-up."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pathomics.features.density import CHANNELS, count_nuclei
from pathomics.nuclei.types import OTHER_COLOUR, TYPE_COLOURS, Colour
from pathomics.slides.box import Box
from pathomics.slides.reader import Plane
from pathomics.slides.region import THUMBNAIL_PX, Region
from pathomics.store.reader import SlideFile

_OUTLINE: Colour = (0, 170, 60)
_CAPTION_PX, _GAP_PX, _SUBPIXEL_BITS = 34, 12, 4
_CELL_UM = 16


def draw_lines(canvas: NDArray, lines: Sequence[NDArray], colour: Colour, width: int) -> None:
    fixed = [np.rint(line * (1 << _SUBPIXEL_BITS)).astype(np.int32) for line in lines]
    cv2.polylines(canvas, fixed, True, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def outlined(region: Region) -> NDArray[np.uint8]:
    canvas = region.thumbnail.rgb.copy()
    rings = shapely.get_rings(shapely.get_parts(region.outline))
    draw_lines(canvas, [region.thumbnail.place(shapely.get_coordinates(ring)) for ring in rings], _OUTLINE, 2)
    return canvas


def _dots(region: Region, centroids: NDArray, colours: NDArray, mpp: float) -> NDArray[np.uint8]:
    canvas = 255 - (255 - cv2.cvtColor(region.thumbnail.rgb, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2)) // 3
    x, y = np.rint(region.thumbnail.place(centroids)).astype(int).T
    radius = min(2.5 / (region.thumbnail.scale[0] * mpp), 5)
    for down, across in np.argwhere(np.hypot(*np.ogrid[-5:6, -5:6]) <= radius) - 5:
        canvas[np.clip(y + down, 0, canvas.shape[0] - 1), np.clip(x + across, 0, canvas.shape[1] - 1)] = colours
    return canvas.astype(np.uint8)


def _close_up(
    file: SlideFile, plane: Plane, centre: NDArray, centroids: NDArray, colours: NDArray
) -> NDArray[np.uint8]:
    size = np.minimum(THUMBNAIL_PX, (plane.extent.width, plane.extent.height))
    corner = np.clip(centre / plane.scale - size / 2, 0, (plane.extent.width, plane.extent.height) - size).astype(int)
    canvas = plane.read(Box(*corner.tolist(), *size.tolist())).copy()
    rows = np.flatnonzero((np.abs(centroids / plane.scale - corner - size / 2) < size / 2 + 32).all(axis=1))
    for contour, colour in zip(file.contours(rows), colours[rows].tolist(), strict=True):
        draw_lines(canvas, [contour / plane.scale - corner - 0.5], colour, 2)
    return canvas


def _compose(panels: list[tuple[list[tuple[str, Colour]], NDArray]]) -> Image.Image:
    """Panels in two columns, each under a caption of coloured phrases."""
    font = ImageFont.load_default(19)
    lines = [panels[start : start + 2] for start in range(0, len(panels), 2)]
    heights = [_CAPTION_PX + max(pixels.shape[0] for _, pixels in line) + _GAP_PX for line in lines]
    column = max(pixels.shape[1] for _, pixels in panels) + _GAP_PX
    column = max(column, THUMBNAIL_PX + _GAP_PX)
    sheet = Image.new("RGB", (_GAP_PX + len(lines[0]) * column, sum(heights)), (245, 245, 245))
    pen = ImageDraw.Draw(sheet)
    for index, (caption, pixels) in enumerate(panels):
        left, top = _GAP_PX + index % 2 * column, sum(heights[: index // 2])
        sheet.paste(Image.fromarray(pixels), (left, top + _CAPTION_PX))
        for text, colour in caption:
            pen.text((left, top + 7), text, tuple(part * 4 // 5 for part in colour), font)
            left += round(pen.textlength(f"{text}   ", font))
    return sheet


def draw_slide(file: SlideFile, plane: Plane, region: Region) -> bytes:
    """A PNG."""
    black: Colour = (0, 0, 0)
    panels = [([(f"Analysed region: {region.area_mm2:.3g} square mm", black)], outlined(region))]
    if counts := file.type_counts:
        palette = [TYPE_COLOURS.get(name, OTHER_COLOUR) for name in counts]
        centroids, types = file.file["nuclei/centroid"][:], file.file["nuclei/type"][:]
        colours = np.array(palette, np.uint8)[types]
        legend = [
            (f"{name} {count:,}", colour)
            for (name, count), colour in zip(counts.items(), palette, strict=True)
            if count
        ]
        panels.append((legend or [("No nuclei", black)], _dots(region, centroids, colours, file.mpp)))

        density = count_nuclei(centroids, types, len(counts), region.outline, _CELL_UM / np.array(plane.slide.mpp))
        thumbnail = region.thumbnail
        zoom, shift = thumbnail.scale / density.cell_px, (thumbnail.origin - density.origin) / density.cell_px
        to_cells = np.column_stack([np.diag(zoom), shift + zoom / 2 - 0.5])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        heat = cv2.warpAffine(density.picture(file.type_names, 3), to_cells, thumbnail.rgb.shape[1::-1], flags=flags)
        caption = [
            ("Density, brightest at 3 nuclei a cell:", black),
            *((name, TYPE_COLOURS[name]) for name in CHANNELS),
        ]
        panels.append((caption, heat))

        crowding = cv2.blur(density.counts.sum(axis=2, dtype=np.float32), (9, 9), borderType=cv2.BORDER_CONSTANT)
        centre = density.origin + (np.array(cv2.minMaxLoc(crowding)[3]) + 0.5) * density.cell_px
        caption = [(f"Where nuclei are densest, near x {centre[0]:,.0f}, y {centre[1]:,.0f}", black)]
        panels.append((caption, _close_up(file, plane, centre, centroids, colours)))
    # OpenCV's encoder takes a fraction of the time of Pillow's.
    return cv2.imencode(".png", cv2.cvtColor(np.asarray(_compose(panels)), cv2.COLOR_RGB2BGR))[1].tobytes()


def small_jpeg(region: Region, side_px: int = 320) -> bytes:
    """The outlined thumbnail, for the contact sheet."""
    image, encoded = Image.fromarray(outlined(region)), io.BytesIO()
    image.thumbnail((side_px, side_px))
    image.save(encoded, "JPEG", quality=80)
    return encoded.getvalue()
