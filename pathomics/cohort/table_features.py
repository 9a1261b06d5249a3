"""Features from any table: numbers as they are, and text as one indicator for each value."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from pathomics.cohort.patients import Cohort, LeftOut, agreed, read_joined_table
from pathomics.cohort.slides import Columns
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.tables import Table, folded, is_missing

log = logging.getLogger(__name__)
#: By column: None for numbers, or the values of a text column.
Encoding = dict[str, list[str] | None]
_MOST_LEVELS = 40


@dataclass(frozen=True)
class TablePlan:
    """What a model takes from tables besides `table=` as it is: cohort columns, changes over time, and genes."""

    clinical: Encoding = field(default_factory=dict)
    timepoints: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    genes: list[str] = field(default_factory=list)
    scale: str | None = None
    raw_counts: bool = False
    batches: list[str] = field(default_factory=list)


class FeatureTable:
    """A table joined on the patient. Several rows of one patient are averaged."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self.table, names, columns = read_joined_table(path, columns)
        self._roles = {self.table.find(name) for name in vars(columns).values()}
        self._patient_column = self.table.find(columns.patient)
        self.rows: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(names):
            self.rows[name].append(row)

    def match(self, cohort: Cohort) -> None:
        """List the patients without a row, and the rows without a patient."""
        if cohort.table and cohort.table.path.samefile(self.table.path):  # so an excluded row is excluded here too
            self.rows = {patient.name: patient.rows for patient in cohort.patients}
        known = {patient.name for patient in cohort.patients} | {entry.patient for entry in cohort.left_out}
        strangers = [name for name in self.rows if name not in known]
        cohort.left_out += [LeftOut(name, "", f"in {self.table.path.name} but not in the cohort") for name in strangers]
        cohort.leave_out({name: f"no row in {self.table.path.name}" for name in known if name not in self.rows})

    def choose(self, patterns: Sequence[str], outcomes: Sequence[str], setting: str = "table_columns") -> list[str]:
        """The feature columns, in the table's order. An outcome is never one."""
        table = self.table
        held = [column for name in outcomes if (column := table.find(name))]
        if not patterns:
            if held:
                raise PathomicsError(
                    f"{table.path} also holds the outcome ({listing(held)}), so its other columns may give the outcome "
                    "away. Name the features with table_columns=[...]."
                )
            return [column for column in table.columns if column not in self._roles]
        chosen: set[str] = set()
        for pattern in patterns:
            exact = table.find(pattern)
            matches = (
                [exact]
                if exact
                else [
                    own
                    for own in table.columns
                    if fnmatchcase(own.casefold(), pattern.casefold()) and own not in self._roles.difference(held)
                ]
            )
            if not matches:
                raise PathomicsError(
                    f"{setting}: {pattern} matches no column of {table.path}, which has {listing(table.columns, 15)}."
                )
            if leaking := [column for column in matches if column in held or column == self._patient_column]:
                raise PathomicsError(
                    f"{setting}: {pattern} takes in {listing(leaking)}, which cannot be a feature. Narrow it."
                )
            chosen.update(matches)
        return [column for column in table.columns if column in chosen]

    def _of(self, patients: Sequence[str]) -> Table:
        wanted = {row for name in patients for row in self.rows[name]}
        return self.table.only([row in wanted for row in range(len(self.table.rows))])

    def learn_encoding(self, columns: Sequence[str], training: Sequence[str]) -> Encoding:
        """Decided on the training patients alone."""
        table, encoding = self._of(training), Encoding()
        for column in columns:
            if table.is_numeric(column):
                encoding[column] = None
                continue
            levels = sorted({folded(cell) for cell in table.columns[column] if not is_missing(cell)})
            if len(levels) > min(_MOST_LEVELS, max(len(training) // 2, 2)):
                raise PathomicsError(
                    f"Column {column} of {table.path} is text with {len(levels)} different values "
                    f"({listing(levels, 3)}), like an id or a note. Choose the features with table_columns=[...]."
                )
            encoding[column] = levels
        return encoding

    def encode(self, encoding: Encoding, patients: Sequence[str]) -> pd.DataFrame:
        table, rows = self._of(patients), [self.rows[name] for name in patients]
        if repeated := sum(len(own) > 1 for own in rows):
            log.warning("%d patients have several rows in %s; their numbers are averaged.", repeated, table.path)
        numeric = [name for name, levels in encoding.items() if levels is None]
        columns = {name: table.require(name, "The model was trained with it: add it.") for name in encoding}
        values = np.array([table.numbers(columns[name]) for name in numeric]).reshape(len(numeric), len(table.rows))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a mean of missing values is missing
            means = np.array([np.nanmean(values[:, own], axis=1) for own in rows]).reshape(len(rows), len(numeric))
        indicators = {}
        for name, levels in encoding.items():
            if levels is None:
                continue
            cells = ["" if is_missing(cell) else folded(cell) for cell in table.columns[columns[name]]]
            found = [agreed(table, patient, own, cells, name) for patient, own in zip(patients, rows, strict=True)]
            if unseen := sorted(map(str, set(found) - {None, *levels})):
                log.warning(
                    "No training patient had %s = %s; it counts as none of the known values.", name, listing(unseen)
                )
            for level in levels[1:] if len(levels) == 2 else levels:
                indicators[f"{name}={level}"] = [np.nan if value is None else float(value == level) for value in found]
        index = pd.Index(patients)
        return pd.concat([pd.DataFrame(means, index, numeric), pd.DataFrame(indicators, index)], axis=1)
