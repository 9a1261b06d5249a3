"""Writes an RGB array as lossless OME-Zarr and JP2 at 0.25 µm/px. Runs in `.venv-tiatoolbox`.

python other_formats.py RGB.npy FOLDER
"""

import sys

import glymur
import numpy as np
import zarr


def main(source: str, folder: str) -> None:
    rgb = np.load(source)
    glymur.Jp2k(f"{folder}/c.jp2", data=rgb)
    group = zarr.open_group(f"{folder}/b.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=rgb, chunks=(256, 256, 3))
    axes = [*({"name": name, "type": "space", "unit": "micrometer"} for name in "yx"), {"name": "c", "type": "channel"}]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [0.25, 0.25, 1]}]}
    group.attrs.update(
        multiscales=[{"version": "0.4", "axes": axes, "datasets": [level]}],
        omero={"version": "0.4", "channels": [], "rdefs": {}},
        _ARRAY_DIMENSIONS=["y", "x", "c"],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
