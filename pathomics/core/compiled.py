"""Compilation of the numerical kernels."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Kernels release the GIL, and divide by zero as NumPy does."""
    return cast(F, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
