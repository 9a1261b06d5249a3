"""Patch features as TRIDENT, CLAM and STAMP write them, and where in their folders they are."""

import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError, listing
from pathomics.core.files import fingerprint

# Scanners of one magnification differ by less than this.
_OTHER_SCALE = 1.25
_FIRST_PATCHES = 64
_NAMES = {"tool": "the tool", "encoder": "the encoder", "width": "the width", "signed": "has negative values:"}


def _kind(path: Path) -> str:
    """Whose it is: ours, a peer's, or nobody's that can be told."""
    try:
        with h5py.File(path) as file:
            return "ours" if "format_version" in file.attrs else "peer" if {"features", "feats"} & set(file) else ""
    except OSError:
        return "peer" if path.suffix == ".pt" else ""


def find_peer_files(path: Path, encoder: str | None = None) -> list[Path]:
    """Those at or under `path`; none if it holds our slide files. `encoder` chooses among folders by their names."""
    if any(_kind(file) == "ours" for file in ([path] if path.is_file() else path.glob("[!.]*.h5"))):
        return []
    found = [path] if path.is_file() else sorted([*path.rglob("[!.]*.h5"), *path.rglob("[!.]*.pt")])
    # Beside the patches' features, TRIDENT keeps their corners and whole slides' features, and CLAM a second copy.
    found = [file for file in found if not re.fullmatch("patches|slide_features_.*", file.parent.name)]
    names = {(file.parent.parent, file.stem) for file in found if file.suffix == ".h5"}
    found = [file for file in found if file.suffix == ".h5" or (file.parent.parent, file.stem) not in names]
    if not any(_kind(file) == "peer" for file in found):
        return []
    named = re.compile(rf"(features_)?{re.escape(encoder or '')}(-[0-9a-f]{{8}})?")
    found = [file for file in found if any(map(named.fullmatch, file.relative_to(path).parts))] or found
    if repeated := [name for name, count in Counter(file.stem for file in found).items() if count > 1]:
        folders = listing(file.parent for file in found if file.stem == repeated[0])
        raise PathomicsError(f"{path} has several sets of features of {repeated[0]}, in {folders}. Give one folder.")
    return found


def _step(corners: NDArray) -> float | None:
    """The usual distance between neighbouring patches, if there are enough to tell."""
    moves = np.concatenate([np.diff(corners[np.lexsort(keys)], axis=0) for keys in (corners.T, corners.T[::-1])])
    steps, counts = np.unique(moves[(moves == 0).sum(axis=1) == 1].sum(axis=1), return_counts=True)
    return float(steps[counts.argmax()]) if counts.max(initial=0) > 2 else None


