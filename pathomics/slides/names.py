"""Which files are slides, and what they are called."""

import glob
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pathomics.core.errors import PathomicsError, listing

PLAIN_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"})
TIATOOLBOX_SUFFIXES = frozenset({".jp2", ".zarr"})
_OPENSLIDE_SUFFIXES = {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".dcm"}
SLIDE_SUFFIXES = PLAIN_SUFFIXES | TIATOOLBOX_SUFFIXES | _OPENSLIDE_SUFFIXES


def find_slides(pattern: str | Path) -> list[Path]:
    """The slides that a file, a folder or a glob names, in a fixed order. An existing path is never a glob."""
    path = Path(pattern).expanduser()
    if path.is_file() or (path.suffix == ".zarr" and path.exists()):
        return [path]
    candidates = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    found = sorted(
        file for file in candidates if file.suffix.lower() in SLIDE_SUFFIXES and not file.name.startswith(".")
    )
    if not found:
        raise PathomicsError(
            f"slide={pattern} matches no slide. Give an existing file, a folder that holds slides "
            f"({' '.join(sorted(SLIDE_SUFFIXES))}), or a glob such as 'slides/**/*.svs'."
        )
    return found


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def find_companion(given: Path, slide_id: str, slide_path: Path, endings: Sequence[str], what: str) -> Path:
    """`given` if it is a file; else the file in it that is named after the slide's id or, failing that, its file."""
    if given.is_file():
        return given
    if not given.is_dir():
        raise PathomicsError(f"The {what} {given} of {slide_id} does not exist. Check the path.")
    files = sorted(given.iterdir())
    for stems in ([slide_id], [slide_path.stem, slide_path.name]):
        names = {_folded(stem + ending) for stem in stems for ending in endings}
        matches = [file for file in files if _folded(file.name) in names]
        if len(matches) > 1:
            raise PathomicsError(f"{slide_id} has more than one {what}: {listing(matches)}. Keep one in that folder.")
        if matches:
            return matches[0]
    raise PathomicsError(f"{given} has no {what} for {slide_id}. Add one named {slide_id} + {' or '.join(endings)}.")
