"""Features from a folder of slide files or of another tool's patch features, pooled by patient."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pathomics.cohort.patients import Cohort, LeftOut, Patient
from pathomics.cohort.provenance import Provenance
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.slide_names import slide_id
from pathomics.families import FAMILIES, families_named, summarise
from pathomics.networks.settings import EncoderSettings
from pathomics.store.freshness import require_fresh
from pathomics.store.peer_patches import find_peer_files
from pathomics.store.peer_slides import JoinedSlide, PeerSlide
from pathomics.store.reader import SlideFile
from pathomics.store.stages import mask_advice
from pathomics.tables.slide_rows import SlideRow

_TCGA_BARCODE = re.compile(r"TCGA-\w\w-\w{4}(-\w{2,3}){0,3}")


class Quality(NamedTuple):
    """Of a patient's slides: the sums, the worst sharpness and the coarsest native pixel size."""

    tumour_nuclei: float
    area_mm2: float
    sharpness: float
    mpp: float

    @classmethod
    def of(cls, slides: Sequence[SlideFile]) -> "Quality":
        rows = np.array(
            [
                (
                    one.counted("tumour") if "nuclei" in one.stages else np.nan,
                    one.area_mm2,
                    one.sharpness,
                    one.native_mpp,
                )
                for one in slides
            ]
        )
        return cls(rows[:, 0].sum(), rows[:, 1].sum(), rows[:, 2].min(), rows[:, 3].max())


def _by_id(files: Sequence[Path]) -> dict[str, Path]:
    return {unicodedata.normalize("NFC", file.stem): file for file in files}


