"""Earlier data and further data as one batch."""

from dataclasses import replace

import numpy as np

from bayes_pp.data import Column, Data
from bayes_pp.data.dataset import snapshot
from bayes_pp.errors import DataError, did_you_mean
from bayes_pp.model.bound import BoundModel


def with_more(fitted: BoundModel, more: Data) -> Data:
    """Rows are appended. A single number that an `observe` line uses becomes a column if it changes."""
    program, old = fitted.program, fitted.data
    new = more.select(program.data_names)
    touched = [name for name in fitted.observed if any(new.find(n) for n in program.data_behind([name]))]
    if not touched:
        raise _absent(next(iter(program.data_behind(list(fitted.observed))), "observations"), more)
    require_no_slip(fitted, more)
    # A number that the prior of a shared unknown uses cannot become a column, or that unknown would become one too.
    shared = [name for name, each in fitted.unknowns.items() if all(dim.kind != "rows" for dim in each.dims)]
    in_priors = program.data_behind(shared)
    tops: dict[str, Column] = {}
    bottoms: dict[str, Column] = {}
    for name in touched:
        variable, outcomes = fitted.observed[name], program.data_behind([name])
        lead = next(n for n in outcomes if new.find(n))
        per_row = variable.law.event_ndim if not variable.dims or variable.dims[0].kind != "rows" else None
        counts = [_rows(data.find(lead), per_row) for data in (old, new)]
        line = [use.name for use in program.observations[name].uses()]
        used = program.data_behind([name, *line], through_unknowns=False)
        for column_name in {*used, *(variable.dims[0].sources & fitted.row_columns if variable.dims else ())}:
            top, bottom = old.find(column_name), new.find(column_name)
            if top is None or (bottom is None and (not top.shape or column_name not in fitted.row_columns)):
                continue
            if bottom is None:
                raise _absent(column_name, more)
            if column_name == lead and per_row:
                top, bottom = (_as_rows(column, per_row) for column in (top, bottom))
            if column_name in fitted.row_columns or not (top.shape or column_name in in_priors or _same(top, bottom)):
                tops[column_name], bottoms[column_name] = _repeated(top, counts[0]), _repeated(bottom, counts[1])
    for name in new.names:
        top, bottom = old.find(name), new.find(name)
        if name not in tops and top and bottom:
            if name in fitted.row_columns:
                tops[name], bottoms[name] = top, bottom
            else:
                require_unchanged(name, old, new)
    return new.merged(old).merged(snapshot(tops.values(), ())).appended(snapshot(bottoms.values(), new.notes), tops)


def require_unchanged(name: str, old: Data, new: Data) -> None:
    before, now = old.find(name), new.find(name)
    if before and now and not _same(before, now):
        raise DataError(
            f"{name} is a setting of the model, and differs in the further data", fix="Leave it out, or fit anew."
        )


def require_no_slip(fitted: BoundModel, new: Data) -> None:
    """A setting that new data leave out keeps its value, so a wrong letter case would pass unseen."""
    names = fitted.program.data_names
    spare = {name.lower(): name for name in new.names if name not in names}
    for name in names:
        if name.lower() in spare and name not in fitted.row_columns and not new.find(name):
            raise DataError(f"the new data have {spare[name.lower()]}, but the model uses {name}", fix="Rename it.")


def _absent(name: str, more: Data) -> DataError:
    return DataError(f"the further data have no {name}", fix=did_you_mean(name, more.names, "names in them"))


def _rows(column: Column | None, event_ndim: int | None) -> int:
    return column.shape[0] if column and len(column.shape) > (event_ndim or 0) else 1


def _as_rows(column: Column, event_ndim: int) -> Column:
    return column if len(column.shape) > event_ndim else replace(column, values=column.values[None], lines=None)


def _repeated(column: Column, count: int) -> Column:
    return column if column.shape else replace(column, values=np.full(count, column.values), lines=None)


def _same(first: Column, second: Column) -> bool:
    if first.shape != second.shape:
        return False
    if first.is_numeric and second.is_numeric:
        return np.array_equal(first.numbers(), second.numbers(), equal_nan=True)
    return all(first.text(i) == second.text(i) for i in range(first.values.size))
