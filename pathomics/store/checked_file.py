"""A file for HDF5 to write through, so that no failed write goes unnoticed."""

import io
from collections.abc import Callable
from typing import Any


class CheckedFile(io.FileIO):
    """Keeps the first error from HDF5, and raises it in `check`.

    h5py only prints an error that happens while a dataset is released. On a disk that is full for a moment, it would
    then finish a file with holes in it.
    """

    _error: OSError | None = None

    def _attempt(self, action: Callable[[Any], int], argument: Any, pretended: int) -> int:
        try:
            return pretended if self._error else action(argument)
        except OSError as error:
            self._error = OSError(error.errno, error.strerror)
            return pretended

    def write(self, content: Any) -> int:
        whole = rest = memoryview(content).cast("B")
        while rest:
            rest = rest[self._attempt(super().write, rest, len(rest)) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size, size or 0)

    def check(self) -> None:
        if self._error:
            raise self._error