@dataclass(frozen=True)
class FeatureFolder:
    """By slide id: its file, any other tool's patch features, which may be that file, and where the slide is."""

    path: Path
    files: dict[str, Path]
    peers: dict[str, Path] = field(default_factory=dict)
    rows: dict[str, SlideRow] = field(default_factory=dict)

    @classmethod
    def of(cls, path: Path, files: Sequence[Path]) -> "FeatureFolder":
        return cls(path, _by_id(files))

    @classmethod
    def at(cls, path: Path, embeddings: Path | None = None, encoder: str | None = None) -> "FeatureFolder":
        """`encoder` chooses among another tool's folders."""
        peers = _by_id(find_peer_files(path, encoder))
        if not (files := peers or _by_id([path] if path.is_file() else sorted(path.glob("[!.]*.h5")))):
            raise PathomicsError(
                f"features={path} holds no slide files (.h5). Give the out= folder of extract, or the features of "
                "TRIDENT, CLAM or STAMP."
            )
        return cls(path, files, peers).joined(embeddings, encoder)

    def joined(self, embeddings: Path | None, encoder: str | None) -> "FeatureFolder":
        """The slides that also have another tool's patch features there, with those in place of ours."""
        if not embeddings:
            return self
        if self.peers or not (peers := _by_id(find_peer_files(embeddings, encoder))):
            raise PathomicsError(
                f"embeddings={embeddings} must hold the patch features of TRIDENT, CLAM or STAMP, and "
                f"features={self.path} our own slide files. Check both."
            )
        if not (both := {name: file for name, file in self.files.items() if name in peers}) and self.files:
            raise PathomicsError(
                f"No slide of {self.path} ({listing(self.files, 2)}) is in {embeddings} ({listing(peers, 2)}). Check "
                "the files' names."
            )
        return FeatureFolder(self.path, both, peers)

    def located(self, cohort: Cohort) -> "FeatureFolder":
        return replace(self, rows=cohort.slides)

    def open(self, name: str) -> SlideFile:
        file, peer = self.files[name], self.peers.get(name)
        if peer == file:
            return PeerSlide(file, self.rows.get(name))
        return JoinedSlide(file, peer) if peer else SlideFile(file)

    def _named(self, slide: str) -> list[str]:
        """An id may come with its suffix, and a TCGA barcode stands for that patient's tumour slides."""
        if found := [name for name in (slide, slide_id(Path(slide))) if name in self.files]:
            return found[:1]
        if not _TCGA_BARCODE.fullmatch(slide):
            return [slide]
        # Sample types from 10 up are normal tissue.
        beginning = re.escape(slide) + (r"-0\d" if len(slide) == len("TCGA-00-0000") else "")
        return [name for name in self.files if re.match(beginning, name)] or [slide]

    def match(self, cohort: Cohort) -> Cohort:
        """Leaves out the slides without a file, and the files without a patient."""
        patients = [
            replace(one, slides=list(dict.fromkeys(name for slide in one.slides for name in self._named(slide))))
            for one in cohort.patients
        ]
        bare = {slide_id(Path(name)): row for name, row in cohort.slides.items() if name not in self.files}
        cohort = replace(cohort, patients=patients, slides=bare | cohort.slides)
        known = {slide for patient in patients for slide in patient.slides}
        known |= {slide for entry in cohort.left_out for slide in entry.slide.split("; ")}
        stranger = "a slide file that belongs to no patient of the cohort"
        cohort = cohort.noting(LeftOut("", slide, stranger) for slide in self.files if slide not in known)
        lacking = [patient.name for patient in patients if not self.files.keys() & patient.slides]
        also = ", or no embeddings" if self.peers and self.peers != self.files else ""
        cohort = cohort.without(dict.fromkeys(lacking, f"no slide file in {self.path.name}{also}"))
        absent = [(one.name, slide) for one in cohort.patients for slide in one.slides if slide not in self.files]
        cohort = cohort.noting(
            LeftOut(*pair, "no file for this slide; the patient's others are used") for pair in absent
        )
        present = [
            replace(one, slides=[slide for slide in one.slides if slide in self.files]) for one in cohort.patients
        ]
        return replace(cohort, patients=present)

    def reference(self, cohort: Cohort) -> str:
        """The slide that the others must agree with: the first, or of another tool's the first whose scale is known."""
        names, folder = [slide for patient in cohort.patients for slide in patient.slides], self.located(cohort)
        with_patches = []
        for name in names if self.peers else ():
            with folder.open(name) as slide:
                if slide.patch_count and slide.has_scale:
                    return name
                with_patches += [name] if slide.patch_count else []
        return (with_patches or names)[0]

    def provenance_of(
        self,
        cohort: Cohort,
        families: Sequence[str] | None,
        min_tumour_nuclei: int,
        encoder: str | None = None,
        *,
        default: Collection[str] = FAMILIES,
    ) -> Provenance:
        """That of the `reference`. Without `families`, it has each of `default` that any slide has."""
        names, folder = [slide for patient in cohort.patients for slide in patient.slides], self.located(cohort)
        if families is None:
            families = []
            for name in names:
                with folder.open(name) as slide:
                    families += slide.families
            families = [family for family in families if family in default] or families
        with folder.open(self.reference(cohort)) as first:
            if encoder and isinstance(first, JoinedSlide):
                # CLAM's files name no encoder, so there only a folder can.
                named = first.peer_record["encoder"]
                if encoder != named and encoder not in first.peer.path.parts:
                    raise PathomicsError(
                        f"{first.peer.path} has no embeddings of {encoder}, but of {named or 'an unnamed encoder'}. "
                        "Correct encoder=, or leave it out."
                    )
            elif encoder:
                keys = [key for key in (encoder, EncoderSettings(encoder, library="timm").key) if key in first.encoders]
                if not keys:
                    raise PathomicsError(
                        f"{first.path} has no embeddings of {encoder}, but of: {listing(first.encoders)}."
                    )
                first.use_encoder(keys[0])
            return Provenance.of(first, [family.name for family in families_named(families)], min_tumour_nuclei)

    @contextmanager
    def opened(self, patient: Patient, provenance: Provenance) -> Iterator[list[SlideFile]]:
        with ExitStack() as stack:
            yield [stack.enter_context(self.open(slide)).use_encoder(provenance.encoder) for slide in patient.slides]

    def read(self, cohort: Cohort, provenance: Provenance, reference: str) -> tuple[Cohort, "SlideFeatures"]:
        """Leaves out the patients with too little to describe. `reference` says where `provenance` is from."""
        rows, shortages, quality, marks = {}, {}, {}, {}
        folder = self.located(cohort)
        for patient in cohort.patients:
            with folder.opened(patient, provenance) as slides:
                for name, slide in zip(patient.slides, slides, strict=True):
                    if changes := Provenance.of(slide, provenance.families, 0).differences(provenance):
                        both = " or ".join(map(str, dict.fromkeys([slide.path, self.peers.get(name, slide.path)])))
                        raise PathomicsError(
                            f"{both} was made with other weights or settings than {reference} "
                            f"({listing(changes, 4)}). Such features are not comparable: extract all slides alike."
                            + mask_advice(changes)
                        )
                    require_fresh(slide, cohort.slides.get(name))
                features = _pooled(slides, provenance.families)
                found = (FAMILIES[name].shortage(slides, provenance.min_tumour_nuclei) for name in provenance.families)
                if shortage := next(filter(None, found), None):
                    shortages[patient.name] = shortage
                else:
                    rows[patient.name], quality[patient.name] = features, Quality.of(slides)
                    marks[patient.name] = [slide.mark for slide in slides]
        names = next(iter(rows.values())).index if rows else []
        values = pd.DataFrame(np.array(list(rows.values())).reshape(len(rows), len(names)), list(rows), names)
        reasons, kinds = ({name: shortage[part] for name, shortage in shortages.items()} for part in (0, 1))
        return cohort.without(reasons, kinds), SlideFeatures(folder, provenance, values, quality, marks)


@dataclass(frozen=True)
class SlideFeatures:
    """Each part has an entry a patient. `marks` are digests of their slides with the ROIs."""

    folder: FeatureFolder
    provenance: Provenance
    values: pd.DataFrame
    quality: dict[str, Quality]
    marks: dict[str, list[str]]

    @property
    def by_family(self) -> dict[str, pd.DataFrame]:
        return {family: self.values.filter(regex=f"^{family}-") for family in self.provenance.families}

    def opened(self, patient: Patient) -> AbstractContextManager[list[SlideFile]]:
        return self.folder.opened(patient, self.provenance)


def _pooled(slides: list[SlideFile], families: list[str]) -> pd.Series:
    if len(slides) > 1 or not slides[0].summary_is_current:
        return pd.Series(summarise(slides, families))
    summary = slides[0].summary
    return summary[summary.index.str.startswith(tuple(f"{family}-" for family in families))]
