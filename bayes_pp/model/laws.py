"""The right side of a `~` to a law with its dimensions, every known argument checked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import DataError, ModelError, Span
from bayes_pp.families import FAMILIES, OWN, Law
from bayes_pp.families.constraints import PROBABILITY, SIMPLEX, Constraint
from bayes_pp.graph import Node
from bayes_pp.model import density
from bayes_pp.model.blame import cell, refuse
from bayes_pp.model.bound import Variable
from bayes_pp.model.expressions import Context, Expressions
from bayes_pp.model.program import Distribution, Statement
from bayes_pp.model.states import probe
from bayes_pp.model.values import Dim, Dims, Value, align, fault, merge, unify, within_limit

SERIES = ("RandomWalk", "Autoregression")
_ONE_KIND = "a mixture's components must be of one kind: all counts, all continuous or all vectors"


@dataclass(frozen=True)
class _Argument:
    value: Value
    core: int
    """How many of its last axes make one vector or matrix."""
    shared: bool
    """Whether those are the axes of the variable's own vectors."""


@dataclass(frozen=True)
class Placed:
    law: Law
    dims: Dims
    labels: tuple[str, ...] | None


def _parts(distribution: Distribution) -> Iterator[Distribution]:
    yield distribution
    for component in distribution.components:
        yield from _parts(component)


def event_ndim(distribution: Distribution) -> int:
    return next(part for part in _parts(distribution) if not part.components).family.values.ndim


