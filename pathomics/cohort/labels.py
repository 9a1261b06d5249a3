"""Labels as clinicians write them."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pathomics.core.errors import PathomicsError, listing
from pathomics.tables.table import Table, folded, is_missing, parse_number

log = logging.getLogger(__name__)
_YES, _NO = {"1", "yes", "y", "true"}, {"0", "no", "n", "false"}
_POSITIVE = _YES | {"responder", "response", "cr", "pr", "complete response", "partial response"}
_NEGATIVE = _NO | {"non responder", "nonresponder", "non response", "no response", "nr"}
_NEGATIVE |= {"sd", "pd", "stable disease", "progressive disease"}
_NOT_ASSESSED = {"ne", "not evaluable", "not evaluated", "not assessed", "not assessable", "non evaluable"}
_NOT_ASSESSED |= {"unevaluable", "inevaluable", "pending", "awaiting", "tbd", "tbc", "too early", "nd", "not done"}
_NOT_ASSESSED |= {"not known", "unk", "not applicable", "not reported", "indeterminate", "lost to follow up", "no data"}
_MOST_WORDS_IN_A_NAME, _MOST_CLASSES = 3, 20
_RECIST = {"complete response": "cr", "partial response": "pr", "stable disease": "sd", "progressive disease": "pd"}


@dataclass(frozen=True)
class Classes:
    """What the labels 0, 1 and so on are called, and the label of each word that the table had. Numbers have none."""

    names: tuple[str, ...] = ("negative", "positive")
    words: dict[str, int] = field(default_factory=dict)
    task: str = "binary"


@dataclass(frozen=True)
class LabelRules:
    """How a column is read. `known` are a saved model's classes, whose words keep their meaning."""

    task: str = "binary"
    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    classes: Sequence[str] = ()
    known: Classes | None = None

    def read(self, table: Table, column: str) -> tuple[Sequence[float | None], Classes]:
        """A label or None for each row."""
        return _READERS.get(self.task, _read_two)(table, column, self)


def is_response(label: str) -> bool:
    return any(word in folded(label) for word in ("resp", "recist")) or folded(label) in ("res", "bor", "orr")


