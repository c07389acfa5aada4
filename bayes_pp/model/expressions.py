"""Expressions to values. What a name means is left to the binder."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from bayes_pp import graph as g
from bayes_pp.data.text import as_float32
from bayes_pp.errors import DataError, ModelError, Span
from bayes_pp.graph import Array, Node
from bayes_pp.model import indexing
from bayes_pp.model.functions import FUNCTIONS, Site
from bayes_pp.model.labels import as_labels, as_numbers, same_label
from bayes_pp.model.program import (
    Call,
    Chain,
    Expression,
    Index,
    ListOf,
    Name,
    Number,
    Program,
    Slice,
    TableOf,
    Text,
    Unary,
)
from bayes_pp.model.values import Dim, Value, combine, stack, unify, within_limit

_OPERATIONS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power", "and": "and", "or": "or"}
_ORDERINGS = {"<": "less", "<=": "less_equal", ">": "less", ">=": "less_equal"}


@dataclass(frozen=True, eq=False)
class Group:
    """The labels that a line such as `a[county] ~ ...` is read for."""

    dim: Dim
    codes: Array | None
    """Each row's position among them, or -1; None if no one column gives them."""


@dataclass(frozen=True)
class Context:
    group: Group | None = None
    own: Mapping[str, Value] = field(default_factory=dict)
    """Inside a `Density`, its own name."""


WHOLE = Context()


class Expressions(ABC):
    def __init__(self, program: Program) -> None:
        self.program = program
        # Some operands are read twice, which in a nest would double the work at each level.
        self._read: WeakKeyDictionary[Expression, dict[Hashable, Value]] = WeakKeyDictionary()

    @abstractmethod
    def lookup(self, name: Name, context: Context, labelled: bool) -> Value:
        """`labelled` asks for a column's labels even if they are all numbers."""

    @abstractmethod
    def kept(self, call: Call | Index, compute: Callable[[], Any]) -> Any:
        """What a call or an index computed from whole columns at the fit."""

    @abstractmethod
    def possible(self, node: Node, span: Span) -> Array:
        """Every value of an index that depends on unknowns."""

    @abstractmethod
    def per_label(self, value: Value, group: Group, name: str, span: Span) -> Value:
        """A value read once for each label."""

    def numbers(self, expression: Expression, context: Context = WHOLE) -> Value:
        return as_numbers(self.value(expression, context), expression.span)

    def labels(self, expression: Expression, context: Context = WHOLE) -> Value:
        return as_labels(self.value(expression, context, labelled=True), expression.span)

    def value(self, expression: Expression, context: Context = WHOLE, labelled: bool = False) -> Value:
        known, key = self._read.setdefault(expression, {}), (context.group, tuple(context.own), labelled)
        if key not in known:
            known[key] = self._value(expression, context, labelled)
        return known[key]

    def _value(self, expression: Expression, context: Context, labelled: bool) -> Value:
        span = expression.span
        match expression:
            case Number() if not labelled:
                return Value(g.number(expression.value))
            case Number() | Text():
                return Value(g.number(0), (), (expression.label,))
            case Name():
                return context.own.get(expression.name) or self.lookup(expression, context, labelled)
            case Unary():
                op = "negative" if expression.operator == "-" else "not"
                return combine(op, [self.numbers(expression.operands[0], context)], span)
            case Chain():
                return self._chain(expression, context)
            case ListOf():
                return self._list(expression, context, labelled)
            case TableOf():
                labels = tuple(key.label for key in expression.keys)
                entries = [self.numbers(entry, context) for entry in expression.operands]
                return stack(entries, Dim("table", len(labels), labels=labels), span)
            case Call():
                return self._call(expression, context)
            case Index():
                return self._index(expression, context, labelled)
        raise ModelError("a slice belongs inside an index, as in y[1:]", span)

    def _chain(self, chain: Chain, context: Context) -> Value:
        operands, span = chain.operands, chain.span
        if chain.operators[0] in (*_ORDERINGS, "==", "!="):
            pairs = zip(chain.operators, operands, operands[1:], strict=False)
            result, *others = (self._compare(operator, left, right, context) for operator, left, right in pairs)
            for other in others:
                result = combine("and", [result, other], span)
            return result
        result = self.numbers(operands[0], context)
        for operator, operand in zip(chain.operators, operands[1:], strict=True):
            right = self.numbers(operand, context)
            result = (
                _matmul(result, right, span)
                if operator == "@"
                else combine(_OPERATIONS[operator], [result, right], span)
            )
        return result

    def _compare(self, operator: str, left: Expression, right: Expression, context: Context) -> Value:
        sides, span = [left, right], left.span
        first, second = (self.value(side, context) for side in sides)
        values = [_as_stored(first, second), _as_stored(second, first)]
        if operator in _ORDERINGS:
            numbers = [as_numbers(value, side.span) for value, side in zip(values, sides, strict=True)]
            return combine(_ORDERINGS[operator], numbers[:: -1 if ">" in operator else 1], span)
        if (result := same_label(values, lambda side: self.labels(sides[side], context), span, self.is_strict)) is None:
            result = combine("equal", [as_numbers(value, span) for value in values], span)
        return result if operator == "==" else combine("not", [result], span)

    is_strict = True
    """Whether comparing with a label that never occurs is taken for a slip."""

    def _list(self, listed: ListOf, context: Context, labelled: bool) -> Value:
        items, dim = listed.operands, Dim("position", len(listed.operands))
        if all(isinstance(item, Text) or (labelled and isinstance(item, Number)) for item in items):
            written = [item.label for item in items if isinstance(item, Text | Number)]
            labels = {label: code for code, label in enumerate(dict.fromkeys(written))}
            return Value(g.number([labels[label] for label in written]), (dim,), tuple(labels))
        values = [self.numbers(item, context) for item in items]
        names = tuple(dict.fromkeys(item.name for item in items if isinstance(item, Name)))
        if len(names) == len(items) and not any(name in self.program.random for name in names):
            dim = replace(dim, labels=names) if self._are_columns(listed) else dim
        return stack(values, dim, listed.span)

    def _are_columns(self, listed: ListOf) -> bool:
        return any(dim.kind == "rows" for item in listed.operands for dim in self.value(item).dims[:1])

    def _call(self, call: Call, context: Context) -> Value:
        function = FUNCTIONS[call.function]
        arguments = function.arguments(call)
        site = Site(call.span, lambda compute: self.kept(call, compute))

        def result(context: Context) -> Value:
            read = self.value if call.function == "len" else self.numbers
            return function.call(site, **{name: read(argument, context) for name, argument in arguments.items()})

        axis = arguments.get("axis")
        down_columns = "other" not in arguments and (axis is None or self.numbers(axis).node.is_number(0))
        whole = replace(context, group=None)
        if function.summary and down_columns:
            of_own = any(name.name in context.own for name in call.names())
            return result(whole) if of_own else self.kept(call, lambda: result(whole))
        if context.group and call.function in ("center", "bspline"):
            return self.per_label(result(whole), context.group, call.function, call.span)
        return result(context)

    def _index(self, index: Index, context: Context, labelled: bool) -> Value:
        base, *subscripts = index.operands
        # The index picks from the whole value; only then is the result read for each label.
        whole = replace(context, group=None)
        if isinstance(base, Index) and self._is_vector_by_label(base, whole):
            base, *subscripts = *base.operands, *subscripts
        value = self.value(base, whole, labelled)
        name = base.name if isinstance(base, Name) else "this"
        if value.dims and value.dims[0].kind == "rows" and not any(dim.by_name for dim in value.dims):
            key = None if isinstance(subscripts[0], Slice | Text) else self.value(subscripts[0], whole)
            # The fit decides, since new data may have any number of rows.
            if key and self.kept(index, lambda: indexing.is_filter(key, value.dims[0], name, index.span)):
                value = indexing.filtered(value, key, name, subscripts[0].span)
                subscripts[0] = Slice(index.span, (None, None, None))

        def read(subscript: Expression, by_label: bool) -> Value | slice:
            if isinstance(subscript, Slice):
                ends = [None if p is None else self.numbers(p).whole("a slice's end", p.span) for p in subscript.parts]
                return slice(*ends)
            return self.value(subscript, context, by_label)

        result = indexing.index(value, name, subscripts, read, self.possible, index.span)
        return self.per_label(result, context.group, name, index.span) if context.group else result

    def _is_vector_by_label(self, index: Index, context: Context) -> bool:
        """Then `a[county][0]` is `a[county, 0]`, and not the first row."""
        base, *subscripts = index.operands
        dims = self.value(base, context).dims if isinstance(base, Name) else ()
        labels_only = not any(isinstance(subscript, Slice) for subscript in subscripts)
        return len(dims) > 1 and dims[0].kind == "group" and len(subscripts) == dims[0].keys and labels_only


