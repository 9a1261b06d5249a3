"""A value a patient from the tables' other columns: covariates, markers and survival."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.labels import plain_level
from pathomics.cohort.patients import agreed, one_spelling
from pathomics.core.errors import PathomicsError, listing
from pathomics.tables.table import Table, folded, is_missing, parse_number
from pathomics.targets.survival import Survival

_EVENT = {"1", "yes", "y", "true", "dead", "deceased", "died", "death", "event", "progressed", "progression"}
_CENSORED = {"0", "no", "n", "false", "alive", "living", "censored", "no event"}
_MOST_LEVELS = 40
_YEAR_IN = {"days": 365.25, "weeks": 365.25 / 7, "months": 12.0, "years": 1.0}


@dataclass(frozen=True)
class Endpoint:
    """`values` has the columns `time` and `event`, both NaN where either is unknown."""

    name: str
    time_column: str
    values: pd.DataFrame

    @property
    def times(self) -> NDArray[np.float64]:
        return self.values["time"].to_numpy()

    @property
    def events(self) -> NDArray[np.float64]:
        return self.values["event"].to_numpy()

    @property
    def unit(self) -> str | None:
        """If the time column's name gives it."""
        units = [unit for unit in _YEAR_IN if re.search(rf"(?<![a-z]){unit}?(?![a-z])", self.time_column.casefold())]
        return units[0] if len(units) == 1 else None

    def as_target(self, horizon: float | None) -> Survival:
        if not (horizon := horizon or _YEAR_IN.get(self.unit or "")):
            raise PathomicsError(
                f"The name of {self.time_column} does not give its unit. Say what one year is in it, such as "
                "horizon=365 or horizon=12."
            )
        return Survival(self.values.to_numpy(), self.name, horizon=horizon, unit=self.unit or self.time_column)


@dataclass
class ClinicalTables:
    """Each table comes with its patients' rows. A column is taken from the first table that has it."""

    patients: list[str]
    tables: list[tuple[Table, Mapping[str, list[int]]]] = field(default_factory=list)

    def _locate(self, name: str, setting: str) -> tuple[Table, str, list[list[int]]]:
        table, rows_of = next((pair for pair in self.tables if pair[0].find(name)), self.tables[0])
        column = table.require(name, f"Correct {setting}=.")
        rows = [rows_of.get(patient, []) for patient in self.patients]
        wanted = {row for places in rows for row in places}
        return (
            table.with_column(
                column, [cell if row in wanted else "" for row, cell in enumerate(table.columns[column])]
            ),
            column,
            rows,
        )

    def _agreed(self, table: Table, column: str, rows: list[list[int]], values: Sequence) -> list:
        return [
            agreed(table, patient, places, values, column) for patient, places in zip(self.patients, rows, strict=True)
        ]

    def numbers(self, name: str, setting: str) -> pd.Series:
        table, column, rows = self._locate(name, setting)
        return pd.Series(self._agreed(table, column, rows, table.numbers(column)), self.patients, float, name)

    def covariate(self, name: str, categorical: bool, setting: str = "covariates") -> pd.Series:
        """Text is always a category. Levels are sorted, numbers by their value, and the first is the reference."""
        table, column, rows = self._locate(name, setting)
        if all(map(is_missing, table.columns[column])):
            raise PathomicsError(
                f"Column {column} of {table.path} is empty for these patients. Take it out of {setting}=."
            )
        if not categorical and table.is_numeric(column):
            try:
                return self.numbers(name, setting)
            except PathomicsError as error:
                raise PathomicsError(f"{error} If these are categories, add categorical=[{name}].") from None
        cells = one_spelling(["" if is_missing(cell) else plain_level(cell) for cell in table.columns[column]])
        values = self._agreed(table, column, rows, cells)
        levels = sorted(set(values) - {None}, key=_level_order)
        if len(levels) > _MOST_LEVELS:
            raise PathomicsError(
                f"Column {column} of {table.path} has {len(levels)} different values ({listing(levels, 3)}), over the "
                f"limit of {_MOST_LEVELS} categories. Merge them, or take it out of {setting}=."
            )
        return pd.Series(pd.Categorical(values, levels), self.patients, name=name)

    def endpoint(self, name: str, time: str, event: str) -> Endpoint:
        table, column, rows = self._locate(time, "endpoints")
        times = table.numbers(column)
        if negative := [row for row, value in enumerate(times) if value < 0]:
            raise table.error(negative[0], column, "is a negative time. Correct it, or leave it empty.")
        values = {"time": self._agreed(table, column, rows, times)}
        table, event_column, rows = self._locate(event, "endpoints")
        values["event"] = self._agreed(table, event_column, rows, _events(table, event_column))
        frame = pd.DataFrame(values, self.patients, dtype=float)
        frame[frame.isna().any(axis=1)] = np.nan
        return Endpoint(name, column, frame)


def _level_order(level: str) -> tuple[float, str]:
    number = parse_number(level, ".")
    return math.inf if number is None else number, level.casefold()


def _events(table: Table, column: str) -> list[int | None]:
    events: list[int | None] = []
    for row, cell in enumerate(table.columns[column]):
        word = folded(plain_level(cell.partition(":")[0]))  # cBioPortal writes 1:DECEASED
        if not is_missing(cell) and word not in _EVENT | _CENSORED:
            advice = "A column coded 1/2 can be read either way. " if word == "2" else ""
            raise table.error(row, column, f"is not an event status. {advice}Use 1 for an event and 0 for censored.")
        events.append(None if is_missing(cell) else int(word in _EVENT))
    return events
