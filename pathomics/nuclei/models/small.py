"""Our own networks. Their weights files say which types they have."""

from functools import partial
from pathlib import Path

from pathomics.networks.settings import Precisions
from pathomics.nuclei.models import NON_COMMERCIAL, Loaded, NucleusNetwork


def shipped_weights(name: str) -> Path:
    return Path(__file__).parents[1] / f"{name}.safetensors"


def _load(path: Path) -> Loaded:
    from pathomics.networks.inference import fold_batch_norms
    from pathomics.nuclei.weights_file import SmallNetwork

    network = SmallNetwork.load(path)
    return Loaded(fold_batch_norms(network.module), network.description.types, network.digest)


def _small(name: str, licence: str, core_seconds: float, caution: str) -> NucleusNetwork:
    return NucleusNetwork(
        name,
        f"pathomics' {name} network",
        licence,
        576,
        32,
        partial(shipped_weights, name),
        _load,
        core_seconds,
        caution=caution,
        fusable=True,
        precisions=Precisions(cpu=("bfloat16",), fast_cpu=("int8", "bfloat16")),
    )


LITE = _small(
    "lite",
    "Apache-2.0",
    15,
    "Nuclei were found by lite, a small network that learned from colon tissue only and counts normal "
    "epithelium as tumour. Extract with nuclei=pantissue or hovernet before publishing.",
)
PANTISSUE = _small(
    "pantissue",
    NON_COMMERCIAL,
    16,
    "Nuclei were found by pantissue, a small network that can take most of a carcinoma for normal epithelium, as it "
    "does squamous carcinoma of the lung. Check the types on every slide before publishing.",
)
