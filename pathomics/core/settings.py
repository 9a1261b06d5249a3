"""What all settings share: their checks, and the scale at which everything is computed."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from pathomics.core.errors import PathomicsError, listing

PAPER_FAMILIES = ("pNUC", "pMENV", "pSCSD")
TASKS = ("binary", "multiclass", "regression", "survival")
ATTENTION = "attention"
SCALES = ("counts", "linear", "log")
NETWORK_MPP = 0.25
PATCH_PX = 256


def check_choice(key: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise PathomicsError(f"{key} cannot be {value!r}. Use one of: {listing(choices, 20)}.")


def check_range(key: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise PathomicsError(f"{key}={value} is out of range. Use a value from {low:g} to {high:g}.")


def part_of[T](whole: Any, kind: type[T]) -> T:
    """The settings of class `kind` that a larger set of settings holds."""
    return kind(**{entry.name: getattr(whole, entry.name) for entry in fields(kind)})  # type: ignore[arg-type]
