"""All 116 measurements of nuclei."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pathomics.core.compiled import kernel
from pathomics.core.errors import PathomicsError
from pathomics.features import names
from pathomics.features.intensity import grey_of, measure_intensity
from pathomics.features.shape import measure_shape
from pathomics.features.texture import measure_texture
from pathomics.features.zernike import measure_zernike
from pathomics.nuclei.pixels import Objects, collect, group

if TYPE_CHECKING:
    import pandas as pd

_GROUPS = (names.INTENSITY, names.SHAPE, names.ZERNIKE, names.TEXTURE)


def measure_objects(objects: Objects, grey: NDArray[np.float32], image_shape: tuple[int, int]) -> NDArray[np.float64]:
    """A row an object, in the order of `names.MEASUREMENTS`. `grey` has a value in 0..1 for each of their pixels."""
    intensity, shape, zernike, texture = parts = [np.empty((objects.size, len(columns))) for columns in _GROUPS]
    measure_intensity(objects, grey, *image_shape, intensity)
    measure_zernike(objects, measure_shape(objects, shape), zernike)
    measure_texture(objects, grey, texture)
    return np.hstack(parts)


def measure_nuclei(rgb_or_grey: ArrayLike, labels: ArrayLike) -> "pd.DataFrame":
    """CellProfiler's 116 position-free measurements of each labelled object, indexed by label.

    The image is 8-bit RGB, or grey of 8 bits, 16 bits or floats in 0..1. In `labels`, 0 is the background.
    """
    import pandas as pd

    image, labels = np.asarray(rgb_or_grey), np.asarray(labels)
    if labels.ndim != 2 or image.shape not in (labels.shape, (*labels.shape, 3)):
        raise PathomicsError(
            f"An image of shape {image.shape} does not go with labels of shape {labels.shape}. "
            "Pass (height, width) labels with a grey or RGB image of the same size."
        )
    if labels.dtype.kind not in "iu" or labels.min(initial=0) < 0:
        raise PathomicsError(
            f"Labels must be whole numbers from 0 up, not these {labels.dtype} values. Label the mask."
        )
    places = np.flatnonzero(labels != 0)
    found = labels.ravel().take(places)
    # Numbering only the places where the label changes is far quicker than numbering every pixel.
    runs = np.flatnonzero(np.append(found[:1] > 0, found[1:] != found[:-1]))
    ids, run_owners = np.unique(found[runs], return_inverse=True)
    order, starts = group(np.repeat(run_owners.astype(np.int32), np.diff(runs, append=len(found))), len(ids))
    places = places.take(order)
    objects = collect(starts, *_rows_and_columns(places, labels.shape[1]))
    grey = _grey(image.reshape(labels.size, *image.shape[2:]).take(places, axis=0))
    values = measure_objects(objects, grey, labels.shape)
    return pd.DataFrame(values, pd.Index(ids.astype(np.int64), name="label"), list(names.MEASUREMENTS), copy=False)


@kernel
def _rows_and_columns(places: NDArray[np.int64], width: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    rows, columns = np.empty(len(places), np.int32), np.empty(len(places), np.int32)
    for pixel in range(len(places)):
        row = int(places[pixel] / width)
        rows[pixel], columns[pixel] = row, places[pixel] - row * width
    return rows, columns


def _grey(pixels: NDArray) -> NDArray[np.float32]:
    if pixels.dtype == np.uint8 and pixels.ndim == 2:
        return grey_of(pixels)
    if pixels.dtype in (np.uint8, np.uint16):
        pixels = pixels / np.iinfo(pixels.dtype).max
    if pixels.dtype.kind != "f" or not ((pixels >= 0) & (pixels <= 1)).all():
        raise PathomicsError(
            f"The image's {pixels.dtype} values have no known scale. Pass uint8, uint16, or floats from 0 to 1."
        )
    pixels = pixels.astype(np.float32)
    return pixels if pixels.ndim == 1 else pixels.mean(axis=1, dtype=np.float64).astype(np.float32)
