"""Writes slides that OpenSlide reads, from arrays or as mosaics of any size."""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

TILE_PX = 256
GLASS = 243


def _shrunk(rgb: NDArray, factor: int) -> NDArray:
    return np.asarray(Image.fromarray(rgb).reduce(factor))[: rgb.shape[0] // factor, : rgb.shape[1] // factor]


def aperio_header(mpp: float | None, extra: str = "") -> str:
    return "Aperio Image Library\nwritten for a test|AppMag = 20" + (f"|MPP = {mpp}" if mpp is not None else "") + extra


def write_slide(
    path: Path,
    rgb: NDArray[np.uint8],
    mpp: float | None = 0.25,
    *,
    levels: Sequence[int] = (1,),
    compression: str | int = "zlib",
    extra: str = "",
    **options: object,
) -> Path:
    """An Aperio slide, lossless by default, with a level for each downsample."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as writer:
        for factor in levels:
            writer.write(
                _shrunk(rgb, factor),
                tile=(TILE_PX, TILE_PX),
                compression=compression,
                photometric="rgb",
                description=aperio_header(mpp, extra),
                metadata=None,
                **options,
            )
    return path


def periodic(pattern: NDArray, x: int, y: int, side: int) -> NDArray:
    """A square of the plane that `pattern` tiles."""
    top, left = y % pattern.shape[0], x % pattern.shape[1]
    if top + side <= pattern.shape[0] and left + side <= pattern.shape[1]:
        return pattern[top : top + side, left : left + side]
    return pattern[np.ix_(np.arange(y, y + side) % pattern.shape[0], np.arange(x, x + side) % pattern.shape[1])]


def _jpeg(rgb: NDArray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(rgb).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def write_mosaic(
    path: Path,
    pattern: NDArray[np.uint8],
    size: tuple[int, int],
    tissue: tuple[int, int] | None = None,
    *,
    mpp: float = 0.25,
    levels: Sequence[int] = (1, 4, 16),
) -> Path:
    """A JPEG slide of `size` (width, height): `pattern` repeated over `tissue` from the corner, and glass beyond."""
    glass = _jpeg(np.full((TILE_PX, TILE_PX, 3), GLASS, np.uint8))
    covered = tissue or size

    def tiles(factor: int) -> Iterator[bytes]:
        small = _shrunk(pattern, factor)
        for y in range(0, size[1] // factor, TILE_PX):
            for x in range(0, size[0] // factor, TILE_PX):
                width, height = covered[0] // factor - x, covered[1] // factor - y
                if min(width, height) <= 0:
                    yield glass
                else:
                    tile = periodic(small, x, y, TILE_PX).copy()
                    tile[height:], tile[:, width:] = GLASS, GLASS
                    yield _jpeg(tile)

    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for factor in levels:
            writer.write(
                tiles(factor),
                shape=(size[1] // factor, size[0] // factor, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=aperio_header(mpp),
                metadata=None,
            )
    return path


def edit_tile(path: Path, index: int, edit: Callable[[bytes], bytes]) -> None:
    """Replace a level-0 tile's bytes with as many others."""
    with tifffile.TiffFile(path) as file:
        start, length = file.pages[0].dataoffsets[index], file.pages[0].databytecounts[index]
    content = bytearray(path.read_bytes())
    content[start : start + length] = edit(bytes(content[start : start + length]))
    path.write_bytes(content)
