"""Pixels and pixel sizes as files hold them: OpenSlide's formats and plain images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from pathomics.core.errors import PathomicsError
from pathomics.slides.names import PLAIN_SUFFIXES

# A plain image is decoded whole, at about 8 bytes a pixel.
MAX_PLAIN_PIXELS = 200_000_000
_TILE_CACHE_BYTES = 64 << 20
# Opened directly, since Image.open would warn of or refuse sizes within our own limit.
_PLAIN_FORMATS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    TiffImagePlugin.TiffImageFile,
    BmpImagePlugin.BmpImageFile,
)


@dataclass(frozen=True)
class Box:
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @classmethod
    def between(cls, left: int, top: int, right: int, bottom: int) -> "Box":
        return cls(int(left), int(top), max(int(right - left), 0), max(int(bottom - top), 0))

    def overlap(self, other: "Box") -> "Box":
        return Box.between(
            max(self.x, other.x), max(self.y, other.y), min(self.right, other.right), min(self.bottom, other.bottom)
        )

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """This box's rows and columns in an array that holds `outer`."""
        top, left = self.y - outer.y, self.x - outer.x
        return slice(top, top + self.height), slice(left, left + self.width)


class Source(Protocol):
    """A pyramid of images. `bounds` is the scanned part of level 0."""

    level_sizes: tuple[tuple[int, int], ...]
    bounds: Box
    stated_mpp: tuple[float, float] | None
    identity: str

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        """RGB of a box that lies inside the level, in that level's pixels."""

    def close(self) -> None: ...


def _on_white(image: Image.Image) -> NDArray[np.uint8]:
    rgba = np.asarray(image)
    if cv2.extractChannel(rgba, 3).min() < 255:
        rgba = np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)


class ArraySource:
    """An RGB image in memory."""

    def __init__(self, rgb: NDArray[np.uint8], stated_mpp: tuple[float, float] | None = None) -> None:
        self._rgb, self.stated_mpp, self.identity = rgb, stated_mpp, ""
        self.bounds = Box(0, 0, rgb.shape[1], rgb.shape[0])
        self.level_sizes: tuple[tuple[int, int], ...] = ((rgb.shape[1], rgb.shape[0]),)

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        return self._rgb[box.within(self.bounds)]

    def close(self) -> None:
        pass


class OpenSlideSource:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = openslide.OpenSlide(path)
        self._handle.set_cache(openslide.OpenSlideCache(_TILE_CACHE_BYTES))
        self.level_sizes = self._handle.level_dimensions
        self._downsamples = self._handle.level_downsamples
        found = self._handle.properties
        whole = Box(0, 0, *self.level_sizes[0])
        self.bounds = whole.overlap(
            Box(*(int(found.get(f"openslide.bounds-{side}", default)) for side, default in vars(whole).items()))
        )
        sizes = [found.get(f"openslide.mpp-{axis}") for axis in "xy"]
        self.stated_mpp = (float(sizes[0]), float(sizes[1] or sizes[0])) if sizes[0] else None
        # Covers the companion files of formats such as MRXS.
        self.identity = found.get("openslide.quickhash-1", "")

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        corner = (round(box.x * self._downsamples[level]), round(box.y * self._downsamples[level]))
        try:
            return _on_white(self._handle.read_region(corner, level, (box.width, box.height)))
        except openslide.OpenSlideError as error:
            raise PathomicsError(
                f"{self._path} is damaged near x={corner[0]}, y={corner[1]} ({error}). Copy or scan the slide again."
            ) from error

    def close(self) -> None:
        self._handle.close()


def _read_plain(path: Path) -> ArraySource:
    for opener in _PLAIN_FORMATS:
        try:
            image = opener(path)
        except SyntaxError:  # Pillow's word for another format
            continue
        with image:
            if image.width * image.height > MAX_PLAIN_PIXELS:
                raise PathomicsError(
                    f"{path} is {image.width} x {image.height} px, over the limit of {MAX_PLAIN_PIXELS:,} pixels for "
                    "an untiled image. Convert it: vips tiffsave IN OUT.tif --tile --pyramid"
                )
            if image.mode.startswith(("I", "F")):
                raise PathomicsError(f"{path} is a grey image of more than 8 bits. Save it as 8-bit RGB.")
            dpi = [float(value) for value in image.info.get("dpi", (0, 0))]
            stated = (25_400 / dpi[0], 25_400 / dpi[1]) if min(dpi) > 1 else None
            rgb = _on_white(image.convert("RGBA")) if image.has_transparency_data else np.asarray(image.convert("RGB"))
            return ArraySource(rgb, stated)
    raise OSError("not a PNG, JPEG, TIFF or BMP image")


def open_source(path: Path) -> Source:
    if not path.is_file():
        raise PathomicsError(f"The slide {path} does not exist. Check the path.")
    try:
        if path.suffix.lower() in PLAIN_SUFFIXES and not openslide.OpenSlide.detect_format(path):
            return _read_plain(path)
        # OpenSlide reopens the file by name as it reads.
        return OpenSlideSource(path.absolute())
    except (openslide.OpenSlideError, OSError) as error:
        raise PathomicsError(
            f"{path} cannot be read ({error}). It is truncated, damaged or in an unsupported format: "
            "copy it again, or convert it to a tiled TIFF."
        ) from error
