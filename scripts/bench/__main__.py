"""Times pathomics and its peers side by side, and checks that their results agree.

python -m scripts.bench [SECTION ...]
"""

import argparse
import os
import tempfile
from pathlib import Path

# As in the worker processes of `extract`. Peers in this process get them too.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from scripts.bench import inputs, networks, scale, stages, studies, training
from scripts.bench.common import Scene, describe_machine

SECTIONS = {
    "stages": stages.against_peers,
    "quality": stages.quality_control,
    "cores": stages.two_cores,
    "networks": networks.nucleus_networks,
    "resnet": networks.resnet,
    "memory": scale.memory,
    "glass": scale.glass,
    "startup": scale.startup,
    "train": training.train,
    "shap": training.shap_values,
    "study": studies.worked_example,
    "genomics": studies.genomics,
    "forests": studies.forests,
    "spatial": studies.spatial,
    "stain": studies.stain,
    "inputs": inputs.other_inputs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    chosen = parser.parse_args().sections or list(SECTIONS)
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(Path(folder))
        for name in chosen:
            print(f"\n{name}")
            SECTIONS[name](scene)


if __name__ == "__main__":
    main()
