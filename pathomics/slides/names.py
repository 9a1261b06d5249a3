"""Which files are slides, and what they are called."""

import glob
from pathlib import Path

from pathomics.core.errors import PathomicsError

PLAIN_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"})
SLIDE_SUFFIXES = PLAIN_SUFFIXES | {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".dcm"}


def find_slides(pattern: str | Path) -> list[Path]:
    """The slides that a file, a folder or a glob names, in a fixed order. An existing path is never a glob."""
    path = Path(pattern).expanduser()
    if path.is_file():
        return [path]
    candidates = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    found = sorted(
        file
        for file in candidates
        if file.suffix.lower() in SLIDE_SUFFIXES and not file.name.startswith(".") and not file.is_dir()
    )
    if not found:
        raise PathomicsError(
            f"slide={pattern} matches no slide. Give an existing file, a folder that holds slides "
            f"({' '.join(sorted(SLIDE_SUFFIXES))}), or a glob such as 'slides/**/*.svs'."
        )
    return found
