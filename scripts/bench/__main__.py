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

from scripts.bench import engines, inputs, interfaces, large, networks, scale, stages, studies, training, viewer
from scripts.bench.common import Scene, describe_machine

SECTIONS = {
    "stages": stages.against_peers,
    "quality": stages.quality_control,
    "cores": stages.two_cores,
    "networks": networks.nucleus_networks,
    "engines": engines.against_openvino,
    "release": engines.against_release,
    "resnet": networks.resnet,
    "memory": scale.memory,
    "glass": scale.glass,
    "startup": scale.startup,
    "large": large.large_slide,
    "viewer": viewer.viewer,
    "cohort": large.large_cohort,
    "attention": large.attention,
    "train": training.train,
    "shap": training.shap_values,
    "study": studies.worked_example,
    "genomics": studies.genomics,
    "forests": studies.forests,
    "spatial": studies.spatial,
    "stain": studies.stain,
    "inputs": inputs.other_inputs,
    "interfaces": interfaces.interfaces,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--folder", type=Path, help="keeps the inputs and results, for a look or another run")
    args = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(args.folder or Path(folder))
        for name in args.sections or SECTIONS:
            print(f"\n{name}")
            SECTIONS[name](scene)


if __name__ == "__main__":
    main()
