"""A table for teaching: text, HTML, LaTeX or a DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_pp.report.markup import Math, from_log, width
from bayes_pp.report.sheet import Cell, Grid, Paragraph, Sheet, Shown

if TYPE_CHECKING:
    import pandas as pd

UPDATE = ("prior", "likelihood", "Bayes numerator", "posterior")
NO_SUM = "no sum"
_WIDEST = 110


@dataclass(frozen=True)
class Probability:
    """Held as a logarithm, since the likelihood of many rows is too small for a float."""

    log: float


type Entry = Cell | Probability


@dataclass(frozen=True, repr=False)
class Table(Shown):
    header: Sequence[Cell]
    rows: Sequence[Sequence[Entry]]
    """Each starts with its hypothesis."""
    has_total: bool
    digits: int
    notes: Sequence[str] = ()

    @property
    def _grid(self) -> Grid:
        rows = [[from_log(e.log, self.digits) if isinstance(e, Probability) else e for e in row] for row in self.rows]
        return Grid(self.header, rows, has_total=self.has_total)

    def _sheet(self, whole: bool) -> Sheet:
        grid = self._grid
        # One row of long formulas would wrap in a terminal, so it is turned on its side.
        if len(self.rows) - self.has_total == 1 and max(map(width, grid.text().split("\n"))) > _WIDEST:
            header, *rows = zip(grid.header, *grid.rows, strict=True)
            grid = Grid(header, rows, left=range(len(header)))
        return Sheet(grid, *map(Paragraph, self.notes))

    def to_html(self) -> str:
        return Sheet(self._grid, *map(Paragraph, self.notes)).html()

    def to_latex(self) -> str:
        """An array between dollars. It needs only amsmath."""
        return self._grid.latex()

    _repr_html_ = to_html
    _repr_latex_ = to_latex

    def to_frame(self, log: bool = False) -> pd.DataFrame:
        """Unrounded, by hypothesis; with `log`, as logarithms. A formula keeps its SymPy `.expression`."""
        import pandas as pd

        def value(entry: Entry) -> Any:
            if isinstance(entry, Probability):
                return entry.log if log else float(np.exp(entry.log))
            return entry if isinstance(entry, Math) else np.nan

        index = pd.Index([str(row[0]) for row in self.rows], name=str(self.header[0]))
        return pd.DataFrame([[*map(value, row[1:])] for row in self.rows], index, [*map(str, self.header[1:])])
