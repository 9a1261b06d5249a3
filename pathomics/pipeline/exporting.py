"""`export`: a folder of slide files to other tools' formats."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pathomics import __version__
from pathomics.cohort.patients import patients_of
from pathomics.cohort.slide_features import FeatureFolder
from pathomics.cohort.slides import Columns
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.files import file_stamp, fingerprint, protect_inputs, replacing
from pathomics.core.tables import write_frame
from pathomics.features.names import MEASUREMENTS
from pathomics.pipeline.output_folder import output_folder
from pathomics.pipeline.outputs import announce_left_out, write_left_out
from pathomics.store.exports import WRITERS
from pathomics.store.reader import SlideFile

log = logging.getLogger(__name__)
MATRIX = "features.csv"


def export_matrix(
    features: Path, cohort_table: Path | None, columns: Columns, families: list[str] | None, out: Path
) -> None:
    """A row a patient; without a cohort table, a row a slide."""
    folder = FeatureFolder.at(features)
    cohort = patients_of(cohort_table, columns, list(folder.files))
    folder.match(cohort)
    announce_left_out(cohort)
    if not cohort.patients:
        raise PathomicsError(f"No patient of {cohort_table} has a slide file in {features}. Check the slides' ids.")
    recipe = folder.learn_recipe(cohort, families, 0)
    matrix = folder.read(cohort, recipe, "the first slide")
    with output_folder(out, "export", [cohort_table]) as results:
        write_frame(results.staging / MATRIX, matrix.rename_axis("patient").reset_index())
        write_left_out(results.staging, cohort)
        results.commit()
    log.info("%d rows of %d features are in %s", *matrix.shape, out / MATRIX)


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
