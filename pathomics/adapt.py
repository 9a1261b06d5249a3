"""Teach a small nucleus network your own tissue, from dots, outlines, regions or another network's nuclei.

pathomics adapt slide=slides/ labels=annotations/ nuclei=pantissue out=adapted
pathomics adapt slide=slides/ labels=features_by_hovernet/ nuclei=pantissue out=adapted
pathomics extract slide=slides/ nuclei.weights=adapted/adapted.safetensors
"""

import os
from dataclasses import dataclass
from pathlib import Path

from pathomics.adaptation.settings import AdaptSettings
from pathomics.cli.launch import launch


@dataclass
class Config(AdaptSettings):
    out: str = "outputs/adapted"


def run(config: Config, out: Path) -> None:
    # Read as torch loads. Threads that spin while they wait are 25 times slower where another job holds a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from pathomics import api

    api.adapt(**vars(config) | {"out": out})


def main() -> None:
    launch("adapt")


if __name__ == "__main__":
    main()
