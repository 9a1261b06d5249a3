"""Reads a slide file."""

import json
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError
from pathomics.core.files import file_digest, file_stamp, fingerprint, sampled_digest
from pathomics.core.settings import PATCH_PX
from pathomics.networks.settings import EncoderSettings
from pathomics.nuclei.measurements.names import MEASUREMENTS, TEXTURE
from pathomics.slides.settings import FLAWS
from pathomics.store.checksums import VerifiedFile, damaged
from pathomics.store.migration import migrated_record, migrated_settings
from pathomics.store.stages import ENCODER_PREFIX, Stage

if TYPE_CHECKING:
    import pandas as pd

    from pathomics.nuclei.density import DensityMap
    from pathomics.slides.region import Region

FORMAT_VERSION = 1
# A larger file is checked part by part, as it is read.
_VERIFIED_WHOLE_BYTES = 16 << 20
_BAND_COLUMNS = 64
CHUNK_CACHE_BYTES = 16 << 20


def _is_damage(error: BaseException) -> bool:
    """Whether HDF5 or a parser failed on what the file holds, which is how damage shows without checksums."""
    places = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, PathomicsError) or not isinstance(error, Exception) or getattr(error, "errno", None):
        return False
    return bool(places) and (
        places[-1].startswith("h5py") or (__name__ in places and places[-1].startswith(("json", "shapely")))
    )


