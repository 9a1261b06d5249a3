"""The patients of a cohort table, whose rows are slides."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pathomics.cohort.labels import Classes, LabelRules
from pathomics.core.errors import MissingColumnError, PathomicsError, listing
from pathomics.core.slide_names import find_slides, slide_id
from pathomics.tables.slide_rows import Columns, SlideRow, slide_rows
from pathomics.tables.table import Table, folded, is_missing, read_table

log = logging.getLogger(__name__)
TRAINING = "train"
_ONE_LABEL = "Correct one. To predict each sample by itself, make it the patient, and its donor the group."


class LeftOut(NamedTuple):
    """A patient, a slide of one, or a file without one, that was not used. `kind` is a reason less its numbers."""

    patient: str
    slide: str
    reason: str
    kind: str = ""


def left_out_table(entries: Iterable[LeftOut]) -> pd.DataFrame:
    return pd.DataFrame([entry[:3] for entry in entries], columns=["patient", "slide", "reason"])


@dataclass(frozen=True)
class Patient:
    """`rows` are the patient's places in the cohort table."""

    name: str
    slides: list[str]
    cohort: str = "new"
    label: float | None = None
    group: str = ""
    rows: list[int] = field(default_factory=list)
    site: str = ""
    batch: str = ""


@dataclass(frozen=True)
class Cohort:
    """`listed` names everyone in the table, whether left out or not. `slides` says, by id, where each slide is."""

    patients: list[Patient]
    left_out: list[LeftOut] = field(default_factory=list)
    table: Table | None = None
    listed: frozenset[str] = frozenset()
    slides: dict[str, SlideRow] = field(default_factory=dict)
    classes: Classes = field(default_factory=Classes)

    @property
    def paths(self) -> dict[str, Path]:
        return {name: row.path for name, row in self.slides.items() if row.path}

    @property
    def names(self) -> list[str]:
        return [patient.name for patient in self.patients]

    def with_slides(self, paths: Mapping[str, Path]) -> "Cohort":
        """These places, by slide id, come before the table's."""
        slides = dict(self.slides)
        for text, path in paths.items():
            name = unicodedata.normalize("NFC", text)
            slides[name] = replace(slides.get(name, SlideRow(None, name, None, None, "")), path=path)
        return replace(self, slides=slides)

    def with_slides_in(self, pattern: str | None) -> "Cohort":
        return self.with_slides({slide_id(path): path for path in find_slides(pattern)} if pattern else {})

    def noting(self, unused: Iterable[LeftOut]) -> "Cohort":
        return replace(self, left_out=[*self.left_out, *unused])

    def without(self, reasons: Mapping[str, str], kinds: Mapping[str, str] | None = None) -> "Cohort":
        leaving = [one for one in self.patients if one.name in reasons]
        noted = self.noting(
            LeftOut(one.name, "; ".join(one.slides), reasons[one.name], (kinds or {}).get(one.name, ""))
            for one in leaving
        )
        return replace(noted, patients=[one for one in self.patients if one.name not in reasons])

    def by_name(self) -> "Cohort":
        """Sorted, so that no result depends on the order of a table's rows."""
        return replace(self, patients=sorted(self.patients, key=lambda patient: patient.name))

    def log_left_out(self) -> None:
        by_reason = defaultdict(list)
        for entry in self.left_out:
            by_reason[entry.reason].append(entry.patient or entry.slide)
        for reason, names in by_reason.items():
            log.warning("Left out (%s): %s", reason, listing(names))


def read_keyed_table(path: Path, columns: Columns, else_by: str | None = None) -> tuple[Table, list[str]]:
    """A table and the patient of each row. If it names no patients but has the column `else_by`, each row is one."""
    if else_by and columns.patient == "patient":
        table = read_table(path, else_by, "Check the columns' names.")
        if not table.find(columns.patient):
            log.warning("%s has no patient column, so each row counts as a patient (columns.patient= names one).", path)
            return table, [f"row {number}" for number in table.rows]
    fix = "Patients are never guessed: add that column, or name it with columns.patient=."
    table = read_table(path, columns.patient, fix)
    column = table.require(columns.patient, fix)
    names = table.columns[column]
    if "" in names:
        raise table.error(names.index(""), column, "names no patient. Fill it in, or remove the row.")
    return table, names


def read_joined_table(path: Path, columns: Columns) -> tuple[Table, list[str], Columns]:
    """A table that is joined to a cohort, the patient of each row, and `columns` as they apply to it."""
    try:
        return *read_keyed_table(path, columns), columns
    except MissingColumnError as error:
        # columns.patient= is about the cohort table; the tables that we write always say patient.
        ours = replace(columns, patient="patient")
        try:
            return *read_keyed_table(path, ours), ours
        except MissingColumnError:
            raise error from None


