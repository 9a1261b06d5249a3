"""Network weights, from a file or Hugging Face, read without running any code."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from pathomics.core.errors import PathomicsError, listing


def download(repository: str, name: str, advice: str) -> Path:
    """A file of a Hugging Face model. A cached copy is used without asking the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        raise PathomicsError(
            f"Could not download {name} from https://huggingface.co/{repository} ({type(error).__name__}). {advice}"
        ) from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, a plain state dict, or a hover_net checkpoint."""
    if not path.is_file():
        raise PathomicsError(f"The weights file {path} does not exist. Check the path.")
    try:
        content = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise PathomicsError(
            f"{path} is damaged, is in the format from before torch 1.6, or holds more than tensors, and such files "
            "are never run. Download it again, or save only its state_dict with a newer torch."
        ) from error
    if isinstance(content, Mapping):
        content = content.get("desc", content)
    if not isinstance(content, Mapping) or not all(isinstance(value, Tensor) for value in content.values()):
        raise PathomicsError(f"{path} is not a set of named tensors. Save the network's state_dict instead.")
    tensors = {str(name).removeprefix("module."): value for name, value in content.items()}
    broken = [name for name, value in tensors.items() if not value.isfinite().all()]
    if broken:
        raise PathomicsError(f"{path} holds values that are not finite, in {listing(broken, 3)}. Use intact weights.")
    return tensors


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    """Identifies weights by their values, whatever file or form they came in."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        if tensors[name].is_floating_point():
            digest.update(name.encode())
            digest.update(tensors[name].detach().float().contiguous().numpy().data)
    return digest.hexdigest()[:32]