class LawBinder:
    """For one statement. `given` are the dimensions that its left side, its `size=` or its data call for."""

    def __init__(
        self, scope: Expressions, statement: Statement, context: Context, unknowns: Mapping[str, Variable]
    ) -> None:
        self.scope, self.statement, self.context, self.unknowns = scope, statement, context, unknowns
        self.root = statement.distribution
        if len({part.family.values.ndim for part in _parts(self.root) if not part.components}) > 1:
            raise ModelError(_ONE_KIND, self.root.span)
        self.arguments = {part: self._read(part) for part in _parts(self.root)}

    def place(self, given: Dims, from_data: bool = False) -> Placed:
        arguments = [argument for part in self.arguments.values() for argument in part.values()]
        given, event = self._event(given, from_data, [a for a in arguments if a.shared])
        own = [a.value.dims[: max(0, len(a.value.dims) - a.core)] for a in arguments]
        batch = merge([given, *own], self.root.span)
        self._check_dims(given, batch, own, from_data)
        law = self._law(self.root, batch, event)
        labels = None
        if self.root.family.name in ("Table", "Categorical"):
            last = arguments[0].value.dims[-1]
            labels = last.labels if last.by_name else None
        return Placed(law, within_limit(batch + event, self.root.span), labels)

    def _read(self, part: Distribution) -> dict[str, _Argument]:
        context, arguments = self.context, {}
        if part.family.name == "Density":
            context = replace(context, own={self.statement.name: Value(g.unknown(OWN, ()))})
        for name, constraint in zip(part.spelling.names, part.spelling.constraints, strict=False):
            written = part.arguments.get(name)
            value = self.scope.numbers(written, context) if written else Value(g.number(part.spelling.defaults[name]))
            shared = bool(constraint.ndim and part.family.values.ndim) and part.family.name not in SERIES
            kind = "a matrix" if constraint.ndim == 2 else "a list of probabilities" if constraint is SIMPLEX else None
            kind = "a list, with a value for each outcome" if name == "logit" else kind
            if written and len(value.dims) < constraint.ndim and kind:
                raise ModelError(f"{part.family.name}'s {name} must be {kind}", written.span)
            arguments[name] = _Argument(value, constraint.ndim, shared)
        if part.family.name == "LKJ" and arguments["eta"].value.dims:
            raise ModelError("LKJ's eta must be a single number", part.span)
        if part.family.name == "Table" and not arguments["probabilities"].value.dims[-1].by_name:
            raise ModelError(
                "Table takes labels with their probabilities", part.span, 'Write Table({"A": 0.4, "B": 0.6}).'
            )
        for side in ("lower", "upper"):
            if side in part.modifiers:
                arguments[f"{side}="] = _Argument(self.scope.numbers(part.modifiers[side], self.context), 0, False)
        return arguments

    def _event(self, given: Dims, from_data: bool, shared: list[_Argument]) -> tuple[Dims, Dims]:
        """Split off the dimensions of one vector or matrix."""
        count, span, family = event_ndim(self.root), self.root.span, self.root.family.name
        if not count:
            return given, ()
        dims = [dim for a in shared if len(a.value.dims) >= a.core for dim in a.value.dims[-a.core :]]
        along_rows = family in SERIES or any(a.core == 2 and a.value.dims[-1].kind == "rows" for a in shared)
        implied = (
            bool(given and dims)
            and given[-1].kind == dims[-1].kind
            and (along_rows or given[-1].name == dims[-1].name != "")
        )
        if from_data or implied or not dims:
            taken = count if from_data else 1
            if len(given) < taken:
                fix = "Each row of the data is one vector." if from_data else "Give its length with size=."
                raise (DataError if from_data else ModelError)(
                    f"one value of {family} is not a single number", span, fix
                )
            given, dims = given[:-taken], [*given[-taken:], *dims]
        event = dims[0]
        for dim in dims[1:]:
            if dim.by_name and event.by_name:
                unify(replace(dim, labels=None), event, span)
            event = unify(event, dim, span)
        if event.kind == "rows" and not along_rows:
            event = replace(event, kind="position")
        if event.size < 2 and (family in (*SERIES, "Dirichlet", "ZeroSumNormal", "LKJ")):
            raise ModelError(f"{family} needs at least two values", span)
        return given, (event,) * count

    def _check_dims(self, given: Dims, batch: Dims, own: list[Dims], from_data: bool) -> None:
        name, span = self.statement.name, self.root.span
        if self.root.family.name in SERIES and any(dim.kind == "rows" for dims in own for dim in dims):
            fix = "For predictors beside a lag, name later = y[1:] and regress it on y[:-1] and x[1:]."
            raise ModelError("the arguments of a series cannot change from row to row", span, fix)
        has_rows = any(dim.kind == "rows" for dim in batch)
        if self.context.group and has_rows and not any(dim.kind == "rows" for dim in given):
            rows = next(dim for dim in batch if dim.kind == "rows")
            fix = f"Give it as a column beside {self.context.group.dim.name}, with one value in each row."
            raise DataError(
                f"{name} has {self.context.group.dim.describe()}, but an argument has {rows.describe()}", span, fix
            )
        for dim in batch:
            foreign = not any(other.by_name and other.name == dim.name for other in given)
            if dim.by_name and foreign and (from_data or has_rows or self.context.group):
                fix = f"Index it by label, as in name[{dim.name or 'column'}]."
                raise ModelError(f"an argument of {name} has {dim.describe()}", span, fix)
        if from_data and len(batch) > len(given):
            found = " by ".join(dim.describe() for dim in given) or "a single value"
            raise DataError(
                f"{name} is {found}, but its arguments have {' by '.join(d.describe() for d in batch)}", span
            )

    def _law(self, part: Distribution, batch: Dims, event: Dims) -> Law:
        family, spelling = part.family, part.spelling
        nodes = {}
        for name, argument in self.arguments[part].items():
            value = argument.value
            if len(value.dims) < argument.core:
                dim = event[-1] if argument.shared else Dim("position", 1)
                value = Value(g.broadcast(value.node, (dim.size,)), (dim,))
            nodes[name] = align(value, batch, argument.core)
        lower, upper = (_bound(nodes.pop(side, None), end) for side, end in (("lower=", -np.inf), ("upper=", np.inf)))
        if family.name == "Density":
            _check_order(lower, upper, False, part.span)
            log_density, (lower, upper) = density.normalised(nodes["formula"], lower, upper, part.span)
            return Law(family, (log_density,), (), lower, upper)
        for (name, node), constraint in zip(nodes.items(), spelling.constraints, strict=True):
            self._check(node, constraint, f"{family.name}'s {name}", part.arguments.get(name, part).span)
        arguments = tuple(nodes.values())
        if part.components:
            law = self._mixture(part, arguments[0], batch, event)
        else:
            converted = spelling.to(*arguments) if spelling.to else arguments
            law = converted if isinstance(converted, Law) else Law(family, converted)
        _check_together(law, part.span)
        if family.name == "Flat":
            _check_order(lower, upper, False, part.span)
            return Law(FAMILIES["Uniform"], (lower, upper)) if lower and upper else Law(family, (), (), lower, upper)
        if lower is not None or upper is not None:
            require_cdf(law, "truncated", part.span)
            _check_order(*law.truncate(lower, upper).bounds(), law.discrete, part.span)
        return law.truncate(lower, upper)

    def _mixture(self, part: Distribution, weights: Node, batch: Dims, event: Dims) -> Law:
        components = tuple(self._law(component, batch, event) for component in part.components)
        if weights.shape[-1] != len(components):
            raise ModelError(f"there are {weights.shape[-1]} weights for {len(components)} components", part.span)
        if len({law.discrete for law in components}) > 1:
            raise ModelError(_ONE_KIND, part.span)
        for law, written in zip(components, part.components, strict=True):
            if not law.proper or written.family.name in (*SERIES, "Table"):
                raise ModelError(f"{written.family.name} cannot be a component of a mixture", written.span)
        return Law(part.family, (weights,), components)

    def _check(self, node: Node, constraint: Constraint, what: str, span: Span) -> None:
        rule = f"{what} must be {constraint.words}"
        if node.is_constant:
            gaps = np.isnan(node.array).any(axis=tuple(range(-constraint.ndim, 0)))
            # A gap matters only if its row is used, which is checked later.
            if (bad := ~constraint.holds(node.array) & ~(gaps & node.from_data)).any():
                raise refuse(node, bad, rule, span, core=constraint.ndim)
        elif constraint in (SIMPLEX, PROBABILITY) and (values := probe(node, self.unknowns)) is not None:
            # Otherwise a slip in a table would quietly rule a hypothesis out.
            gaps = np.isnan(values).any(axis=tuple(range(-constraint.ndim, 0)))
            if (bad := ~constraint.holds(values) & ~gaps).any():
                rule += f" for every value of {', '.join(sorted(node.unknowns))}"
                raise refuse(g.number(values), bad, rule, span, core=constraint.ndim)


