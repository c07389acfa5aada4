"""A program and its data to a bound model. Everything is checked here, before anything is compiled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayes_pp import graph as g
from bayes_pp import limits
from bayes_pp.data import Column, Data
from bayes_pp.errors import DataError, ModelError, Span, closest, did_you_mean
from bayes_pp.graph import Array, Node
from bayes_pp.model import groups, observing, times
from bayes_pp.model.blame import require_finite
from bayes_pp.model.bound import BoundModel, Factor, Variable
from bayes_pp.model.expressions import WHOLE, Context, Expressions, Group
from bayes_pp.model.laws import SERIES, LawBinder, Placed, event_ndim
from bayes_pp.model.program import Call, Expression, Index, ListOf, Name, Program, Statement
from bayes_pp.model.states import probe, states_of
from bayes_pp.model.values import Dim, Dims, Value, fault, shape_of

CONSTANTS = {"pi": np.pi, "inf": np.inf}
_HABITS = {
    "e": "For a power of e, write exp(x).",
    "i": "Leave out the index: a line applies to every row.",
    **{other: f"Write {ours}." for other, ours in {"π": "pi", "Inf": "inf", "True": "true", "False": "false"}.items()},
}


def bind(program: Program, data: Data, *, need_observations: bool = True) -> BoundModel:
    """Without `need_observations`, an observed column may be absent, as for prior predictive draws."""
    for name, statement in program.definitions.items():
        if statement.kind == "unknown" and _is_column(name, program, data):
            fix = f"If the column is data for this line, write `observe {name} ~ ...`. If not, rename the unknown."
            raise DataError(f"{name} is an unknown here, but the data have a column of that name", statement.span, fix)
    return Binder(program, data.select(program.data_names), data.names).bound(need_observations)


def check_without_data(program: Program) -> None:
    """Raise what is wrong in the lines that use no data."""
    binder, waiting = Binder(program, Data(), ()), set(program.data_names)
    for name, statement in program.definitions.items():
        if name in waiting or any(use.name in waiting for use in statement.uses()):
            waiting.add(name)
        else:
            binder.defined(statement)


def _is_column(name: str, program: Program, data: Data) -> bool:
    twins = (other.casefold() == name.casefold() for other in program.data_names)
    return name in data.names or (not any(twins) and data.find(name) is not None)


class Binder(Expressions):
    def __init__(self, program: Program, data: Data, offered: tuple[str, ...]) -> None:
        super().__init__(program)
        self.data, self.offered = data, offered
        self.unknowns: dict[str, Variable] = {}
        self.imputed: dict[str, Variable] = {}
        self.groups: dict[str, Group] = {}
        self.summaries: WeakKeyDictionary[Call | Index, Any] = WeakKeyDictionary()
        self.row_columns: set[str] = set()
        self.notes = list(data.notes)
        self._values: dict[tuple[str, Group | None, bool], Value] = {}

    def bound(self, need_observations: bool, replaced: Mapping[str, Array] | None = None) -> BoundModel:
        values = {name: self.defined(statement) for name, statement in self.program.definitions.items()}
        observed = {
            name: self._observed(statement, need_observations, (replaced or {}).get(name))
            for name, statement in self.program.observations.items()
        }
        variables = [*observed.values(), *self.imputed.values()]
        rows = [variable.dims[0] for variable in variables if variable.dims and variable.dims[0].kind == "rows"]
        self.row_columns.update(self.program.data_behind(list(observed)), *(dim.sources for dim in rows))
        self.row_columns -= self._settings(observed)
        lengths = {dim.size for dim in rows}
        derived = {
            name: value
            for name, value in values.items()
            if self.program.definitions[name].kind == "derived" and value.node.unknowns
            if not any(
                dim.kind == "rows" and (dim.size in lengths or dim.sources & self.row_columns) for dim in value.dims
            )
        }
        for name, value in derived.items():
            require_finite([value.node], name, self.program.definitions[name].span)
        hidden = [
            name for name in self.program.definitions if name in self.offered and name not in self.program.data_names
        ]
        notes = (
            *self.notes,
            *(f"The model defines {name}, so the column of that name is not used." for name in hidden),
        )
        return BoundModel(
            self.program, self.data, dict(self.unknowns), observed, self.imputed, derived,
            frozenset(self.row_columns), tuple(dict.fromkeys(notes)), self,
        )  # fmt: skip

    def _settings(self, observed: Mapping[str, Variable]) -> set[str]:
        """The single numbers, such as a unit, that go into a column of observations."""
        in_rows = {
            name
            for variable in observed.values()
            if variable.dims
            for name in self.program.data_behind([variable.name])
        }
        return {name for name in in_rows if not ((column := self.data.find(name)) and column.shape)} - set(observed)

    def lookup(self, name: Name, context: Context, labelled: bool) -> Value:
        statement = self.program.definitions.get(name.name)
        key = (name.name, context.group, labelled)
        if key not in self._values:
            if context.group is None:
                value = self.defined(statement, labelled) if statement else self.column(name, labelled)
            elif (
                statement and statement.kind == "derived" and not statement.groups and name.name in self.program.random
            ):
                value = self.value(statement.right, Context(context.group), labelled)
            else:
                value = self.per_label(self.lookup(name, WHOLE, labelled), context.group, name.name, name.span)
            self._values[key] = value
        return self._values[key]

    def kept(self, call: Call | Index, compute: Callable[[], Any]) -> Any:
        if call not in self.summaries:
            self.summaries[call] = compute()
            if isinstance(call, Call) and call.function == "len":
                counted = self.value(call.operands[0]).node
                if counted.is_constant and np.isnan(counted.array).any():
                    names = ", ".join(dict.fromkeys(name.name for name in call.names()))
                    self.notes.append(f"len counts the rows in which {names} is missing, while sum and mean skip them.")
        return self.summaries[call]

    def possible(self, node: Node, span: Span) -> Array:
        if (values := probe(node, self.unknowns)) is None:
            fix = "An index is data, or a discrete unknown with finitely many values."
            raise ModelError(
                f"this index depends on {', '.join(sorted(node.unknowns))}, so it could be anything", span, fix
            )
        return np.unique(values[~np.isnan(values)])

    def per_label(self, value: Value, group: Group, name: str, span: Span) -> Value:
        result = groups.per_label(value, group, name, span)
        if value.dims and value.dims[0].kind == "rows" and result.dims[0].kind == "group":
            self.row_columns |= value.dims[0].sources
        return result

    def find(self, name: Name) -> Column | None:
        return self.data.find(name.name)

    def column(self, name: Name, labelled: bool) -> Value:
        if (column := self.find(name)) is None:
            if name.name in CONSTANTS:
                return Value(g.number(CONSTANTS[name.name]))
            match = closest(name.name, [*self.offered, *self.program.definitions])
            fix = f"Did you mean {match}?" if match else did_you_mean(name.name, self.offered, "names in the data")
            fix = _HABITS.get(name.name, fix)
            raise DataError(f"{name.name} is neither defined in the model nor in the data", name.span, fix)
        if 0 in column.shape:
            raise DataError(f"{name.name} has no rows", name.span)
        # A column vector is a column.
        shape = column.shape[:1] if column.shape[1:] == (1,) else column.shape
        sources = frozenset({name.name})
        dims = tuple(Dim("position" if axis else "rows", size, sources=sources) for axis, size in enumerate(shape))
        if column.headers and len(dims) == 2:
            dims = (dims[0], replace(dims[1], labels=column.headers))
        if column.is_numeric and not labelled:
            return Value(g.reshape(g.data(column.numbers(), column), shape), dims)
        labels = column.labels()
        codes = g.data(np.where(labels.codes < 0, np.nan, labels.codes), column)
        return Value(g.reshape(codes, shape), dims, labels.names)

    def defined(self, statement: Statement, labelled: bool = False) -> Value:
        labelled = labelled and statement.name not in self.program.random
        key = (statement.name, None, labelled)
        if key not in self._values:
            self._values[key] = self.define(statement, labelled)
        return self._values[key]

    def define(self, statement: Statement, labelled: bool) -> Value:
        if statement.kind == "impute":
            return self._impute(statement)
        group = self.group(statement)
        if statement.kind == "derived":
            return self.derive(statement, group, labelled)
        self.unknowns[statement.name] = self.unknown(statement, group)
        return self.unknowns[statement.name].value

    def group(self, statement: Statement) -> Group | None:
        if statement.groups and statement.group_name not in self.groups:
            self.groups[statement.group_name] = group = groups.declared(self, statement)
            if group.dim.kind == "group":
                self.row_columns.update(group.dim.sources)
        return self.groups.get(statement.group_name)

    def derive(self, statement: Statement, group: Group | None, labelled: bool) -> Value:
        value = self.value(statement.right, Context(group), labelled)
        return groups.for_each_label(value, group, statement) if group else value

    def unknown(self, statement: Statement, group: Group | None) -> Variable:
        distribution = statement.distribution
        sized = self._size(size) if (size := distribution.modifiers.get("size")) else ()
        placed = self.place(statement, (group.dim, *sized) if group else sized, group)
        law, name, span = placed.law, statement.name, distribution.span
        if (size_found := prod(shape_of(placed.dims))) > limits.SIZE:
            raise ModelError(f"{name} has {size_found:,} elements; the limit is {limits.SIZE:,}", span)
        variable = Variable(name, placed.dims, law, statement.span, placed.labels, "ordered" in distribution.modifiers)
        if variable.is_series and law["coefficients"].shape[-1] > 1 and "start_sd" not in distribution.arguments:
            raise ModelError(
                "with several coefficients, the first values need a law of their own", span, "Give start_sd=."
            )
        if variable.is_series and law["start_sd"].is_constant and not np.isfinite(law["start_sd"].array).all():
            raise ModelError(
                "a series is stationary only if its coefficient is between -1 and 1", span, "Give start_sd=."
            )
        require_finite(
            [node for node, _ in law.nodes()], f"the line for {name}", statement.span, observing.open_ends(law)
        )
        if variable.ordered:
            _check_ordered(variable, span)
        return replace(variable, states=states_of(law, self.unknowns))

    def place(self, statement: Statement, given: Dims, group: Group | None = None, from_data: bool = False) -> Placed:
        placed = LawBinder(self, statement, Context(group), self.unknowns).place(given, from_data)
        if placed.law.family.name == "Autoregression":
            self.check_series(placed, statement.span)
        return placed

    def check_series(self, placed: Placed, span: Span) -> None:
        if placed.dims[-1].size <= placed.law["coefficients"].shape[-1]:
            raise ModelError("a series must be longer than its number of coefficients", span)
        time = placed.dims[-1]
        column = self.data.find(time.name) if time.kind == "group" else None
        times.require_even_steps(time, span, ordered=column is not None and column.labels().ordered)

    def _size(self, size: Expression) -> Dims:
        return tuple(self._length(item) for item in (size.operands if isinstance(size, ListOf) else (size,)))

    def _length(self, item: Expression) -> Dim:
        while isinstance(item, Name) and (line := self.program.definitions.get(item.name)) and line.kind == "derived":
            item = line.right
        if isinstance(item, Call) and item.function == "len" and (dims := self.dims_of(item.operands[0])):
            return dims[0]
        value = self.numbers(item)
        if not 1 <= (length := value.whole("size=", item.span)) <= limits.SIZE:
            raise fault(value.node)(f"size= must be from 1 to {limits.SIZE:,}, but is {length:,}", item.span)
        return Dim("position", length)

    def dims_of(self, expression: Expression) -> Dims:
        return self.value(expression).dims

    def _observed(self, statement: Statement, needed: bool, replacement: Array | None) -> Variable:
        name = Name(statement.span, statement.name)
        if not needed and any(self.data.find(n) is None for n in self.program.data_behind([name.name])):
            if statement.distribution.family.name in SERIES:
                fix = f"Give {name.name} its first values, and a gap for each later one."
                raise DataError("an observed series is drawn given its first values", statement.span, fix)
            placed = self.place(statement, ())
            labels = placed.labels or observing.levels(self, statement)
            return Variable(name.name, placed.dims, placed.law, statement.span, labels)
        return self._with_data(statement, partial(self.lookup, name, WHOLE), replacement)

    def _with_data(
        self, statement: Statement, read: Callable[[bool], Value], replacement: Array | None = None
    ) -> Variable:
        value = read(False)
        if not event_ndim(statement.distribution) and any(dim.by_name for dim in value.dims):
            raise ModelError(
                f"what is observed runs along rows, but {statement.name} runs along labels", statement.span
            )
        placed = self.place(statement, value.dims, from_data=True)
        column = self.data.find(statement.name)
        ordinal = statement.distribution.family.name.startswith("Ordered")
        found = column.labels() if column and placed.law.family.name == "Categorical" else None
        declared = found is not None and (found.ordered if ordinal else found.declared)
        value = observing.outcome(self, statement, placed, read, declared)
        node = value.node if replacement is None else g.data(np.where(np.isnan(value.node.array), np.nan, replacement))
        variable = Variable(statement.name, placed.dims, placed.law, statement.span, value.labels, observed=node)
        variable = replace(variable, likelihood=observing.likelihood(self, statement, variable))
        self.row_columns |= observing.beside(self, statement)
        if declared and ordinal and value.labels:
            self.notes.append(f"The levels of {variable.name} are in the order {' < '.join(value.labels)}.")
        if statement.kind == "observe" and (count := observing.unused(variable)):
            self.notes.append(f"{count} missing {'value' if count == 1 else 'values'} of {variable.name} left out.")
        return variable

    def _impute(self, statement: Statement) -> Value:
        name, span = statement.name, statement.span
        read = partial(self.column, Name(span, name))
        if len(read(False).dims) != 1 or event_ndim(statement.distribution):
            raise ModelError("impute takes one column, and a family of single values", span)
        known = self.imputed[name] = self._with_data(statement, read)
        assert known.observed is not None
        return self.fill(known, known.observed, name)

    def fill(self, variable: Variable, known: Node, name: str) -> Value:
        """A column with an unknown, called `name`, in each gap."""
        gaps = np.isnan(known.array)
        if not gaps.any():
            return Value(known, variable.dims, variable.labels)
        rows = np.flatnonzero(gaps)
        law = Factor(name, variable.law, variable.shape, known).select(rows).law
        require_finite([node for node, _ in law.nodes()], f"the line for {variable.name}", variable.span)
        dim = Dim("group", len(rows), f"{variable.name}_row", tuple(map(str, rows)))
        unknown = Variable(name, (dim,), law, variable.span, variable.labels, states=states_of(law, self.unknowns))
        self.unknowns[name] = unknown
        self.notes.append(f"{len(rows)} missing {'value' if len(rows) == 1 else 'values'} of {variable.name} imputed.")
        cells = g.concatenate([g.data(known.array[~gaps]), unknown.node])
        order = np.argsort(np.argsort(gaps, kind="stable"))
        return Value(g.take(cells, g.data(order)), variable.dims, variable.labels)


def _check_ordered(variable: Variable, span: Span) -> None:
    law = variable.law
    if not variable.dims or law.discrete or law.event_ndim:
        raise ModelError("ordered=true is for a vector of continuous values", span, "Give its length with size=.")
    for node, core in law.nodes():
        if node.ndim > core and node.shape[-1 - core] > 1:
            raise ModelError(
                "ordered=true needs identically distributed components", span, "Give them all the same arguments."
            )
