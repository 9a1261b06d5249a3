"""Patch features in the layouts that TRIDENT, CLAM and STAMP write, by their sources."""

from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

FOLDERS = {"trident": "20x_256px_0px_overlap/features_{}", "clam": "h5_files", "stamp": "{}-0a1b2c3d"}


def write_features(
    tool: str, root: Path, slide: str, values: NDArray, corners: NDArray, side: int = 512, encoder: str = "uni_v1"
) -> Path:
    """Of a slide at 0.25 µm/px. `corners` and `side` are in its pixels."""
    (path := root / FOLDERS[tool].format(encoder) / f"{slide}.h5").parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        if tool == "stamp":
            file["feats"], file["coords"] = values.astype(np.float16), corners / 4
            file.attrs.update(extractor=encoder, unit="um", tile_size_um=side / 4, tile_size_px=224, feat_type="tile")
            return path
        # Both append patch by patch.
        rows = {"chunks": (1, values.shape[1]), "maxshape": (None, values.shape[1])}
        features, file["coords"] = file.create_dataset("features", data=values.astype(np.float32), **rows), corners
        if tool == "trident":
            features.attrs.update(name=slide, encoder=encoder)
            scale = {"level0_magnification": 40, "target_magnification": 40 * 256 // side}
            file["coords"].attrs.update(patch_size=256, patch_size_level0=side, overlap=0, **scale)
    return path


def grid(count: int, side: int = 512) -> NDArray[np.int64]:
    """Corners that, like CLAM's, do not start at the slide's."""
    return np.column_stack(np.divmod(np.arange(count), int(count**0.5))) * side + (37, 90)
