"""Each patient's patch embeddings, read when they are needed, so that memory does not grow with the cohort."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pathomics.cohort.patients import Patient
from pathomics.cohort.provenance import Provenance
from pathomics.cohort.slide_features import FeatureFolder, SlideFeatures

SAMPLED_PATCHES = 2048
_PATCHES_A_READ = 2048


@dataclass
class Bags:
    """`outputs` is for a reader to remember what it has made of them, and is not copied."""

    folder: FeatureFolder
    provenance: Provenance
    patients: dict[str, Patient]
    #: By patient, a file of sampled patches in a random order, and their number and width.
    samples: dict[str, tuple[Path, int, int]] = field(default_factory=dict)
    outputs: dict[Any, dict[str, NDArray]] = field(default_factory=dict)

    @classmethod
    def of(cls, slides: SlideFeatures, patients: Sequence[Patient]) -> "Bags":
        return cls(slides.folder, slides.provenance, {patient.name: patient for patient in patients})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"outputs": {}}

    def whole(self, patient: str) -> Iterator[NDArray[np.float32]]:
        """Slide after slide, in pieces."""
        with self.folder.opened(self.patients[patient], self.provenance) as files:
            for dataset in (file.patch_embeddings for file in files):
                for start in range(0, len(dataset), _PATCHES_A_READ):
                    yield np.asarray(dataset[start : start + _PATCHES_A_READ], np.float32)

    def _sample_of(self, patient: str, seed: int) -> NDArray[np.float32]:
        with self.folder.opened(self.patients[patient], self.provenance) as files:
            count, width = sum(file.patch_count or 0 for file in files), files[0].patch_embeddings.shape[1]
        places = np.random.default_rng(seed).permutation(count)
        sample, start = np.empty((min(count, SAMPLED_PATCHES), width), np.float32), 0
        for piece in self.whole(patient):
            here = places[start : (start := start + len(piece))]
            sample[here[here < SAMPLED_PATCHES]] = piece[here < SAMPLED_PATCHES]
        return sample

    @contextmanager
    def sampled(self, patients: Sequence[str], seed: int) -> Iterator["Bags"]:
        """With samples of these patients' patches in temporary files, which are quick to `draw` from."""
        with tempfile.TemporaryDirectory(prefix="pathomics-") as folder:
            samples = {}
            for number, patient in enumerate(patients):
                (path := Path(folder, str(number))).write_bytes((sample := self._sample_of(patient, seed)).data)
                samples[patient] = (path, len(sample), sample.shape[1])
            yield replace(self, samples=samples)

    def draw(self, patient: str, count: int, share: float) -> NDArray[np.float32]:
        """Up to `count` patches, from that share of the way through the patient's sample and around its end."""
        path, rows, width = self.samples[patient]
        start, count = int(share * rows), min(count, rows)
        values = np.fromfile(path, np.float32, min(count, rows - start) * width, offset=4 * width * start)
        if rest := count * width - len(values):
            values = np.append(values, np.fromfile(path, np.float32, rest))
        return values.reshape(count, width)

    def sample(self, patient: str) -> list[NDArray[np.float32]]:
        return [self.draw(patient, SAMPLED_PATCHES, 0)]
