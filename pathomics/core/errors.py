"""Errors that a user can put right. Each message names the input, the cause and the fix."""

from collections.abc import Iterable


class PathomicsError(ValueError):
    """Bad input or settings. The command line shows the message without a traceback."""


class MissingColumnError(PathomicsError):
    """No line of a table is a header with the column that it is keyed by."""


class NoTissueError(PathomicsError):
    """The slide is readable but holds nothing to analyse."""


class SetupError(PathomicsError):
    """Would stop every slide alike, so it ends the run."""


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more
