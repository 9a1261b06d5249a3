"""Settings from Python's keywords, with the same groups and presets as the command line's."""

import difflib
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import yaml

from pathomics.core.errors import PathomicsError
from pathomics.core.settings import check_choice
from pathomics.tables.sheets import NamedFrame

#: By group, the setting that names the option.
NAME_KEYS = {"learner": "name", "nuclei": "model", "tissue": "method", "encoder": "name"}
_TABLES = ("cohort", "table", "expression", "predictions", "feature_values", "fold_table")


def preset_names(group: str) -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (files("pathomics.conf") / group).iterdir())


def option(group: str, name: str) -> dict[str, Any]:
    """Its preset. One without a file, as a plugin is, only has its name."""
    if name in preset_names(group):
        return yaml.safe_load((files("pathomics.conf") / group / f"{name}.yaml").read_text("utf-8"))
    return {NAME_KEYS[group]: name} | ({"members": [name]} if group == "learner" else {})


def plain_type(hint: Any) -> Any:
    """Less its `| None`."""
    return get_args(hint)[0] if type(None) in get_args(hint) else hint


def _merged(base: dict[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in base.keys() & over.keys() if isinstance(base[key], dict) and isinstance(over[key], dict)}
    return base | dict(over) | {key: _merged(base[key], over[key]) for key in both}


def _converted(name: str, value: Any, hint: Any, frames: dict[int, NamedFrame]) -> Any:
    kind = plain_type(hint)
    if (value is None and kind is not hint) or kind is Any:
        return value
    if is_dataclass(kind) and isinstance(value, Mapping):
        return _built(kind, value, f"{name}.", frames)
    if name in _TABLES and hasattr(value, "iloc"):
        return frames.setdefault(id(value), NamedFrame(f"the {name} DataFrame", value))
    if get_origin(kind) is list:
        items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
        return [get_args(kind)[0](item) for item in items]
    if get_origin(kind) is dict and isinstance(value, Mapping):
        return {key: _converted(f"{name}.{key}", one, get_args(kind)[1], frames) for key, one in value.items()}
    if kind in (Path, str) and isinstance(value, str | os.PathLike):
        return Path(value).expanduser() if kind is Path else os.fspath(value)
    if name == "slide" and isinstance(value, Iterable):
        return [Path(path) for path in value]
    if kind in (int, float) and isinstance(value, numbers.Real) and kind(value) == value:
        return kind(value)
    if not isinstance(value, get_origin(kind) or kind):
        raise PathomicsError(f"{name} cannot be {value!r}. Give a {kind.__name__}.")
    return value


def _built(kind: Any, values: Mapping[str, Any], prefix: str, frames: dict[int, NamedFrame]) -> Any:
    hints = get_type_hints(kind)
    for name in values.keys() - hints.keys():
        guess = "".join(f" Did you mean {prefix}{one}=?" for one in difflib.get_close_matches(name, hints, 1))
        raise PathomicsError(f"{prefix}{name}= is not a setting.{guess}")
    return kind(**{name: _converted(prefix + name, value, hints[name], frames) for name, value in values.items()})


def settings_from[T](kind: type[T], keywords: Mapping[str, Any]) -> T:
    """A group is given by an option's name, or as a dict or in dotted keywords, which may hold that name."""
    values: dict[str, Any] = {}
    hints = get_type_hints(kind)
    for key, value in keywords.items():
        group, _, inner = key.partition(".")
        if group in NAME_KEYS and is_dataclass(hints.get(group)) and isinstance(value, str) and not inner:
            value = {"option": value}
        values = _merged(values, {group: {inner: value} if inner else value})
    if "learner" in hints and (name := values.pop("experiment", None)):
        check_choice("experiment", name, preset_names("experiment"))
        experiment = option("experiment", name)
        for entry in experiment.pop("defaults", []):
            experiment.setdefault("learner", {})["option"] = entry["override /learner"]
        values = _merged(experiment, values)
    for group, key in NAME_KEYS.items():
        if isinstance(given := values.get(group), dict):
            given = dict(given)
            name = given.pop("option", None) or (given.pop(key) if given.get(key) in preset_names(group) else None)
            values[group] = _merged(option(group, name) if name else {}, given)
    return _built(kind, values, "", {})
