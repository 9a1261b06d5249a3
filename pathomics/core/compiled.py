"""Compilation of the numerical kernels."""

import contextlib
from collections.abc import Callable
from typing import cast

import numba


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile on first use and cache on disk. Kernels release the GIL, and divide by zero as NumPy does."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # With a read-only install and home there is nowhere to cache; doctor says how to give it a place.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)
