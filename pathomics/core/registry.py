"""Finds the feature families, learners or nucleus networks that a package's modules define."""

import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from pathomics.core.settings import check_choice


class Registry[T](Mapping[str, T]):
    """By name, each `kind` at the top level of a module of `package`, or of the `folder` in `$PATHOMICS_PLUGINS`."""

    def __init__(self, package: str, kind: type, folder: str) -> None:
        self._package, self._kind = sys.modules[package], kind
        # A variable, and not a setting, so that worker processes and saved models find the same modules.
        if plugins := os.environ.get("PATHOMICS_PLUGINS"):
            self._package.__path__.append(str(Path(plugins).resolve() / folder))

    @cached_property
    def _found(self) -> dict[str, Any]:
        names = (f"{self._package.__name__}.{one.name}" for one in pkgutil.iter_modules(self._package.__path__))
        found = [one for name in names for one in vars(import_module(name)).values() if isinstance(one, self._kind)]
        return {one.name: one for one in found}  # type: ignore[attr-defined]

    def __getitem__(self, name: str) -> T:
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def chosen(self, setting: str, name: str) -> T:
        check_choice(setting, name, self)
        return self[name]
