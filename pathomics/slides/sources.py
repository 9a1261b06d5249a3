"""Pixels and pixel sizes as files hold them: OpenSlide's formats, plain images, and TIAToolbox's further formats."""

import logging
import threading
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from pathomics.core.errors import PathomicsError
from pathomics.slides.box import Box
from pathomics.slides.names import PLAIN_SUFFIXES, TIATOOLBOX_SUFFIXES

# A plain image is decoded whole, at about 8 bytes a pixel.
MAX_PLAIN_PIXELS = 200_000_000
MAX_DAMAGED_TILES = 100
_TILE_CACHE_BYTES = 64 << 20
# Opened directly, since Image.open would warn of or refuse sizes within our own limit.
_PLAIN_FORMATS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    TiffImagePlugin.TiffImageFile,
    BmpImagePlugin.BmpImageFile,
)


class Source:
    """A pyramid of images. `bounds` is the scanned part of level 0, and `damaged` the parts found unreadable so far."""

    level_sizes: tuple[tuple[int, int], ...]
    bounds: Box
    stated_mpp: tuple[float, float] | None = None
    objective_power: float | None = None
    colour_profile: bytes | None = None
    damaged: frozenset[Box] = frozenset()
    #: Changes with the companion files of formats such as MRXS.
    identity = ""

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        """RGB of a box that lies inside the level, in that level's pixels."""
        raise NotImplementedError

    def close(self) -> None:
        pass


def _on_white(image: Image.Image) -> NDArray[np.uint8]:
    rgba = np.asarray(image)
    if cv2.extractChannel(rgba, 3).min() < 255:
        rgba = np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)


class ArraySource(Source):
    """An RGB image in memory."""

    def __init__(self, rgb: NDArray[np.uint8], stated_mpp: tuple[float, float] | None = None) -> None:
        self._rgb, self.stated_mpp = rgb, stated_mpp
        self.bounds, self.level_sizes = Box(0, 0, rgb.shape[1], rgb.shape[0]), ((rgb.shape[1], rgb.shape[0]),)

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        return self._rgb[box.within(self.bounds)]


class OpenSlideSource(Source):
    """A tile that cannot be decoded reads as white and is added to `damaged`."""

    def __init__(self, path: Path) -> None:
        self._path, self._salvaging = path, threading.Lock()
        self._handle = self._open()
        self.level_sizes, self._downsamples = self._handle.level_dimensions, self._handle.level_downsamples
        found = dict(self._handle.properties)
        whole = Box(0, 0, *self.level_sizes[0])
        self.bounds = whole.overlap(
            Box(*(int(found.get(f"openslide.bounds-{side}", default)) for side, default in vars(whole).items()))
        )
        sizes = [found.get(f"openslide.mpp-{axis}") for axis in "xy"]
        self.stated_mpp = (float(sizes[0]), float(sizes[1] or sizes[0])) if sizes[0] else None
        self.objective_power = float(found.get("openslide.objective-power", 0)) or None
        self.identity = found.get("openslide.quickhash-1", "")
        self._tile = [int(found.get(f"openslide.level[0].tile-{side}", 256)) for side in ("width", "height")]
        self.colour_profile = self._handle.read_region((0, 0), 0, (0, 0)).info.get("icc_profile")

    def _open(self) -> openslide.OpenSlide:
        handle = openslide.OpenSlide(self._path)
        handle.set_cache(openslide.OpenSlideCache(_TILE_CACHE_BYTES))
        return handle

    def _at_level_0(self, level: int, box: Box) -> Box:
        return Box(*(round(value * self._downsamples[level]) for value in vars(box).values()))

    def _read_with(self, handle: openslide.OpenSlide, level: int, box: Box) -> NDArray[np.uint8]:
        corner = self._at_level_0(level, box)
        return _on_white(handle.read_region((corner.x, corner.y), level, (box.width, box.height)))

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        try:
            return self._read_with(self._handle, level, box)
        except openslide.OpenSlideError:
            with self._salvaging:
                return self._salvage(level, box)

    def _salvage(self, level: int, box: Box) -> NDArray[np.uint8]:
        """Read tile by tile. One error spoils a handle for good, so each takes a new one."""
        rgb, handle = np.full((box.height, box.width, 3), 255, np.uint8), self._open()
        for piece in box.pieces(*self._tile):
            try:
                rgb[piece.within(box)] = self._read_with(handle, level, piece)
            except openslide.OpenSlideError as error:
                tile = Box(piece.x - piece.x % self._tile[0], piece.y - piece.y % self._tile[1], *self._tile)
                self.damaged |= {self._at_level_0(level, tile)}
                if len(self.damaged) > MAX_DAMAGED_TILES:
                    raise PathomicsError(
                        f"{self._path} has more than {MAX_DAMAGED_TILES} damaged tiles ({error}). Copy it again."
                    ) from error
                handle = self._open()
        self._handle = handle
        return rgb

    def close(self) -> None:
        self._handle.close()


class TiatoolboxSource(Source):
    """Offers level 0 only, because its readers do not all place a read from a deeper level alike."""

    def __init__(self, path: Path) -> None:
        # Its import sets up the root logger, which is not its to set.
        root = logging.getLogger()
        handlers, level = root.handlers[:], root.level
        from tiatoolbox.wsicore.wsireader import WSIReader

        root.handlers, root.level = handlers, level
        try:
            self._reader = WSIReader.open(path)
            facts = self._reader.info
        except Exception as error:  # each of its readers fails in its own library's way
            raise OSError(str(error)) from error
        self._reading = threading.Lock()
        width, height = map(int, facts.slide_dimensions)
        self.bounds, self.level_sizes = Box(0, 0, width, height), ((width, height),)
        self.stated_mpp = None if facts.mpp is None else (float(facts.mpp[0]), float(facts.mpp[1]))

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        with self._reading:
            return self._reader.read_rect((box.x, box.y), (box.width, box.height), 0, "level")[..., :3]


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
            source = ArraySource(rgb, stated)
            source.colour_profile = image.info.get("icc_profile")
            return source
    raise OSError("not a PNG, JPEG, TIFF or BMP image")


def open_source(path: Path) -> Source:
    if not path.exists():
        raise PathomicsError(f"The slide {path} does not exist. Check the path.")
    needs_extra, has_extra = path.suffix.lower() in TIATOOLBOX_SUFFIXES, find_spec("tiatoolbox") is not None
    if needs_extra and not has_extra:
        raise PathomicsError(f"{path} needs TIAToolbox's readers. Install pathomics with its tiatoolbox extra.")
    try:
        if needs_extra or (has_extra and path.stem.lower().endswith(".ome")):
            return TiatoolboxSource(path)
        if path.suffix.lower() in PLAIN_SUFFIXES and not openslide.OpenSlide.detect_format(path):
            return _read_plain(path)
        # OpenSlide reopens the file by name as it reads.
        return OpenSlideSource(path.absolute())
    except (openslide.OpenSlideError, OSError) as error:
        raise PathomicsError(
            f"{path} cannot be read ({error}). It is truncated, damaged or in an unsupported format: "
            "copy it again, or convert it to a tiled TIFF."
        ) from error
