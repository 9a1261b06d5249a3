"""`export`: a folder of slide files to other tools' formats."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from pathomics import __version__
from pathomics.analysis.tables import Tables
from pathomics.cohort.patients import Cohort, left_out_table, patients_of
from pathomics.cohort.slide_features import FeatureFolder
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.files import file_stamp, fingerprint, protect_inputs, replacing
from pathomics.nuclei.measurements.names import MEASUREMENTS
from pathomics.outputs.folder import output_folder
from pathomics.store.exports import WRITERS
from pathomics.store.reader import SlideFile
from pathomics.study.settings import ExportSettings

log = logging.getLogger(__name__)


def patient_matrix(settings: ExportSettings) -> tuple[pd.DataFrame, Cohort]:
    """A row a patient; without a cohort table, a row a slide."""
    folder = FeatureFolder.at(Path(settings.features or ""), settings.embeddings)
    cohort = folder.match(patients_of(settings.cohort, settings.columns, list(folder.files)))
    if not cohort.patients:
        cohort.log_left_out()
        raise PathomicsError(
            f"No patient of {settings.cohort} has a slide file in {folder.path}. Check the slides' ids."
        )
    provenance, reference = folder.provenance_of(cohort, settings.families, 0), folder.files[folder.reference(cohort)]
    cohort, slides = folder.read(cohort, provenance, str(reference))
    cohort.log_left_out()
    return slides.values.rename_axis("patient"), cohort


def export_matrix(settings: ExportSettings, out: Path) -> None:
    matrix, cohort = patient_matrix(settings)
    with output_folder(out, "export", [settings.cohort]) as results:
        Tables(features=matrix.reset_index(), left_out=left_out_table(cohort.left_out)).write(results.staging)
        results.commit()
    log.info("%d rows of %d features are in %s", *matrix.shape, out / "features.csv")


def export_slides(features: Path, kind: str, patterns: Sequence[str], out: Path, *, overwrite: bool) -> None:
    """A file a slide, with the measurements that match any pattern."""
    folder = FeatureFolder.at(features)
    if unmatched := [text for text in patterns if not any(fnmatchcase(name, text) for name in MEASUREMENTS)]:
        raise PathomicsError(f"measurements: {listing(unmatched)} matches none. Use names such as AreaShape_*.")
    chosen = [name for name in MEASUREMENTS if any(fnmatchcase(name, text) for text in patterns)]
    targets = {
        name.format(path.stem): (path, write) for path in folder.files.values() for name, write in WRITERS[kind].items()
    }
    protect_inputs(out, targets, folder.files.values())
    sources = {name: fingerprint(__version__, kind, chosen, file_stamp(path)) for name, (path, _) in targets.items()}
    with output_folder(out, "export-slides") as results:
        waiting = [name for name in targets if overwrite or not results.is_current(name, sources[name])]
        # A GeoJSON named after a slide may well be its ROI.
        if not overwrite and (existing := [out / name for name in waiting if (out / name).exists()]):
            raise PathomicsError(f"{listing(existing, 3)} already exists. Use another out=, or overwrite=true.")
        for name in waiting:
            path, write = targets[name]
            with SlideFile(path) as slide, replacing(results.staging / name) as unfinished:
                write(slide, unfinished, chosen)
            results.add(name, sources[name])
            log.info("Wrote %s", out / name)
    if len(waiting) < len(targets):
        log.info("%d files were up to date.", len(targets) - len(waiting))