def _bound(node: Node | None, end: float) -> Node | None:
    return None if node is None or (node.is_constant and (node.array == end).all()) else node


def _check_together(law: Law, span: Span) -> None:
    requirement = law.family.requires
    if requirement and all(node.is_constant for node in law.parameters):
        arrays = [node.array for node in law.parameters]
        holds = np.asarray(requirement.holds(*arrays))
        for array, core in zip(arrays, law.family.cores[1:], strict=True):
            holds = holds | (np.isnan(array) & (not core)).any(axis=tuple(range(-core, 0)))
        if not holds.all():
            at = int(np.argmin(holds))
            cells = [
                cell(g.broadcast(n, holds.shape), at) for n in law.parameters if n.from_data and n.ndim <= holds.ndim
            ]
            found = f" ({'; '.join(filter(None, cells))})" if any(cells) else ""
            raise fault(*law.parameters)(f"in {law.family.name}, {requirement.words}{found}", span)


def _check_order(lower: Node | None, upper: Node | None, discrete: bool, span: Span) -> None:
    if lower is not None and upper is not None and lower.is_constant and upper.is_constant:
        room = upper - lower + discrete
        if (bad := room.array <= 0).any():
            at = int(np.argmax(bad))
            ends = [np.broadcast_to(end.array, room.shape).flat[at] for end in (lower, upper)]
            source = f" ({found})" if (found := cell(room, at)) else ""
            raise fault(room)(f"no value is both at least {ends[0]:g} and at most {ends[1]:g}{source}", span)


def require_cdf(law: Law, treated: str, span: Span) -> None:
    for component in law.components:
        require_cdf(component, treated, span)
    if not law.family.has_cdf:
        raise ModelError(f"{law.family.name} cannot be {treated}", span)
