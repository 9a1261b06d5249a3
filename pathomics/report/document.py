"""A report that is put together part by part, then written as one page with its tables and figures beside it."""

import base64
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pathomics import __version__
from pathomics.core.files import file_name_for
from pathomics.core.tables import write_frame
from pathomics.core.threads import in_processes
from pathomics.report.figures import save_figure
from pathomics.report.pages import write_page

PAGE = "report.html"


@dataclass
class Block:
    """A paragraph, subheading, table or figure. `text` is the caption of the last two."""

    kind: str
    text: str
    number: int = 0
    file: str = ""
    cells: pd.DataFrame | None = None
    folded: bool = False
    image: str = ""


@dataclass
class Report:
    """`result`, `key_figures` and `cautions` make the first screen."""

    title: str
    result: list[str] = field(default_factory=list)
    key_figures: pd.DataFrame | None = None
    cautions: list[str] = field(default_factory=list)
    grave: list[str] = field(default_factory=list)
    sections: dict[str, list[Block]] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    _drawings: list[tuple[Block, Callable[[], Figure]]] = field(default_factory=list)
    _section: str = ""

    def section(self, title: str) -> None:
        self._section = title

    def _add(self, block: Block) -> Block:
        self.sections.setdefault(self._section, []).append(block)
        return block

    def heading(self, text: str) -> None:
        self._add(Block("heading", text))

    def text(self, text: str) -> None:
        self._add(Block("text", text))

    def caution(self, text: str, *, grave: bool = False) -> None:
        """Grave ones come first, and are logged too."""
        self.cautions.insert(0 if grave else len(self.cautions), text)
        if grave:
            self.grave.append(text)

    def data(self, name: str, frame: pd.DataFrame) -> None:
        """Add rows to `name`.csv."""
        if name in self.tables and len(self.tables[name]):
            frame = pd.concat([self.tables[name], frame][: 1 + bool(len(frame))], ignore_index=True)
        self.tables[name] = frame

    def rows(self, name: str, **values: str) -> pd.DataFrame:
        """Those of a table that have these values."""
        frame = self.tables[name]
        return frame[(frame[list(values)] == pd.Series(values)).all(axis=1)]

    def table(self, cells: pd.DataFrame, caption: str, source: str, *, folded: bool = False) -> None:
        """Show cells of text. `source` names the CSV file that has their numbers."""
        self._add(
            Block(
                "table",
                caption,
                file=f"{source}.csv",
                cells=cells.astype(object).where(cells.notna().to_numpy(), ""),
                folded=folded,
            )
        )

    def figure(self, name: str, draw: Callable[[], Figure], caption: str) -> None:
        self._drawings.append((self._add(Block("figure", caption, file=file_name_for(name))), draw))

    def write(self, out: Path, workers: int, page: str = PAGE) -> None:
        numbers = Counter[str]()
        for block in chain(*self.sections.values()):
            numbers[block.kind] += 1
            block.number = numbers[block.kind]
        calls = [(out / "figures", block.file, draw) for block, draw in self._drawings]
        for (block, _), svg in zip(self._drawings, in_processes(save_figure, calls, workers), strict=True):
            block.image = base64.b64encode(svg).decode()
        for name, frame in self.tables.items():
            write_frame(out / f"{name}.csv", frame)
        write_page(out / page, PAGE, report=self, runs=_runs, version=__version__)


def _runs(names: Iterable[str]) -> list[tuple[str, int]]:
    return [(name, len(list(run))) for name, run in groupby(names)]
