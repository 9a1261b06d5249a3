"""Response labels as clinicians write them."""

import logging
from collections import Counter
from collections.abc import Sequence

from pathomics.core.errors import PathomicsError, listing
from pathomics.core.tables import Table, folded, is_missing, parse_number

log = logging.getLogger(__name__)
_POSITIVE = {"1", "yes", "y", "true", "responder", "response", "cr", "pr", "complete response", "partial response"}
_NEGATIVE = {"0", "no", "n", "false", "non responder", "nonresponder", "non response", "no response", "nr"}
_NEGATIVE |= {"sd", "pd", "stable disease", "progressive disease"}
_NOT_ASSESSED = {"ne", "not evaluable", "not evaluated", "not assessed"}


def _word(cell: str) -> str:
    number = parse_number(cell, "," if "," in cell else ".")
    return folded(cell.replace("-", " ")) if number is None else f"{number:g}"


def read_labels(table: Table, column: str, positive: Sequence[str] = ()) -> list[int | None]:
    """1, 0 or None for each row. With `positive`, those values are 1 and every other is 0."""
    cells = table.columns[column]
    words = [None if is_missing(cell) or _word(cell) in _NOT_ASSESSED else _word(cell) for cell in cells]
    counts = Counter(cell for cell, word in zip(cells, words, strict=True) if word is not None)
    if positive:
        chosen = set(map(_word, positive))
        if not chosen.intersection(words):
            raise PathomicsError(f"positive={list(positive)} is not in column {column}, which has {listing(counts)}.")
        rest = (f"{cell} ({count})" for cell, count in counts.items() if _word(cell) not in chosen)
        log.info("Counted as negative: %s", listing(rest, 20))
        return [None if word is None else int(word in chosen) for word in words]
    # "R" alone could be resistant, and "NR" not reported; together they are the usual pair.
    paired = {"r", "nr"} <= set(words)
    known = _POSITIVE | _NEGATIVE | {"r"} if paired else (_POSITIVE | _NEGATIVE) - {"nr"}
    for index, word in enumerate(words):
        if word is not None and word not in known:
            raise table.error(
                index,
                column,
                f"is not a known label (the column has {listing(counts)}). Use 0/1, yes/no, responder/non-responder "
                "or RECIST, or name the responding values with positive=[...].",
            )
    return [None if word is None else int(word not in _NEGATIVE) for word in words]
