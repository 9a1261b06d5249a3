"""Errors that a user can put right. Each message names the input, the cause and the fix."""

from collections.abc import Iterable
from typing import Any


class PathomicsError(ValueError):
    """Bad input or settings. The command line shows the message without a traceback."""


class MissingColumnError(PathomicsError):
    """No line of a table is a header with the column that it is keyed by."""


class DamagedFileError(PathomicsError):
    """A slide file that can only be made again."""


class SlideError(PathomicsError):
    """The slide is readable but cannot be analysed. `outcome` may say what was seen of it."""

    outcome: Any = None


class NoTissueError(SlideError):
    """The slide holds no tissue."""


class SetupError(PathomicsError):
    """Would stop every slide alike, so it ends the run."""


class DeviceError(SetupError):
    """A GPU cannot be trusted. Its slides go to the others, if there are any."""


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more
