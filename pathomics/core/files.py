"""Writing files so that they appear whole or not at all, and fingerprints."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pathomics.core.errors import PathomicsError

UNFINISHED_SUFFIX = ".partial"
#: The folder, in an extraction's own, of its claims and outcomes.
BOOKKEEPING = ".pathomics"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a unique name beside `path`; sync it and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}{UNFINISHED_SUFFIX}")
    try:
        yield unfinished
        with unfinished.open("r+b") as written:
            os.fsync(written.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as unfinished:
        unfinished.write_text(text, encoding="utf-8", newline="")


def protect_inputs(out: Path, outputs: Iterable[str], inputs: Iterable[Path | None]) -> None:
    given = {path.resolve() for path in inputs if path}
    for path in (out / name for name in outputs):
        if path.resolve() in given:
            raise PathomicsError(f"{path} is an input, and writing to out={out} would replace it. Use another out=.")


def file_name_for(text: str) -> str:
    """Safe on any file system, and different for different texts."""
    safe = re.sub(r"[^\w.-]", "_", text).encode()[:100].decode(errors="ignore")
    return safe if safe == text else f"{safe}-{fingerprint(text)[:6]}"


def fingerprint(*parts: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Of a file's content, or of all the files in a folder."""
    if path.is_dir():
        return fingerprint([(part.name, file_digest(part)) for part in sorted(path.iterdir())])
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