def plain_level(cell: str) -> str:
    """`2.0` and `2` are one level, and so are `male.` and `male`."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", unicodedata.normalize("NFKC", cell)).removesuffix(".")


def _word(cell: str) -> str:
    cell = plain_level(cell)
    number = parse_number(cell, "," if "," in cell else ".")
    return folded(re.sub(r"-(?= ?\w)", " ", cell)) if number is None else f"{number:g}"


def _chosen(words: set[str], positive: Sequence[str], negative: Sequence[str]) -> dict[str, int]:
    """Without `negative` all other words are, unless the column is in words that we know, so that a stray one shows."""
    ones = set(map(_word, positive))
    if negative:
        return dict.fromkeys(map(_word, negative), 0) | dict.fromkeys(ones, 1)
    others = words & (_POSITIVE | _NEGATIVE) if ones <= _POSITIVE - {"1"} else words
    return dict.fromkeys(others, 0) | dict.fromkeys(ones, 1)


def _names(column: str, spellings: Mapping[str, str], meanings: Mapping[str, int]) -> tuple[str, str]:
    zeros, ones = ([word for word in spellings if meanings.get(word) == label] for label in (0, 1))
    usual = set(zeros) <= _NEGATIVE and set(ones) <= _POSITIVE | {"r"}
    if usual and (is_response(column) or not set(spellings) <= _YES | _NO):
        return "non-responder", "responder"

    def name(words: list[str]) -> str:
        text = " or ".join(sorted(spellings[word] for word in words))
        is_code = all(word in _YES | _NO or parse_number(word, ".") is not None for word in words)
        return f"{column} = {text}" if is_code else text

    one = name(ones) if ones else f"{column} positive"
    return name(zeros) if 0 < len(zeros) <= _MOST_WORDS_IN_A_NAME else f"not {one}", one


def _words(cells: Sequence[str], named: Collection[str]) -> list[str]:
    """Empty where missing, unless the user has `named` that very word."""
    words = zip(cells, map(_word, cells), strict=True)
    return ["" if (is_missing(cell) or word in _NOT_ASSESSED) and word not in named else word for cell, word in words]


def _read_two(table: Table, column: str, rules: LabelRules) -> tuple[list[int | None], Classes]:
    positive, negative, known, cells = rules.positive, rules.negative, rules.known, table.columns[column]
    words = _words(cells, set(map(_word, (*positive, *negative))))
    spellings = {word: cell for cell, word in reversed(list(zip(cells, words, strict=True))) if word}
    counts = Counter(spellings[word] for word in words if word)
    if negative and not positive:
        raise PathomicsError("negative= needs positive= too.")
    if absent := [text for text in (*positive, *negative) if _word(text) not in spellings]:
        raise PathomicsError(
            f"{listing(absent)} is not in column {column}, which has {listing(counts)}. Correct positive= or negative=."
        )
    if positive:
        meanings = _chosen(set(spellings), positive, negative)
        log.info(
            "Counted as negative: %s",
            listing(
                (f"{spellings[word]} ({counts[spellings[word]]})" for word in spellings if meanings.get(word) == 0), 20
            ),
        )
    else:
        # "R" alone could be resistant, and "NR" not reported; together they are the usual pair.
        paired = {"r", "nr"} <= spellings.keys()
        meanings = dict.fromkeys(_NEGATIVE - ({"nr"} if not paired else set()), 0) | dict.fromkeys(
            _POSITIVE | ({"r"} if paired else set()), 1
        )
        # The usual meanings stand only if the model's own words had them.
        agreeing = not known or known.words.items() <= (meanings | {"r": 1, "nr": 0}).items()
        meanings = (meanings if agreeing else {}) | (known.words if known else {})
    for index, word in enumerate(words):
        if word and word not in meanings and not negative:
            raise table.error(
                index,
                column,
                f"is not a known label (the column has {listing(counts)}). Use 0/1, yes/no, responder/non-responder "
                "or RECIST; or name the two classes' values with positive=[...] and negative=[...]. To train on more "
                "classes use task=multiclass, and on numbers task=regression.",
            )
    classes = Classes(
        _names(column, spellings, meanings), {word: meanings[word] for word in sorted(spellings) if word in meanings}
    )
    return [meanings.get(word) if word else None for word in words], classes


def _class_order(word: str) -> tuple[float, str]:
    """RECIST from the best to the worst, numbers by their value, and then the alphabet."""
    number = list(_RECIST.values()).index(word) if word in _RECIST.values() else parse_number(word, ".")
    return math.inf if number is None else number, word


def _read_several(table: Table, column: str, rules: LabelRules) -> tuple[list[int | None], Classes]:
    cells, known = table.columns[column], rules.known
    named = [_RECIST.get(word, word) for word in map(_word, rules.classes)]
    words = [_RECIST.get(word, word) for word in _words(cells, known.words if known else named)]
    spellings = {word: plain_level(cell) for word, cell in sorted(zip(words, cells, strict=True), reverse=True) if word}
    if absent := [text for text, word in zip(rules.classes, named, strict=True) if word not in spellings]:
        raise PathomicsError(
            f"{listing(absent)} is not in column {column}, which has {listing(spellings.values())}. Correct classes=."
        )
    chosen = list(dict.fromkeys(named)) or sorted(spellings, key=_class_order)
    if not known and not 3 <= len(chosen) <= _MOST_CLASSES:
        raise PathomicsError(
            f"task=multiclass takes 3 to {_MOST_CLASSES} classes, but column {column} gives {len(chosen)} "
            f"({listing(map(spellings.get, chosen), 5)}). Use task=binary for two and task=regression for numbers, or "
            "choose with classes=[...]."
        )
    labels = {word: label for label, word in enumerate(chosen)}
    classes = known or Classes(tuple(spellings[word] for word in chosen), labels, rules.task)
    if others := Counter(spellings[word] for word in words if word and word not in classes.words):
        counts = listing(f"{name} ({count})" for name, count in others.items())
        log.warning("These are none of the classes, and count as having no %s: %s.", column, counts)
    return [classes.words.get(word) for word in words], classes


def _read_numbers(table: Table, column: str, rules: LabelRules) -> tuple[list[float | None], Classes]:
    cells = table.columns[column]
    assessed = [cell if word else "" for cell, word in zip(cells, _words(cells, ()), strict=True)]
    numbers = table.with_column(column, assessed).numbers(column)
    return [None if math.isnan(number) else number for number in numbers], Classes((), {}, rules.task)


_READERS: dict[str, Any] = {"multiclass": _read_several, "regression": _read_numbers}
