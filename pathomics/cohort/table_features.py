"""Features from any table: numbers as they are, and text as one indicator for each value."""

import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from pathomics.cohort.labels import plain_level
from pathomics.cohort.patients import Cohort, LeftOut, agreed, read_joined_table
from pathomics.core.errors import PathomicsError, listing
from pathomics.tables.slide_rows import Columns
from pathomics.tables.table import Table, folded, is_missing

log = logging.getLogger(__name__)
#: By column: None for numbers, or the values of a text column.
Encoding = dict[str, list[str] | None]
_MOST_LEVELS = 40
_SPELLINGS = {
    "y": "yes",
    "true": "yes",
    "n": "no",
    "false": "no",
    "m": "male",
    "f": "female",
    "pos": "positive",
    "neg": "negative",
}
_DIGITS = {"1": "yes", "0": "no"}
_OUTCOME = re.compile(
    r"\b(os|pfs|dfs|dss|rfs|efs|pfi|dfi|ttp|ttf|dor|bor|orr|dcb|recist|survival|surv|death|dead|died|deceased|vital|alive"
    r"|event|censor\w*|follow ?up|progress\w*|recur\w*|relapse\w*|respon\w*|outcome|benefit)\b|^status$"
)


def _looks_like_an_outcome(column: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+", " ", column)
    return bool(_OUTCOME.search(folded(words)))


def _meanings(cells: Sequence[str]) -> list[str]:
    """One word for all ways to write a category; empty if it is missing. 1 and 0 are yes and no, if there is no 2."""
    words = ["" if is_missing(cell) else folded(plain_level(cell)) for cell in cells]
    spellings = _SPELLINGS | ({} if any(word.isdecimal() and word not in _DIGITS for word in words) else _DIGITS)
    return [spellings.get(word, word) for word in words]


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
    #: Each gene's mean share of the training patients' counts.
    library: dict[str, float] = field(default_factory=dict)


class FeatureTable:
    """A table joined on the patient. Several rows of one patient are averaged."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self.table, names, columns = read_joined_table(path, columns)
        self._roles = {self.table.find(name) for name in vars(columns).values()}
        self._patient_column = self.table.find(columns.patient)
        self.rows: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(names):
            self.rows[name].append(row)

    def match(self, cohort: Cohort) -> Cohort:
        """Leaves out the patients without a row, and the rows without a patient."""
        if cohort.table and cohort.table.is_same(self.table):  # so an excluded row is excluded here too
            self.rows = {patient.name: patient.rows for patient in cohort.patients}
        known = {patient.name for patient in cohort.patients} | {entry.patient for entry in cohort.left_out}
        strangers = [name for name in self.rows if name not in known]
        cohort = cohort.noting(
            LeftOut(name, "", f"in {self.table.path.name} but not in the cohort") for name in strangers
        )
        return cohort.without({name: f"no row in {self.table.path.name}" for name in known if name not in self.rows})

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
            return self._no_outcomes([column for column in table.columns if column not in self._roles], setting)
        chosen: set[str] = set()
        for pattern in patterns:
            exact = table.find(pattern)
            matches = (
                [exact]
                if exact
                else [
                    each
                    for each in table.columns
                    if fnmatchcase(each.casefold(), pattern.casefold()) and each not in self._roles.difference(held)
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
            chosen.update(matches if exact else self._no_outcomes(matches, setting))
        return [column for column in table.columns if column in chosen]

    def _no_outcomes(self, columns: list[str], setting: str) -> list[str]:
        if suspects := [column for column in columns if _looks_like_an_outcome(column)]:
            raise PathomicsError(
                f"In {self.table.path}, {listing(suspects)} would be features, but look like outcomes. Choose the "
                f"features with {setting}=[...]; a column that is named there in full is taken whatever it is called."
            )
        return columns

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
            cells = table.columns[column]
            spellings = sorted(zip(map(folded, cells), _meanings(cells), strict=True), reverse=True)
            levels = sorted({meaning: cell for cell, meaning in spellings if meaning}.values())
            if len(levels) > min(_MOST_LEVELS, max(len(training) // 2, 2)):
                raise PathomicsError(
                    f"Column {column} of {table.path} is text with {len(levels)} different values "
                    f"({listing(levels, 3)}), like an id or a note. Choose the features with table_columns=[...]."
                )
            encoding[column] = levels
        return encoding

    def _categories(self, column: str, levels: list[str], patients: Sequence[str]) -> list[str | None]:
        """Each patient's level as the training table spelt it, or their own word if that had none like it."""
        table = self._of(patients)
        cells = table.columns[table.require(column, "The model was trained with it: add it.")]
        spelt = dict(zip(_meanings(levels), levels, strict=True))
        found = [
            folded(cell) if folded(cell) in levels else spelt.get(word, word and folded(cell))
            for cell, word in zip(cells, _meanings(cells), strict=True)
        ]
        return [agreed(table, name, self.rows[name], found, column) for name in patients]  # type: ignore[misc]

    def without_unknown(self, cohort: Cohort, encoding: Encoding) -> Cohort:
        """A category that no training patient had has no place in the model."""
        for column, levels in encoding.items():
            if levels:
                found = zip(cohort.names, self._categories(column, levels, cohort.names), strict=True)
                why = f"{column} is {{}}, and training patients had only {listing(levels, 6)}"
                cohort = cohort.without(
                    {name: why.replace("{}", level, 1) for name, level in found if level and level not in levels}
                )
        return cohort

    def _numbers(self, table: Table, column: str) -> list[float]:
        """A column that was 1 and 0 in training may be yes and no here."""
        if not table.is_numeric(column) and set(words := _meanings(table.columns[column])) <= {"yes", "no", ""}:
            return [float(word == "yes") if word else np.nan for word in words]
        return table.numbers(column)

    def encode(self, encoding: Encoding, patients: Sequence[str]) -> pd.DataFrame:
        table, rows = self._of(patients), [self.rows[name] for name in patients]
        if repeated := sum(len(places) > 1 for places in rows):
            log.warning("%d patients have several rows in %s; their numbers are averaged.", repeated, table.path)
        numeric = [name for name, levels in encoding.items() if levels is None]
        columns = {name: table.require(name, "The model was trained with it: add it.") for name in encoding}
        values = np.array([self._numbers(table, columns[name]) for name in numeric]).reshape(
            len(numeric), len(table.rows)
        )
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a mean of missing values is missing
            means = np.array([np.nanmean(values[:, places], axis=1) for places in rows]).reshape(
                len(rows), len(numeric)
            )
        indicators = {}
        for name, levels in encoding.items():
            if levels is None:
                continue
            found = self._categories(name, levels, patients)
            for level in levels[1:] if len(levels) == 2 else levels:
                indicators[f"{name}={level}"] = [np.nan if value is None else float(value == level) for value in found]
        index = pd.Index(patients)
        return pd.concat([pd.DataFrame(means, index, numeric), pd.DataFrame(indicators, index)], axis=1)
