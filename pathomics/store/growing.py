"""Datasets that grow by whole chunks, which the threads compress as HDF5's own shuffle and gzip filters would."""

from collections import deque
from collections.abc import Buffer
from concurrent.futures import Executor, Future

import h5py
import numpy as np
from imagecodecs import deflate_encode
from numpy.typing import NDArray

#: Each with its offset in the dataset.
_Chunks = list[tuple[tuple[int, ...], Buffer]]
_MOST_WAITING = 4


def _compress(parts: list[NDArray], start: int, shape: tuple[int, ...]) -> _Chunks:
    """`parts` are the rows of one line of chunks. A chunk that overhangs the dataset is stored whole."""
    rows = np.concatenate(parts).reshape(sum(map(len, parts)), -1)
    height, width = (*shape, 1)[:2]
    rows = np.pad(rows, ((0, height - len(rows)), (0, -rows.shape[1] % width)))
    chunks = np.ascontiguousarray(rows.reshape(height, -1, width).swapaxes(0, 1))
    planes = chunks.view(np.uint8).reshape(len(chunks), -1, rows.itemsize)
    shuffled = np.stack([planes[..., byte] for byte in range(rows.itemsize)], axis=1)
    return [((start, place * width)[: len(shape)], deflate_encode(one, 1)) for place, one in enumerate(shuffled)]


class GrowingDataset:
    """Its rows are like those of `empty`. A chunk is `height` rows by `width` columns."""

    def __init__(
        self, group: h5py.Group, name: str, empty: NDArray, threads: Executor, height: int, width: int = 1
    ) -> None:
        self._group, self._name, self._empty, self._threads = group, name, empty, threads
        self._shape = (height, *(min(width, side) for side in empty.shape[1:]))
        self._parts: list[NDArray] = []
        self._compressing: deque[Future[_Chunks]] = deque()
        self._held = self._sent = 0
        self._dataset: h5py.Dataset | None = None

    def append(self, rows: NDArray) -> None:
        while len(rows):
            part, rows = rows[: self._shape[0] - self._held], rows[self._shape[0] - self._held :]
            self._parts.append(part.astype(self._empty.dtype, copy=False))
            self._held += len(part)
            if self._held == self._shape[0]:
                self._send(_MOST_WAITING)

    def _send(self, most_waiting: int) -> h5py.Dataset:
        if self._dataset is None:
            self._shape = (max(self._held, 1), *self._shape[1:])  # smaller, if this is all that there is
            filters = {"chunks": self._shape, "shuffle": True, "compression": "gzip", "compression_opts": 1}
            self._dataset = self._group.create_dataset(
                self._name, data=self._empty, maxshape=(None, *self._empty.shape[1:]), **filters
            )
        if self._held:
            self._compressing.append(self._threads.submit(_compress, self._parts, self._sent, self._shape))
            self._parts, self._held, self._sent = [], 0, self._sent + self._held
            self._dataset.resize(self._sent, 0)
        while len(self._compressing) > most_waiting:
            for offset, content in self._compressing.popleft().result():
                self._dataset.id.write_direct_chunk(offset, content)
        return self._dataset

    def finish(self) -> h5py.Dataset:
        return self._send(0)
