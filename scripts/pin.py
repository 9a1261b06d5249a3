"""Prints what pathomics needs, pinned to the versions in this environment, for the Docker image.

.venv/bin/python scripts/pin.py > docker/core.txt
.venv/bin/python scripts/pin.py omics survival timm > docker/full.txt
.venv-tiatoolbox/bin/python scripts/pin.py tiatoolbox > docker/tiatoolbox.txt
"""

import sys
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def main() -> None:
    waiting = [("pathomics", extra) for extra in ("", *sys.argv[1:])]
    seen = set(waiting)
    while waiting:
        name, extra = waiting.pop()
        for needed in map(Requirement, distribution(name).requires or []):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                new = {(canonicalize_name(needed.name), its_extra) for its_extra in ("", *needed.extras)} - seen
                waiting += new
                seen |= new
    print("# Written by scripts/pin.py, for Python 3.14 on Linux x86-64.")
    for name in sorted({name for name, _ in seen} - {"pathomics"}):
        print(f"{name}=={distribution(name).version}")


if __name__ == "__main__":
    main()
