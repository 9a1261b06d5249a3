"""Macenko's stain normalisation. For one slide it is a single linear map of optical densities."""

import numpy as np
import torch
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError

_WHITE, _FAINTEST, _EXTREME = 240.0, 0.15, 0.01
# The customary target: haematoxylin's and eosin's optical densities as rows, and their high concentrations.
_STAINS = ((0.5626, 0.7201, 0.4062), (0.2159, 0.8012, 0.5581))
_CONCENTRATIONS = (1.9705, 1.0308)
_LEAST_PIXELS, _MOST_PIXELS, _LEAST_ANGLE = 500, 250_000, np.radians(3)


def _densities(rgb: NDArray[np.uint8], device: torch.device) -> torch.Tensor:
    return torch.tensor(rgb, device=device).float().clamp_(min=1).div_(_WHITE).log_().neg_()


class StainNormaliser:
    def __init__(self, patches: list[NDArray[np.uint8]], device: torch.device, name: str) -> None:
        """Estimates the slide's two stains from the patches."""
        pixels = np.concatenate([patch.reshape(-1, 3) for patch in patches])
        densities = _densities(pixels[:: len(pixels) // _MOST_PIXELS | 1], device).double()
        # By the mean, since pale eosin passes nearly all red. Glass is left out, so its amount has no effect.
        densities = densities[densities.mean(dim=1) > _FAINTEST]
        failure = PathomicsError(
            f"{name} does not show two stains, so they cannot be normalised. Check that it is H&E, or leave stain= out."
        )
        if len(densities) < _LEAST_PIXELS:
            raise failure
        plane = torch.linalg.eigh(densities.T @ densities).eigenvectors[:, [2, 1]]
        plane = plane * plane[:, 0].sum().sign()
        along, across = (densities @ plane).T
        angles = torch.atan2(across, along).quantile(densities.new_tensor([_EXTREME, 1 - _EXTREME]))
        if angles[1] - angles[0] < _LEAST_ANGLE:
            raise failure
        stains = torch.stack([angles.cos(), angles.sin()], dim=1) @ plane.T
        #: Haematoxylin, which absorbs more red, then eosin.
        self.stains = stains[stains[:, 0].argsort(descending=True)]
        unmixing = torch.linalg.pinv(self.stains)
        gains = densities.new_tensor(_CONCENTRATIONS) / (densities @ unmixing).quantile(1 - _EXTREME, dim=0)
        self._map, self._device = (unmixing * gains @ densities.new_tensor(_STAINS)).float(), device

    def __call__(self, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        mapped = _densities(rgb, self._device) @ self._map
        return mapped.neg_().exp_().mul_(_WHITE).clamp_(max=255).round_().byte().cpu().numpy()
