"""One neutral layout for every result, and its renderings as text, HTML, LaTeX and Markdown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from bayes_pp.checks.wording import Verdict
from bayes_pp.errors import printable
from bayes_pp.report.markup import Math, html_text, latex_text, markdown_text, width

type Cell = str | Math

# Text keeps the page's own colour, so that a dark theme needs no second style.
_ACCENTS = {"pass": "#2e9e5b", "fail": "#e5484d", "inconclusive": "#d99a00", None: "#888888"}


@dataclass(frozen=True)
class Headline:
    title: str
    detail: str = ""
    verdict: Verdict | None = None

    def text(self) -> str:
        return printable(f"{self.title} {self.detail}".strip())

    def html(self) -> str:
        style = f"border-left:4px solid {_ACCENTS[self.verdict]};padding:2px 8px;margin:4px 0"
        return f'<div style="{style}"><strong>{html_text(self.title)}</strong> {html_text(self.detail)}</div>'

    def markdown(self) -> str:
        return f"**{markdown_text(self.title)}** {markdown_text(self.detail)}".strip()


class Paragraph:
    def __init__(self, *pieces: Cell) -> None:
        self.pieces = pieces

    def text(self) -> str:
        return printable("".join(map(str, self.pieces)))

    def html(self) -> str:
        return f'<p style="margin:4px 0">{html_text(self.text())}</p>'

    def markdown(self) -> str:
        return "".join(map(_markdown, self.pieces))


@dataclass(frozen=True)
class Equation:
    math: Math

    def text(self) -> str:
        return f"    {printable(self.math.text)}"

    def html(self) -> str:
        return f'<p style="margin:4px 2em">{html_text(self.math.text)}</p>'

    def markdown(self) -> str:
        return f"$${self.math.latex}$$"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]

    def text(self) -> str:
        return "\n".join(f"- {printable(item)}" for item in self.items)

    def html(self) -> str:
        return f'<ul style="margin:4px 0">{"".join(f"<li>{html_text(item)}</li>" for item in self.items)}</ul>'

    def markdown(self) -> str:
        return "\n".join(f"- {markdown_text(item)}" for item in self.items)


@dataclass(frozen=True)
class Grid:
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    left: Sequence[int] = (0,)
    """The columns that hold words, and so are aligned left."""
    has_total: bool = False
    """Whether a rule sets off the last row."""

    def filled(self) -> Grid:
        """Without the columns that no row uses."""
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        header, *rows = ([row[i] for i in kept] for row in (self.header, *self.rows))
        return Grid(header, rows, [new for new, old in enumerate(kept) if old in self.left], self.has_total)

    def text(self) -> str:
        cells = [[printable(str(cell)) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

        def padded(column: int, cell: str) -> str:
            room = " " * (widths[column] - width(cell))
            return cell + room if column in self.left else room + cell

        lines = ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells]
        return "\n".join(self._ruled(lines, "  ".join("-" * each for each in widths)))

    def _ruled(self, lines: list[str], rule: str) -> list[str]:
        head, *body = lines
        return [head, rule, *body[:-1], rule, body[-1]] if self.has_total else [head, rule, *body]

    def html(self) -> str:
        def line(row: Sequence[Cell], tag: str, style: str = "") -> str:
            sides = ("left" if column in self.left else "right" for column in range(len(row)))
            cells = (
                f'<{tag} style="text-align:{side};padding:2px 8px;white-space:nowrap{style}">'
                f"{html_text(str(cell))}</{tag}>"
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        total = len(self.rows) - 1 if self.has_total else None
        body = "".join(line(row, "td", ";border-top:1px solid #888" * (i == total)) for i, row in enumerate(self.rows))
        table = f"<thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody>"
        style = "margin:4px 0;border-collapse:collapse;table-layout:auto"
        return f'<div style="overflow-x:auto"><table style="{style}">{table}</table></div>'

    def latex(self) -> str:
        """An array in display style, which LaTeX and notebooks both typeset."""
        sides = "".join("l" if column in self.left else "r" for column in range(len(self.header)))
        lines = [" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows)]
        return "\n".join([f"$\\begin{{array}}{{{sides}}}", *self._ruled(lines, r"\hline"), r"\end{array}$"])

    def markdown(self) -> str:
        head, *body = (f"| {' | '.join(map(_markdown, row))} |" for row in (self.header, *self.rows))
        sides = "".join(" :-- |" if column in self.left else " --: |" for column in range(len(self.header)))
        return "\n".join([head, f"|{sides}", *body])


def _latex(cell: Cell) -> str:
    return f"\\displaystyle {cell.latex}" if isinstance(cell, Math) else latex_text(cell)


def _markdown(cell: Cell) -> str:
    return f"${cell.latex}$" if isinstance(cell, Math) else markdown_text(cell)


type Block = Headline | Paragraph | Equation | Bullets | Grid


class Sheet:
    """Blocks, one under another. None stands for a block that has nothing to say."""

    def __init__(self, *blocks: Block | None) -> None:
        self.blocks = tuple(block for block in blocks if block is not None)

    def text(self) -> str:
        return "\n\n".join(block.text() for block in self.blocks)

    def html(self) -> str:
        return f"<div>{''.join(block.html() for block in self.blocks)}</div>"

    def markdown(self) -> str:
        return "\n\n".join(block.markdown() for block in self.blocks)


def bullets(items: Sequence[str]) -> Bullets | None:
    return Bullets(items) if items else None


def figure(value: Any, digits: int = 4) -> str:
    """A value of no known error: whole numbers in full, others to this many significant digits."""
    if isinstance(value, bool | str) or not isinstance(value, Real):
        return "" if value is None else str(value)
    if isinstance(value, Integral) or 10**digits <= abs(float(value)) + 0.5 < 1e15:
        return f"{float(value):.0f}"
    return f"{float(value) + 0.0:.{digits}g}"


def columns(named: Mapping[str, Sequence[Any]], digits: int = 4) -> Grid:
    """Any small table, from its columns by heading. Columns of text are aligned left."""
    left = [i for i, column in enumerate(named.values()) if all(isinstance(cell, str) for cell in column)]
    rows = [[figure(cell, digits) for cell in row] for row in zip(*named.values(), strict=True)]
    return Grid(list(named), rows, left)


class Shown:
    """A result that shows its sheet: in brief at a prompt and in a notebook, and whole when printed."""

    def _sheet(self, whole: bool) -> Sheet:
        raise NotImplementedError

    def __str__(self) -> str:
        return self._sheet(True).text()

    def __repr__(self) -> str:
        return self._sheet(False).text()

    def _repr_html_(self) -> str:
        return self._sheet(False).html()
