"""A CRC-32 for each block of an HDF5 file, kept after its end, where other readers take no notice of them."""

import io
import os
import struct
import zlib
from pathlib import Path
from typing import Any

from pathomics.core.errors import DamagedFileError

_BLOCK = 1 << 16
_SUPERBLOCK = struct.Struct("<8sB31xQ")


def append_checksums(path: Path) -> None:
    with path.open("r+b") as file:
        sums = [zlib.crc32(block) for block in iter(lambda: file.read(_BLOCK), b"")]
        file.write(struct.pack(f"<{len(sums)}I", *sums))


def damaged(path: Path) -> DamagedFileError:
    return DamagedFileError(f"{path} is damaged. Copy it again, or run extract for that slide with overwrite=true.")


class VerifiedFile(io.FileIO):
    """Checks each block when it is first read, so that a summary costs little of a large file.

    A file that ends where HDF5 says it does has no checksums: it is older, or another program has rewritten it.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path, size = path, os.fstat(self.fileno()).st_size
        signature, version, self._end = _SUPERBLOCK.unpack(self._at(0, _SUPERBLOCK.size).ljust(_SUPERBLOCK.size))
        count = -(-self._end // _BLOCK) if (signature, version) == (b"\x89HDF\r\n\x1a\n", 0) and self._end < size else 0
        sums = self._at(self._end, 4 * count) if count else b""
        self._unchecked = dict(enumerate(struct.unpack(f"<{count}I", sums.ljust(4 * count, b"\0"))))

    def _at(self, start: int, length: int) -> bytes:
        return os.pread(self.fileno(), length, start)

    def verify(self, start: int = 0, stop: int | None = None) -> None:
        for block in list(self._unchecked) if stop is None else range(start // _BLOCK, -(-stop // _BLOCK)):
            if (expected := self._unchecked.get(block)) is not None:
                if zlib.crc32(self._at(block * _BLOCK, min(_BLOCK, self._end - block * _BLOCK))) != expected:
                    raise damaged(self._path)
                self._unchecked.pop(block, None)

    def readinto(self, buffer: Any) -> int:
        self.verify(self.tell(), self.tell() + len(buffer))
        return super().readinto(buffer)
