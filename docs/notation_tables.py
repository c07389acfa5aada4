"""Writes the tables of notation.md from the records: `python docs/notation_tables.py`."""

import re
from collections.abc import Iterable
from pathlib import Path

from bayes_pp import limits
from bayes_pp.families import KINDS, Family
from bayes_pp.model.functions import FUNCTIONS

PAGE = Path(__file__).with_name("notation.md")
LIMITS = {
    "Characters in a model": limits.MODEL_CHARACTERS,
    "Statements in a model": limits.MODEL_LINES,
    "Levels of an expression, counted through the derived values in it": limits.NESTING,
    "Elements in one unknown": limits.SIZE,
    "Elements in one intermediate value": limits.CELLS,
    "Points of a kernel, fitted and new together; size of `identity`, `diag` or `bspline`": limits.MATRIX_SIDE,
    "Joint states of discrete unknowns that are summed out together": limits.DISCRETE_STATES,
    "Steps of a series that a forecast may skip": limits.FORECAST_STEPS,
    "Draws, or tuning steps, in one chain": limits.DRAWS,
    "Chains": limits.CHAINS,
    "GiB in a data file": limits.FILE_BYTES // 2**30,
    "GiB in one array of draws, or half of the memory if that is less": limits.RESULT_BYTES // 2**30,
}


def table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))


def family_row(family: Family) -> tuple[str, str]:
    return "<br>".join(f"`{usage}`" for usage in family.usage), family.about


def families() -> str:
    kinds = (f"### {kind}\n\n{table(('Family', 'Notes'), map(family_row, members))}" for kind, members in KINDS.items())
    return "\n\n".join(kinds)


def functions() -> str:
    plain = ", ".join(f"`{function.name}`" for function in FUNCTIONS.values() if not function.about)
    rows = ((f"`{function.usage}`", function.about) for function in FUNCTIONS.values() if function.about)
    return table(("Function", "Notes"), [(plain, "Of each element."), *rows])


def current(page: str) -> str:
    parts = {
        "families": families(),
        "functions": functions(),
        "limits": table(("Limit", "At most"), ((what, f"{most:,}") for what, most in LIMITS.items())),
    }
    return re.sub(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", lambda m: f"{m[1]}{parts[m[2]]}\n{m[3]}", page, flags=re.S)


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