def agreed(
    table: Table, patient: str, rows: list[int], values: Sequence, what: str, fix: str = "Correct one of them."
) -> object:
    """The one value that a patient's rows give, or None if they give none."""
    given = {values[row]: row for row in reversed(rows) if values[row] not in (None, "") and values[row] == values[row]}
    if len(given) > 1:
        places = listing(f"{value} in row {table.rows[row]}" for value, row in reversed(given.items()))
        raise PathomicsError(f"In {table.path}, patient {patient} has more than one {what}: {places}. {fix}")
    return next(iter(given), None)


def one_spelling(cells: list[str]) -> list[str]:
    """Values that differ only in case or spaces, as their first spelling."""
    first: dict[str, str] = {TRAINING: TRAINING}
    return [first.setdefault(folded(cell), cell) for cell in cells]


def _with_columns_of(path: Path, table: Table, names: list[str], columns: Columns, label: str | None) -> Table:
    """With the label and the roles that only a second table has, as when slides and patients have one each."""
    other, keys, _ = read_joined_table(path, columns)
    rows_of = defaultdict(list)
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    wanted = [columns.group, columns.site, columns.batch]
    if label and not table.find(label) and other.find(label):
        wanted += [label, columns.cohort]
        reasons = zip(names, columns.cells(table, "exclude"), strict=True)
        cells = [reason if name in rows_of else f"no row in {path.name}" for name, reason in reasons]
        table = table.with_column(table.find(columns.exclude) or columns.exclude, cells)
    for name in wanted:
        if not table.find(name) and (column := other.find(name)):
            cells = ["" if is_missing(cell) else cell for cell in one_spelling(other.columns[column])]
            table = table.with_column(
                column, [str(agreed(other, key, rows_of.get(key, []), cells, column) or "") for key in names]
            )
    return table


def read_cohort(
    path: Path,
    columns: Columns,
    *,
    label: str | None = None,
    rules: LabelRules | None = None,
    beside: Path | None = None,
    default_cohort: str = TRAINING,
    else_by: str | None = None,
    label_is_optional: bool = False,
) -> Cohort:
    """Without `label`, outcomes are not read. `beside` is a second table."""
    table, names = read_keyed_table(path, columns, else_by)
    if beside and beside != path:
        table = _with_columns_of(beside, table, names, columns, label)
    label = None if label and label_is_optional and not table.find(label) else label
    slides = slide_rows(table, columns)
    label_column = label and table.require(label, "Name the outcome's column with label=.")
    included = [not slide.excluded for slide in slides]
    labels: Sequence[float | None] = [None] * len(names)
    classes = Classes()
    if label_column:
        labels, classes = (rules or LabelRules()).read(table.only(included), label_column)
    groups, cohorts, sites, batches = (
        one_spelling(columns.cells(table, role)) for role in ("group", "cohort", "site", "batch")
    )
    cohort_column = columns.find(table, "cohort")
    lists_slides = any(slide.slide_id for slide in slides)
    rows_of: dict[str, list[int]] = defaultdict(list)
    patients, left_out = [], []
    for row, (name, slide) in enumerate(zip(names, slides, strict=True)):
        if slide.excluded:
            left_out.append(LeftOut(name, slide.slide_id, f"excluded in the table: {slide.excluded}"))
        else:
            rows_of[name].append(row)
    for name, rows in rows_of.items():
        fix = "A patient can be in one cohort only. If these are different people, give them different ids."
        cohort = agreed(table, name, rows, cohorts, "cohort", fix)
        if cohort_column and cohort is None:
            raise table.error(
                rows[0], cohort_column, f"names no cohort. Write {TRAINING} or a validation cohort's name."
            )
        patients.append(
            Patient(
                name,
                list(dict.fromkeys(slides[row].slide_id for row in rows if slides[row].slide_id))
                if lists_slides
                else [name],
                str(cohort or default_cohort),
                agreed(table, name, rows, labels, "label", _ONE_LABEL),  # type: ignore[arg-type]
                str(agreed(table, name, rows, groups, "group") or ""),
                rows,
                *(" + ".join(sorted({cells[row] for row in rows} - {""})) for cells in (sites, batches)),
            )
        )
    _refuse_sharing(patients, path)
    return Cohort(
        patients, left_out, table, frozenset(names), {one.slide_id: one for one in slides if one.slide_id}, classes
    )


def patients_of(path: Path | None, columns: Columns, names: Sequence[str]) -> Cohort:
    """Those of a cohort table, without outcomes; with no table, a patient for each slide or name."""
    if path:
        return read_cohort(path, columns, default_cohort="new")
    return Cohort([Patient(name, [unicodedata.normalize("NFC", name)]) for name in names])


def _refuse_sharing(patients: list[Patient], path: Path) -> None:
    owners: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for patient in patients:
        if (other := spellings.setdefault(patient.name.casefold(), patient.name)) != patient.name:
            raise PathomicsError(
                f"{path} has patients {other} and {patient.name}, who could be one person. Spell them alike, or apart."
            )
        for slide in patient.slides:
            if (other := owners.setdefault(slide, patient.name)) != patient.name:
                raise PathomicsError(
                    f"In {path}, slide {slide} belongs to both {other} and {patient.name}. Correct it; if they are two "
                    "files with one name, give each a slide_id."
                )