def _as_stored(value: Value, other: Value) -> Value:
    """A number as the column that it is compared with holds it, which differs if that was of float32."""
    if value.dims or not (value.node.is_constant and other.node.is_constant) or value.labels or other.labels:
        return value
    number = float(value.node.array)
    if (short := as_float32(number)) == number or not (other.node.array == short).any():
        return value
    return Value(value.node + (short - number))


def _matmul(left: Value, right: Value, span: Span) -> Value:
    if not (0 < len(left.dims) < 3 and 0 < len(right.dims) < 3):
        raise ModelError("@ multiplies matrices and vectors", span, "Use * for single numbers.")
    if len(left.dims) == 1 and left.dims[0].kind == "rows" and right.dims[0].size == 1:
        # A matrix of one column was read as a column.
        left = Value(g.expand(left.node, 1), (*left.dims, Dim("position", 1)))
    if len(right.dims) == 2 and right.dims[0].by_name and not left.dims[-1].by_name:
        right = Value(g.transpose(right.node), right.dims[::-1])  # a product for each label
    inner = (left.dims[-1], right.dims[0])
    if inner[0].by_name != inner[1].by_name:
        raise ModelError(f"@ cannot pair {inner[0].describe()} with {inner[1].describe()}", span)
    if inner[0].size != inner[1].size and len(right.dims) == 2 and left.dims[0].kind == inner[1].kind == "rows":
        fix = "For a product within each row, write sum(X * b[group], axis=1)."
        raise DataError(f"@ cannot pair {inner[0].describe()} with {inner[1].describe()}", span, fix)
    unify(*inner, span)
    dims = within_limit(left.dims[:-1] + right.dims[1:], span)
    a, b = left.node, right.node
    if b.ndim == 1:
        return Value(g.total(a * b) if a.ndim == 1 else g.apply("matvec", a, b), dims)
    return Value(g.apply("matvec", g.transpose(b), a) if a.ndim == 1 else g.apply("matmul", a, b), dims)
