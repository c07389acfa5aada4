"""A fitted model bound to new rows: what has to be drawn, and from which laws, given the fitted unknowns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data import Column, Data
from bayes_pp.data.dataset import snapshot
from bayes_pp.errors import DataError, ModelError, Span, UnknownNameError, did_you_mean
from bayes_pp.graph import Node
from bayes_pp.model import conditioning, groups, times
from bayes_pp.model.binding import Binder
from bayes_pp.model.blame import require_finite
from bayes_pp.model.bound import BoundModel, Variable
from bayes_pp.model.expressions import Context, Group
from bayes_pp.model.labels import as_numbers, joined, positions, recode
from bayes_pp.model.laws import Placed
from bayes_pp.model.observing import open_ends
from bayes_pp.model.program import Call, Chain, Expression, Index, Name, Statement
from bayes_pp.model.states import states_of
from bayes_pp.model.updating import require_no_slip, require_unchanged
from bayes_pp.model.values import Dim, Dims, Value


@dataclass(frozen=True)
class Prediction:
    fresh: tuple[Variable, ...]
    """To draw, in order: unseen groups, unknowns that run along the rows, and observations. Names start with "~"."""
    targets: Mapping[str, Value]
    """What was asked for, in terms of those and of the fitted unknowns."""


def predict(
    fitted: BoundModel, new: Data | None, names: Sequence[str] | None = None, *, rows: int | None = None
) -> Prediction:
    """With no `new` data and no `rows`, the fitted rows again. `names` are by default the observed ones."""
    program = fitted.program
    for name in names or ():
        if name not in program.observations and name not in program.random:
            choices = [*program.observations, *sorted(program.random)]
            raise UnknownNameError(
                f"the model has nothing called {name} to predict", fix=did_you_mean(name, choices, "names")
            )
    if new is None and rows is None:
        return _again(fitted, names or list(fitted.observed))
    require_no_slip(fitted, new or Data())
    binder = _Predictor(fitted, new or Data(), rows)
    binder.measurements = conditioning.measurements(fitted, binder.data, names or ())
    try:
        targets = {name: binder.target(name) for name in names or binder.within_reach()}
    except RecursionError:
        raise ModelError("too many unknowns are drawn one from another for new rows to be predicted") from None
    return Prediction(tuple(binder.fresh.values()), targets)


def one_more(fitted: BoundModel, name: str, new: Data | None, derived: bool = False) -> Prediction:
    """One further observation, which is the last of `fresh`, or if allowed a `derived` number in one new row.

    A column that never varies need not be in `new`.
    """
    if not derived or name not in fitted.program.random or name in fitted.unknowns:
        fitted.observation(name)
    steady = []
    for column in filter(None, map(fitted.data.find, fitted.row_columns - set(fitted.observed))):
        cells = np.atleast_1d(column.values)
        if (cells == cells[0]).all():
            steady.append(replace(column, values=cells[:1] if cells.ndim > 1 else np.array(cells[0]), lines=None))
    prediction = predict(fitted, snapshot(steady, ()).merged(new or Data()), [name])
    value = prediction.targets[name]
    if (count := value.dims[0].size if name in fitted.observed else value.node.size) != 1:
        raise DataError(f"new_data must give one row, but gives {count}")
    return prediction


def _again(fitted: BoundModel, names: Sequence[str]) -> Prediction:
    fresh = {name: replace(fitted.observed[name], name=f"~{name}") for name in names if name in fitted.observed}
    definitions = fitted.program.definitions
    targets = {name: fresh[name].value if name in fresh else fitted.scope.defined(definitions[name]) for name in names}
    return Prediction(tuple(fresh.values()), targets)


class _Predictor(Binder):
    is_strict = False

    def __init__(self, fitted: BoundModel, new: Data, rows: int | None, outer: _Predictor | None = None) -> None:
        super().__init__(fitted.program, new.select(fitted.program.data_names), new.names)
        self.fitted, self.new, self.outer = fitted, new, outer
        self.unknowns = outer.unknowns if outer else dict(fitted.unknowns)
        self.fresh: dict[str, Variable] = outer.fresh if outer else {}
        self._asked_rows = rows
        self._rows = self._count(fitted.row_columns)
        self._drawing: set[str] = set()
        self.measurements: Mapping[str, str] = {}

    def _count(self, columns: frozenset[str]) -> int:
        """How many new rows there are, judged by these columns if any is given."""
        own = [column for name in sorted(columns) if (column := self.data.find(name))]
        if not own and not self._asked_rows:
            needed = frozenset().union(*map(self._columns_of, self.fitted.observed))
            spare = (n for n in self.new.names if n not in self.data.names or n in self.fitted.row_columns - needed)
            own = list(filter(None, map(self.new.find, islice(spare, 1))))
        lengths = [column.shape[0] for column in own if column.shape]
        if self._asked_rows and lengths and lengths[0] != self._asked_rows:
            raise DataError(f"rows={self._asked_rows}, but the new data have {lengths[0]}")
        return lengths[0] if lengths else self._asked_rows or 1

    def _columns_of(self, name: str) -> frozenset[str]:
        dims = self.fitted.observed[name].dims
        return frozenset(self.program.data_behind([name])) | (dims[0].sources if dims else frozenset())

    def within_reach(self) -> list[str]:
        """The observed names, less any whose columns are all absent while another's are there."""
        outcomes = set(self.program.data_behind(list(self.fitted.observed)))
        needs = {
            name: self._columns_of(name) - outcomes for name in self.fitted.observed if name not in self.measurements
        }
        given = [name for name, columns in needs.items() if any(self.data.find(column) for column in columns)]
        return [name for name, columns in needs.items() if name in given or not columns or not given]

    def target(self, name: str) -> Value:
        if name in self.fitted.observed:
            return self._draw_observed(name)
        statement = self.program.definitions[name]
        value = self.defined(statement)
        require_finite([value.node], name, statement.span)
        return value

    def kept(self, call: Call | Index, compute: Callable[[], Any]) -> Any:
        summaries = self.fitted.scope.summaries
        return summaries[call] if call in summaries else compute()

    def _value(self, expression: Expression, context: Context, labelled: bool) -> Value:
        of_own = context.own and any(name.name in context.own for name in expression.names())
        if not of_own and (summary := self._summary(expression, labelled)):
            return summary
        value = super()._value(expression, context, labelled)
        if isinstance(expression, Call) and expression.function in ("cumsum", "softmax") and not of_own:
            return self._scanned(expression, value)
        return value

    def _scanned(self, call: Call, value: Value) -> Value:
        """Each element of these depends on others, so new ones must leave the fitted ones as they were."""
        dim, is_sum = value.dims[0 if call.function == "cumsum" else -1], call.function == "cumsum"
        if is_sum and not self.outer and self._along_rows((dim,)):
            so_far = self.fitted.scope.value(call).node
            return Value(value.node + g.part(so_far, so_far.shape[0] - 1, so_far.shape[0], 0), value.dims)
        unseen = self.groups[dim.name].dim.labels if dim.kind == "group" and dim.name in self.groups else None
        if unseen and not (is_sum and dim.labels == groups.natural(set(dim.labels or ())) != unseen):
            message = f"{call.function} is taken over the fitted labels, so it has no value for {unseen[0]}"
            raise DataError(message, call.span)
        return value

    def _summary(self, expression: Expression, labelled: bool) -> Value | None:
        """The fitted value of `t[0]` or `x @ x`, which sum up the rows as `mean(x)` does."""
        if isinstance(expression, Index):
            inputs = expression.operands[:1]
        elif isinstance(expression, Chain) and "@" in expression.operators:
            inputs = expression.operands
        else:
            return None
        # What can be read only for each label is no summary.
        with suppress(ModelError):
            if any(self._along_rows(self.fitted.scope.dims_of(part)) for part in inputs):
                value = self.fitted.scope.value(expression, labelled=labelled)
                return None if any(dim.kind in ("rows", "group") for dim in value.dims) else value
        return None

    def find(self, name: Name) -> Column | None:
        if column := self.data.find(name.name):
            return column
        old = self.fitted.data.find(name.name)
        if old and old.shape and name.name in self.fitted.row_columns:
            raise DataError(
                f"the new data have no {name.name}", name.span, did_you_mean(name.name, self.offered, "names in them")
            )
        return old

    def _is_drawn(self, name: str) -> bool:
        """Whether this is an outcome that the new data do not give."""
        drawable = name in self.fitted.observed and (f"~{name}" in self.fresh or name not in self._drawing)
        return drawable and not self._has([name])

    def column(self, name: Name, labelled: bool) -> Value:
        if self._is_drawn(name.name):
            return self._draw_observed(name.name)
        value = super().column(name, labelled)
        before = self.fitted.data.find(name.name)
        if before and before.shape and name.name in self.fitted.row_columns:
            value = self._like(value, self.fitted.scope.column(name, labelled).dims, name)
        return value

    def _like(self, value: Value, before: Dims, name: Name) -> Value:
        """A new column in the form of the fitted one."""
        if not value.dims and len(before) == 1:
            rows = replace(before[0], size=self._rows)
            return Value(g.broadcast(value.node, (rows.size,)), (rows,), value.labels)
        if len(value.dims) != len(before) or [dim.size for dim in value.dims[1:]] != [dim.size for dim in before[1:]]:
            shape = " by ".join(["rows", *(str(dim.size) for dim in before[1:])])
            raise DataError(f"{name.name} was fitted as {shape}, but now has shape {value.node.shape}", name.span)
        if len(before) == 2 and before[1].labels and value.dims[1].labels:
            wanted = Value(g.number(np.arange(before[1].size)), before[1:], before[1].labels)
            order = recode(wanted, value.dims[1].labels, f"the new {name.name}'s columns", name.span)
            return Value(g.take(value.node, order, 1), (value.dims[0], before[1]), value.labels)
        return value

    def dims_of(self, expression: Expression) -> Dims:
        dims = self.fitted.scope.dims_of(expression)
        if not self._along_rows(dims):
            return super().dims_of(expression)
        present = all(self.data.find(name) for name in dims[0].sources)
        return super().dims_of(expression) if present else (replace(dims[0], size=self._count(self._beside(dims[0]))),)

    def _beside(self, dim: Dim) -> frozenset[str]:
        tables = [self._columns_of(name) for name in self.fitted.observed]
        return dim.sources.union(*(columns for columns in tables if columns & dim.sources))

    def _along_rows(self, dims: Dims) -> bool:
        return any(dim.kind == "rows" and dim.sources & self.fitted.row_columns for dim in dims)

    def _add(self, variable: Variable) -> Variable:
        name = variable.name if variable.name.startswith("~") else f"~{variable.name}"
        self.unknowns[name] = self.fresh[name] = replace(variable, name=name)
        return self.fresh[name]

    def _draw_observed(self, name: str) -> Value:
        if f"~{name}" in self.fresh:
            return self.fresh[f"~{name}"].value
        old, statement = self.fitted.observed[name], self.program.observations[name]
        self._drawing.add(name)
        if old.is_series or self._is_process(old):
            assert old.observed is not None
            rows = replace(old.dims[-1], size=self._count(self._columns_of(name)))
            return self._add(self._continued(statement, old, old.observed, rows)).value
        placed = self.place(statement, ())
        inner = old.dims[1:] if old.dims and old.dims[0].kind == "rows" else old.dims
        if not (placed.dims and placed.dims[0].kind == "rows"):
            placed = self.place(statement, (Dim("rows", self._count(self._columns_of(name))), *inner), from_data=True)
        elif len(placed.dims) <= len(inner):
            placed = self.place(statement, (placed.dims[0], *inner), from_data=True)
        law = placed.law
        require_finite([node for node, _ in law.nodes()], f"the line for {name}", statement.span, open_ends(law))
        states = states_of(law, self.unknowns)
        return self._add(Variable(name, placed.dims, law, statement.span, old.labels, states=states)).value

    def define(self, statement: Statement, labelled: bool) -> Value:
        name = statement.name
        if statement.kind == "impute":
            return self._impute_new(statement)
        if statement.kind == "derived" and not statement.groups:
            return self._draw_observed(name) if self._is_drawn(name) else self.derive(statement, None, labelled)
        before = self.fitted.scope.defined(statement, labelled)
        if statement.kind == "unknown" and self._along_rows(before.dims):
            return self._afresh(statement, self.fitted.unknowns[name])
        if not before.dims or before.dims[0].kind != "group":
            return before
        everyone, unseen = self._labels(before.dims[0])
        if statement.kind == "derived":
            before = self._reread(statement, before, labelled)
        if not unseen.dim.size:
            return before
        if statement.kind == "derived":
            more = self.derive(statement, unseen, labelled).node
        elif len(self.fitted.unknowns[name].batch_shape) and not (
            self.fitted.unknowns[name].ordered and len(before.dims) == 1
        ):
            more = (self.fresh.get(f"~{name}") or self._add(self.unknown(statement, unseen))).node
        else:
            more = self._add(self._continued(statement, self.fitted.unknowns[name], before.node, unseen.dim)).node
        if more.shape[1:] != before.node.shape[1:]:
            raise DataError(
                f"{name} has no value for {(unseen.dim.labels or ())[0]}, which was not fitted", statement.span
            )
        return Value(g.concatenate([before.node, more]), (everyone, *before.dims[1:]), before.labels)

    def _reread(self, statement: Statement, before: Value, labelled: bool) -> Value:
        """A value for each fitted label, with the new data's columns for the labels that they have."""
        dim, uses = before.dims[0], [use.name for use in statement.right.names()]
        behind = self.program.data_behind(uses, through_unknowns=False)
        codes = self._codes(dim)
        if codes is None or before.labels or not any(map(self.data.find, behind)):
            return before
        if not all(self.data.find(name) for name in behind if name in self.fitted.row_columns):
            return before
        present = np.unique(codes[codes >= 0])
        if not len(present):
            return before
        some = replace(dim, size=len(present), labels=tuple((dim.labels or ())[code] for code in present))
        again = self.derive(statement, Group(some, self._codes(some)), labelled).node
        order = np.arange(dim.size)
        order[present] = dim.size + np.arange(len(present))
        return replace(before, node=g.take(g.concatenate([before.node, again]), g.data(order)))

    def _afresh(self, statement: Statement, old: Variable) -> Value:
        if self.outer:
            raise ModelError(
                f"a Gaussian process cannot be predicted when its line uses {old.name}, which runs along the rows",
                statement.span,
            )
        rows = next(dim for dim in old.dims if dim.kind == "rows")
        rows = replace(rows, size=self._count(self._beside(rows)))
        if old.is_series or self._is_process(old):
            return self._add(self._continued(statement, old, old.node, rows)).value
        lines = [self.program.observations[name] for name, of in self.measurements.items() if of == old.name]
        if not lines:
            return self._add(self.unknown(statement, self.fitted.scope.group(statement))).value
        return self._add(conditioning.measured(self, statement, lines)).value

    def _is_process(self, variable: Variable) -> bool:
        return (
            variable.law.family.name == "MvNormal" and len(variable.dims) == 1 and variable.dims[0].kind != "position"
        )

    def _continued(self, statement: Statement, old: Variable, past: Node, more: Dim) -> Variable:
        """The further values of a series or a Gaussian process, given the fitted ones."""
        dims = (*old.dims[:-1], more)
        if old.is_series:
            uses = [use.name for use in statement.right.names()]
            for name in set(self.program.data_behind(uses, through_unknowns=False)) - self.fitted.row_columns:
                require_unchanged(name, self.fitted.data, self.data)
            if more.kind == "group":
                times.require_even_steps(self._labels(old.dims[-1])[0], statement.span)
            recent = g.part(past, past.shape[-1] - old.law["coefficients"].shape[-1], past.shape[-1], -1)
            require_finite([recent], "a forecast", statement.span)
            return Variable(old.name, dims, old.law, statement.span, past=recent)
        if not self._is_process(old) or statement.distribution.arguments.keys() != {"mean", "cov"}:
            wanted = more.labels[0] if more.labels else "new rows"
            message = f"{old.name} is fixed for its labels together, so it has no value for {wanted}"
            raise DataError(message, statement.span)
        columns = [name for name in self.fitted.row_columns if self.data.find(name) and self.fitted.data.find(name)]
        both = _Predictor(self.fitted, self.fitted.data.appended(self.data, columns), None, self)
        group = None
        if more.kind == "group":
            everyone = self._labels(old.dims[0])[0]
            group = Group(everyone, both._codes(everyone))
        law = both.place(statement, (group.dim,) if group else (), group).law
        if law["cov"].shape[-1] != past.size + more.size:
            raise DataError(f"the new data lack the points at which to predict {old.name}", statement.span)
        return Variable(old.name, dims, conditioning.given_first(law, past), statement.span)

    def check_series(self, placed: Placed, span: Span) -> None:
        """A forecast may be as short as one step."""

    def _index_columns(self, dim: Dim) -> list[tuple[Name, ...]]:
        """Every column, or set of columns, whose labels index this group and that the new data have."""
        members = {n for n, v in self.fitted.unknowns.items() if v.dims and v.dims[0].name == dim.name}
        members |= {s.name for s in self.program.statements if s.group_name == dim.name}
        found: list[tuple[Expression, ...]] = []
        for statement in self.program.statements:
            # A group of an outcome's own labels gains none from a dummy response.
            if statement.group_name == dim.name and dim.name not in self.fitted.observed:
                columns = statement.groups
                found += [(c,) for c in columns[0]] if len(columns) == 1 else [tuple(c[0] for c in columns)]
            for part in statement.right.walk():
                if isinstance(part, Index) and isinstance(base := part.operands[0], Name) and base.name in members:
                    found.append(part.operands[1 : 1 + dim.keys])
        usable = [
            tuple(key for key in keys if isinstance(key, Name) and key.name not in self.program.random)
            for keys in found
        ]
        return [keys for keys in usable if len(keys) == dim.keys and self._has([key.name for key in keys])]

    def _has(self, names: list[str]) -> bool:
        return all(self.data.find(name) for name in self.program.data_behind(names) if name in self.fitted.row_columns)

    def _labels(self, dim: Dim) -> tuple[Dim, Group]:
        """The fitted labels followed by the unseen ones, and the unseen ones alone."""
        if dim.name not in self.groups:
            used: set[str] = set()
            for keys in self._index_columns(dim):
                value = joined([self.labels(key) for key in keys], keys[0].span)
                codes = np.unique(value.node.array[~np.isnan(value.node.array)]).astype(int)
                used.update((value.labels or ())[code] for code in codes)
            found = sorted(used)
            used = {label for label, at in zip(found, positions(found, dim.labels or ()), strict=True) if at < 0}
            if any(v.is_series and v.dims[-1].name == dim.name for v in self.fitted.unknowns.values()):
                used = times.steps_up_to(dim, used)
            labels = groups.natural(used)
            unseen = replace(dim, size=len(labels), labels=labels)
            self.groups[dim.name] = Group(unseen, self._codes(unseen))
        unseen_group = self.groups[dim.name]
        labels = (*(dim.labels or ()), *(unseen_group.dim.labels or ()))
        return replace(dim, size=len(labels), labels=labels), unseen_group

    def _codes(self, dim: Dim) -> g.Array | None:
        statement = next(s for s in self.program.statements if s.group_name == dim.name)
        keys = [columns[0] for columns in statement.groups]
        if len(statement.groups[0]) > 1 or not self._has([key.name for key in keys]):
            return None
        return groups.codes_among(joined([self.labels(key) for key in keys], statement.span), dim.labels or ())

    def _impute_new(self, statement: Statement) -> Value:
        name, old = Name(statement.span, statement.name), self.fitted.imputed[statement.name]
        value = self.column(name, old.labels is not None)
        known = recode(value, old.labels, old.name, name.span) if old.labels else as_numbers(value, name.span).node
        placed = self.place(statement, value.dims, from_data=True)
        filled = self.fill(replace(old, dims=placed.dims, law=placed.law), known, f"~{old.name}")
        if f"~{old.name}" in self.unknowns:
            self._add(self.unknowns[f"~{old.name}"])
        return filled
