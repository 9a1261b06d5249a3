"""The record, in an output folder, of which files a command wrote there."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pathomics.core.errors import PathomicsError
from pathomics.core.files import file_digest, write_text

_ENDING = ".pathomics-run"


@dataclass
class Manifest:
    """`files` has the digests that each may have. It is not `whole` while one run's files replace another's.

    `sources` says what a file was made from, for commands that go on where they stopped.
    """

    files: dict[str, list[str]] = field(default_factory=dict)
    whole: bool = True
    sources: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, out: Path, command: str) -> "Manifest | None":
        path = out / f".{command}{_ENDING}"
        try:
            return cls(**json.loads(path.read_bytes())) if path.exists() else None
        except (ValueError, TypeError) as error:
            raise PathomicsError(
                f"{path} is damaged, so the folder's files are not known. Use another folder."
            ) from error

    def write(self, out: Path, command: str) -> None:
        write_text(out / f".{command}{_ENDING}", json.dumps(asdict(self), indent=0, sort_keys=True))

    def owns(self, out: Path, name: str) -> bool:
        """A file that someone has changed since is theirs."""
        path = out / name
        return name in self.files and path.is_file() and not path.is_symlink() and file_digest(path) in self.files[name]


def require_whole_run(path: Path) -> None:
    """Refuse a file of a run that was stopped while its files were being put in place."""
    path = path.resolve()
    for record in path.parent.glob(f".*{_ENDING}"):
        command = record.name.removesuffix(_ENDING)[1:]
        manifest = Manifest.read(path.parent, command)
        if manifest and not manifest.whole and path.name in manifest.files:
            raise PathomicsError(
                f"{path.parent} holds parts of two runs, since {command} was stopped there or is still writing. "
                f"Run {command} again."
            )
