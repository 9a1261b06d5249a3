"""Libraries that are installed only on request."""

from importlib import import_module
from types import ModuleType

from pathomics.core.errors import SetupError


def optional(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"This needs {error.name}, which is not installed. In a clone of pathomics, run: pip install '.[{extra}]'"
        ) from error