class SlideFile:
    """An extracted slide. Each part is read when asked for; `file` is the open HDF5 file."""

    _other_encoder: str | None = None
    patches_are_in_region = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bands: dict[str, tuple[int, NDArray]] = {}
        if not path.is_file():
            raise PathomicsError(f"{path} is not a file. Run extract for that slide.")
        with ExitStack() as stack, self._reading():
            self._disk = stack.enter_context(VerifiedFile(path))
            if path.stat().st_size <= _VERIFIED_WHOLE_BYTES:
                self._disk.verify()
            self.file = stack.enter_context(h5py.File(self._disk, "r", rdcc_nbytes=CHUNK_CACHE_BYTES))
            found = self.file.attrs.get("format_version")
            if isinstance(found, np.integer) and found > FORMAT_VERSION:
                raise PathomicsError(f"{path} has format version {found}, from a newer release. Upgrade pathomics.")
            if found != FORMAT_VERSION:
                raise PathomicsError(f"{path} was not written by pathomics extract. Move it out of that folder.")
            if "summary" not in self.file:
                raise damaged(path)
            stack.pop_all()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _is_damage(error):
                raise damaged(self.path) from error
            raise

    def verified(self) -> Self:
        """After checking all of it, as far as a file without checksums allows."""
        with self._reading():
            self._disk.verify()
            self.file.visit((names := list[str]()).append)
            _ = [dict(self.file[name].attrs) for name in names]
            _ = self.stages, self.settings, self.notes, self.region
        return self

    def close(self) -> None:
        self.file.close()
        self._disk.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, *_: object) -> None:
        self.close()
        if error and _is_damage(error):
            raise damaged(self.path) from error

    @property
    def given_mpp(self) -> float | None:
        """What the slide must be opened with."""
        return self.mpp if self.file.attrs["mpp_source"] == "setting" else None

    def is_of_another_slide(self, path: Path) -> bool:
        """What is not a file is taken on trust."""
        if not path.is_file():
            return False
        attributes, now = self.file.attrs, file_stamp(path)
        if self.stamp[:2] == now[:2]:
            return False
        if "sampled_digest" in attributes:
            return attributes["sampled_digest"] != sampled_digest(path)
        return self.stamp[0] != now[0] or self.stages["mask"].inputs["slide"] != file_digest(path)

    def can_be_shown_from(self, path: Path) -> bool:
        """A quick look at whether that is the slide."""
        return path.is_dir() or path.stat().st_size == self.stamp[0]

    @property
    def mark(self) -> str:
        """A digest of the slide with its ROI."""
        inputs = self.stages["mask"].inputs
        return fingerprint(inputs["slide"], inputs["roi"])[:16]

    def part(self, name: str) -> Any:
        if name not in self.file:
            raise PathomicsError(f"{self.path} has no {name}. Run extract again with all families= to add it.")
        return self.file[name]

    def column(self, name: str, index: int, dataset: Any = None) -> NDArray:
        """Its neighbours come with it from the disk, and are kept for the next call."""
        dataset = self.part(name) if dataset is None else dataset
        width = (getattr(dataset, "chunks", None) or (0, _BAND_COLUMNS))[1]
        start = index - index % width
        if not (band := self._bands.get(name)) or band[0] != start:
            band = self._bands[name] = start, np.ascontiguousarray(dataset[:, start : start + width].T)
        return band[1][index - start].copy()

    @property
    def mpp(self) -> float:
        return float(self.file.attrs["mpp"])

    @property
    def native_mpp(self) -> float:
        """NaN where `mpp` is only a stand-in."""
        return self.mpp

    @property
    def has_scale(self) -> bool:
        """Whether lengths in µm are known."""
        return True

    @property
    def has_pixels(self) -> bool:
        """Whether places in the slide's own pixels are known."""
        return True

    @property
    def has_patch_places(self) -> bool:
        return True

    @property
    def peer_record(self) -> dict[str, Any] | None:
        """How another tool made the patch features, if one did."""
        return None

    @property
    def mpp_xy(self) -> NDArray[np.float64]:
        return self.file.attrs["mpp_xy"]

    @property
    def size(self) -> NDArray[np.int64]:
        """The slide's width and height at level 0."""
        return self.file.attrs["size"]

    @property
    def stamp(self) -> list[int]:
        """The slide's `file_stamp` when it was extracted."""
        return self.file.attrs["file_stamp"].tolist()

    @property
    def qupath_origin(self) -> NDArray:
        """QuPath counts from the corner of the slide's bounds, unless told not to crop."""
        return self.file.attrs["bounds_origin"] * self.settings["regions"]["qupath_crops"]

    @property
    def area_mm2(self) -> float:
        return float(self.file["mask"].attrs["area_mm2"])

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that repeat this extraction."""
        other = self._other_encoder and self.file[f"embeddings/{self._other_encoder}"].attrs["settings"]
        return migrated_settings(json.loads(self.file.attrs["settings"])) | (
            {"encoder": json.loads(other)} if other else {}
        )

    @property
    def encoder(self) -> str:
        """The key of the embeddings that are read."""
        return EncoderSettings(**self.settings["encoder"]).key

    @property
    def encoders(self) -> list[str]:
        return [name.removeprefix(ENCODER_PREFIX) for name in self.file["stages"] if name.startswith(ENCODER_PREFIX)]

    def use_encoder(self, key: str) -> Self:
        """Read these embeddings, if the file has them, in place of those that `extract` made last."""
        if key != self.encoder and key in self.encoders:
            self._other_encoder = key
        return self

    def patches(self, encoder: str | None = None) -> h5py.Dataset:
        """An encoder's patch corners."""
        is_linked = not self._other_encoder and encoder in (None, self.encoder)
        return self.part("coords" if is_linked else f"patches/{encoder or self.encoder}")

    def clam_attributes(self, side_px: int) -> dict[str, Any]:
        """How CLAM describes patches of this many level-0 pixels."""
        size = self.file.attrs["size"]
        levels = {"patch_level": 0, "downsample": (1.0, 1.0), "level_dim": size, "downsampled_level_dim": size}
        return levels | {"patch_size": side_px, "name": self.file.attrs["slide_id"]}

    @property
    def patch_embeddings(self) -> h5py.Dataset:
        return self.part(f"embeddings/{self.encoder}")

    def embedding_column(self, index: int) -> NDArray:
        return self.column("embeddings", index, self.patch_embeddings)

    @property
    def patch_count(self) -> int | None:
        return len(self.patches()) if "coords" in self.file else None

    @property
    def patch_side_px(self) -> int:
        """At level 0."""
        return self.patches().attrs["patch_size_level0"]

    @property
    def square_px(self) -> NDArray[np.float64]:
        """The sides of a patch at `target_mpp`, in level-0 pixels."""
        from pathomics.slides.reader import is_read_as_it_is

        target = self.settings["target_mpp"]
        return PATCH_PX * (np.ones(2) if is_read_as_it_is(self.mpp_xy, target) else target / self.mpp_xy)

    @property
    def sharpness(self) -> float:
        return float(self.file["mask"].attrs.get("sharpness", np.nan))

    @property
    def stages(self) -> dict[str, Stage]:
        stages = {name: Stage.from_json(group.attrs["record"]) for name, group in self.file["stages"].items()}
        return stages | {"mask": Stage(migrated_record(stages["mask"].settings), stages["mask"].inputs)}

    @property
    def families(self) -> list[str]:
        return list(dict.fromkeys(name.partition("-")[0] for name in self.file["summary/names"].asstr()[:]))

    @property
    def notes(self) -> list[str]:
        """What a user should know about this slide's features, such as why some are missing."""
        return json.loads(self.file["summary"].attrs["notes"])

    @property
    def nuclei_precision(self) -> str:
        return self.file["nuclei"].attrs["precision"] if "nuclei" in self.file else ""

    @property
    def type_names(self) -> tuple[str, ...]:
        return tuple(self.part("nuclei/type").attrs["names"])

    @property
    def type_counts(self) -> dict[str, int]:
        """Empty when nuclei were not extracted."""
        if "nuclei" not in self.file:
            return {}
        counts = np.bincount(self.types, minlength=len(self.type_names))
        return dict(zip(self.type_names, counts.tolist(), strict=True))

    @cached_property
    def centroids(self) -> NDArray[np.float64]:
        return self.part("nuclei/centroid")[:]

    @cached_property
    def types(self) -> NDArray[np.uint8]:
        """Each nucleus's place in `type_names`."""
        return self.part("nuclei/type")[:]

    def measurement(self, name: str) -> NDArray[np.float32]:
        return self.column("nuclei/measurements", MEASUREMENTS.index(name))

    @cached_property
    def has_texture(self) -> NDArray[np.bool_]:
        """CellProfiler writes 0 for all texture of a nucleus too thin to have any; a real second moment is positive."""
        return self.measurement(TEXTURE[0]) > 0

    @property
    def counted_types(self) -> NDArray[np.uint8]:
        """`types` as the features count them."""
        types, names = self.types.copy(), self.type_names
        if self.settings["nuclei"].get("epithelium_as_tumour") and "epithelium" in names:
            types[types == names.index("epithelium")] = names.index("tumour")
        return types

    def counted(self, name: str) -> int:
        return int((self.counted_types == self.type_names.index(name)).sum())

    @property
    def coords(self) -> NDArray[np.int64]:
        return self.patches()[:]

    @property
    def embeddings(self) -> NDArray[np.float32]:
        return self.patch_embeddings[:]

    @property
    def density(self) -> NDArray[np.uint16]:
        return self.part("density")[:]

    @property
    def density_map(self) -> "DensityMap":
        """Without its cover."""
        from pathomics.nuclei.density import DensityMap

        stored = self.part("density")
        return DensityMap(stored[:], np.empty(0, np.float32), stored.attrs["origin"], stored.attrs["cell_px"])

    @property
    def density_embedding(self) -> NDArray[np.float32]:
        return self.part("density_embedding")[:]

    @property
    def density_regions(self) -> Mapping[str, Any] | None:
        """The arrays of `DensityRegions`, unread. A file need not hold them."""
        return self.file.get("density_regions")

    def arrays(self, stage: str) -> tuple[list[str], dict[str, NDArray]]:
        """What `write_arrays` was given."""
        group = self.part(stage)
        return list(group.attrs["names"]), {name: array[()] for name, array in group.items()}

    @property
    def summary_is_current(self) -> bool:
        """The stored summary has the last encoder's pMENV, whichever is read."""
        return not self._other_encoder

    @property
    def summary(self) -> "pd.Series":
        import pandas as pd

        return pd.Series(self.file["summary/values"][:], self.file["summary/names"].asstr()[:])

    @property
    def nuclei(self) -> "pd.DataFrame":
        """A row a nucleus: x, y, type, confidence and the 116 measurements, in pixels of `target_mpp` (0.25 µm)."""
        return self.nuclei_between(0, None)

    def nuclei_between(self, start: int, stop: int | None) -> "pd.DataFrame":
        import pandas as pd

        group = self.part("nuclei")
        x, y = group["centroid"][start:stop].T
        kinds = pd.Categorical.from_codes(group["type"][start:stop], pd.Index(self.type_names))
        facts = pd.DataFrame({"x": x, "y": y, "type": kinds, "confidence": group["confidence"][start:stop]})
        table = facts.join(
            pd.DataFrame(group["measurements"][start:stop], columns=group["measurements"].attrs["names"])
        )
        table.attrs["unit"] = f"pixels of {self.settings['target_mpp']:g} µm"
        return table

    @cached_property
    def _contour_ends(self) -> NDArray[np.int64]:
        return np.concatenate([[0], np.cumsum(self.part("nuclei/contour_length")[:])])

    @cached_property
    def _contour_points(self) -> h5py.Dataset:
        """While it stays open, HDF5 keeps its last chunks decompressed."""
        return self.part("nuclei/contour_points")

    def contours(self, rows: NDArray[np.integer]) -> list[NDArray[np.float32]]:
        """The (x, y) outlines of the nuclei in these rows."""
        ends, points = self._contour_ends, self._contour_points
        # One read for each run of neighbouring rows.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []
        return [
            outline
            for run in runs
            for outline in np.split(points[ends[run[0]] : ends[run[-1] + 1]], ends[run[1:]] - ends[run[0]])
        ]

    @property
    def region(self) -> "Region":
        import shapely

        from pathomics.slides.region import Flaw, Region, Thumbnail

        group, picture = self.file["mask"], self.file["mask/thumbnail"]

        def area(name: str) -> Any:
            return shapely.from_wkb(group[name][:].tobytes()) if name in group else None

        flaws = {name: f"flaws/{name}" for name in FLAWS if f"flaws/{name}" in group}
        return Region(
            area("outline"),
            self.area_mm2,
            float(group.attrs["roi_off_tissue_mm2"]),
            Thumbnail(picture[:], picture.attrs["origin"], picture.attrs["scale"]),
            float(group.attrs["damaged_mm2"]),
            {name: Flaw(area(key), float(group[key].attrs["area_mm2"])) for name, key in flaws.items()},
            area("keep_out"),
        )


def load_features(path: str | Path) -> SlideFile:
    """Open a slide file that `extract` wrote. Use it in a `with` block, or close it.

    It has `summary` (the slide's features), `nuclei` (a row each), `embeddings` and `coords` (a row a patch), and
    `density`.

    Parameters:
        path: the `.h5` file.

    Example:
        >>> with load_features("features/synthetic-00.h5") as slide:
        ...     slide.summary.shape, slide.nuclei.shape[1]
        ((2573,), 120)
    """
    return SlideFile(Path(path))