class PeerPatches:
    """`values` has a row a patch, and is read when sliced. `corners` and `side` are in level-0 pixels or `in_um`."""

    def __init__(self, path: Path) -> None:
        self.path, self._files = path, list[h5py.File]()
        try:
            self._read()
        except Exception as error:
            self.close()
            if isinstance(error, PathomicsError):
                raise
            raise self.unreadable() from error

    def unreadable(self) -> PathomicsError:
        return PathomicsError(
            f"{self.path} is damaged, or holds no patch features of TRIDENT, CLAM or STAMP. Copy it again, or move it "
            "out of that folder."
        )

    def _open(self, path: Path) -> h5py.File:
        self._files.append(h5py.File(path))
        return self._files[-1]

    def _read(self) -> None:
        if self.path.suffix == ".pt":
            import torch

            # Only tensors can be loaded so; no code in the file is run.
            tensor = torch.load(self.path, "cpu", weights_only=True, mmap=True).detach()
            file, self.values, facts = {}, (tensor.float() if tensor.itemsize < 4 else tensor).numpy(), {}
        else:
            file = self._open(self.path)
            self.values = file["feats" if "feats" in file else "features"]
            facts = {**file.attrs, **self.values.attrs}
        if "format_version" in facts:
            raise PathomicsError(f"{self.path} is our own slide file, among another tool's. Keep the two apart.")
        if self.values.ndim != 2 or self.values.dtype.kind != "f" or facts.get("feat_type", "tile") != "tile":
            raise PathomicsError(f"{self.path} does not hold a row of numbers for each patch. Give patch features.")
        coords, beside = file.get("coords"), self.path.parent.parent / "patches" / f"{self.path.stem}.h5"
        if (coords is None or not coords.attrs) and beside.is_file():  # CLAM describes its patches only there
            listed = self._open(beside)["coords"]
            coords = listed if len(listed) == len(self.values) and _agree(coords, listed) else coords
        self.in_um, self._coords, self._facts = "feats" in file, coords, facts | dict(getattr(coords, "attrs", {}))
        if coords is not None and coords.shape != (len(self.values), 2) and len(self.values):
            raise PathomicsError(f"{self.path} has {len(self.values)} patches but {len(coords)} places. Make it again.")

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _number(self, *names: str) -> float | None:
        found = (float(np.ravel(self._facts[name])[0]) for name in names if name in self._facts)
        return next((value for value in found if value > 0), None)

    @property
    def tool(self) -> str:
        return "STAMP" if self.in_um else "TRIDENT" if {"savetodir", "patch_size_level0"} & set(self._facts) else "CLAM"

    @cached_property
    def corners(self) -> NDArray[np.float64] | None:
        """STAMP's first files have them in no stated unit."""
        if self._coords is None or (self.in_um and self._facts.get("unit") != "um"):
            return None
        return self._coords[:].astype(float).reshape(-1, 2)

    @cached_property
    def side(self) -> float | None:
        stated = self._number("tile_size_um", "tile_size", "patch_size_level0")
        if not stated and (size := self._number("patch_size")):
            stated = round(size * (self._number("downsample") or 1))
        return stated or (None if self.corners is None else _step(self.corners))

    @property
    def stated_mpp(self) -> float | None:
        """TRIDENT keeps only the magnification."""
        return (power := self._number("level0_magnification")) and 10 / power

    @property
    def slide_size(self) -> NDArray[np.int64] | None:
        width, height = self._number("level0_width"), self._number("level0_height")
        return np.array([width, height], np.int64) if width and height else None

    @property
    def mark(self) -> str:
        first = np.asarray(self.values[:_FIRST_PATCHES], np.float32).tobytes().hex()
        return fingerprint(self.values.shape, first or self.path.stem)

    def record(self, mpp: float | None) -> dict[str, Any]:
        """What must agree between slides, with None for what is not known. `mpp` is the slide's."""
        name = self._facts.get("extractor", self._facts.get("encoder"))
        name = name and re.sub("-[0-9a-f]{8}$", "", name.decode() if isinstance(name, bytes) else str(name))
        first = self.values[:_FIRST_PATCHES]
        return {
            "tool": self.tool,
            "encoder": name,
            "width": self.values.shape[1] if len(first) else None,
            # CLAM names no encoder. Its ResNet50 and UNI are equally wide, but only one has negative values.
            "signed": bool((first < 0).any()) if len(first) and not name else None,
            "patch_px": None if self.tool == "CLAM" else self._number("tile_size_px", "patch_size"),
            "patch_um": self.side if self.in_um else self.side and mpp and self.side * mpp,
            "level0_px": None if self.in_um else self.side,
        }


def _agree(coords: h5py.Dataset | None, listed: h5py.Dataset) -> bool:
    return coords is None or np.array_equal(coords, listed)


def peer_differences(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """Between two records, for a message."""

    def differ(key: str) -> bool:
        return one[key] != other[key] and None not in (one[key], other[key])

    found = [f"{name} {one[key]} against {other[key]}" for key, name in _NAMES.items() if differ(key)]
    if differ("patch_px"):
        found.append(f"patches of {one['patch_px']:g} px against {other['patch_px']:g}")
    if one["patch_um"] and other["patch_um"]:
        if abs(np.log(one["patch_um"] / other["patch_um"])) > np.log(_OTHER_SCALE):
            found.append(f"patches of {one['patch_um']:.0f} µm against {other['patch_um']:.0f}")
    elif differ("level0_px"):
        found.append(
            f"patches of {one['level0_px']:g} level-0 px against {other['level0_px']:g}; if the scanners differ as "
            "much, give slides= or an mpp column"
        )
    return found
